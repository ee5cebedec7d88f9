"""Writes the reports as a table, as JSON, as CSV, and as a feedback page for each student."""

import csv
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from course import catalog
from course.errors import COMMAND
from course.files import put
from course.grading.report import LESSONS, Lesson, Note, Report, one_line, plain
from course.grading.summary import Summary, summarise
from extensions.common.spreadsheet import escape_cell

VERSION = 1  # of the JSON
COLOURS = {"pass": "green", "fail": "red", "advice": "yellow", "not graded": "yellow", "untried": "dim"}
FAULTS_SHOWN = 10  # in the summary of a class. The JSON has all of them.
Rows = Iterator[tuple[str, str]]  # each row's text and colour


def lesson_rows(report: Report) -> Rows:
    yield f"\n{one_line(report.path)}", "bold"
    if report.problem:
        yield f"  {'' if report.graded else 'Not graded. '}{plain(report.problem)}", COLOURS[report.verdict]
    for lesson in lessons_to_show(report):
        notes = [*map(str, lesson.faults), *(f"Advice: {note}" for note in lesson.advice)]
        row = f"  {lesson.name:<14} {lesson.status:<8}" + f"\n{'':25}".join(notes)
        yield row.rstrip(), COLOURS[lesson.status]


def lessons_to_show(report: Report) -> list[Lesson]:
    lessons = [lesson for lesson in report.lessons.values() if lesson.status != "skipped"]
    return lessons if any(lesson.tried for lesson in lessons) else []


def summary_rows(reports: list[Report]) -> Rows:
    width = max(len("verdict"), *(len(report.verdict) for report in reports)) + 2
    yield f"\n{'verdict':<{width}}required  build", "bold"
    for report in reports:
        score = f"{report.score}/{report.out_of}" if report.graded else "-"
        yield f"{report.verdict:<{width}}{score:<10}{one_line(report.path)}", COLOURS[report.verdict]
    if len(reports) > 1:
        yield from class_rows(summarise(reports))


def class_rows(summary: Summary) -> Rows:
    yield f"\nThe class: {summary.passed} of {summary.builds} builds pass.", "bold"
    if summary.lessons:
        yield "\nbuilds  lessons that failed", "bold"
        for name, count in summary.lessons:
            yield f"{count:>6}  {catalog.find(name).number}. {name}", ""
        yield "\nbuilds  most common faults", "bold"
        for (name, fault), count in summary.faults[:FAULTS_SHOWN]:
            yield f"{count:>6}  {name}: {fault}", ""
    if summary.not_graded:
        yield "\nbuilds  why they could not be graded in full", "bold"
        for reason, paths in summary.not_graded:
            yield f"{len(paths):>6}  {plain(reason)}", "yellow"
            yield from ((f"{'':10}{one_line(path)}", "") for path in paths)


def as_json(reports: list[Report]) -> str:
    def describe(lesson: Lesson) -> dict[str, object]:
        notes = {"faults": list(map(str, lesson.faults)), "advice": list(map(str, lesson.advice))}
        return {"status": lesson.status, "required": lesson.required, **notes}

    builds = [
        {
            "path": report.path,
            "passed": report.passed,
            "problem": report.problem,
            "verdict": report.verdict,
            "score": report.score,
            "out_of": report.out_of,
            "python": report.python,
            "protocol": report.protocol,
            "lessons": {name: describe(lesson) for name, lesson in report.lessons.items()},
        }
        for report in reports
    ]
    summary = summarise(reports)
    of_the_class = {
        "lessons": [{"lesson": name, "builds": count} for name, count in summary.lessons],
        "faults": [
            {"lesson": name, "fault": fault, "builds": count} for (name, fault), count in summary.faults
        ],
        "not_graded": [{"reason": reason, "paths": paths} for reason, paths in summary.not_graded],
    }
    return json.dumps({"version": VERSION, "builds": builds, "summary": of_the_class}, indent=2)


def as_csv(reports: list[Report]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(["build", "verdict", "score", *LESSONS, "faults", "advice", "out_of"])
    for report in reports:
        lessons = report.lessons.values()
        faults = [report.problem, *(f"{it.name}: {fault}" for it in lessons for fault in it.faults)]
        advice = [f"{it.name}: {advice}" for it in lessons for advice in it.advice]
        cells = [report.path, report.verdict, str(report.score) if report.graded else ""]
        cells += [lesson.status for lesson in lessons]
        cells += [" | ".join(filter(None, faults)), " | ".join(advice), str(report.out_of)]
        writer.writerow(escape_cell(plain(cell)) for cell in cells)  # students choose their folders' names
    return text.getvalue().removesuffix("\n")


def as_page(report: Report, name: str) -> str:
    """Markdown. Text from the build is in indented blocks, where it cannot become a link or HTML."""
    blocks = [f"# Feedback for `{name}`", *opening(report)]
    if report.graded:
        blocks.append(f"**{report.verdict}**: {report.score} of {report.out_of} required lessons pass.")
    else:
        blocks.append("**not graded**: the grader could not run this build. That is not a failing mark.")
    if report.problem and (report.first_to_fix or not report.graded):
        blocks.append(f"    {plain(report.problem)}")
    for lesson in lessons_to_show(report):
        exercise = catalog.find(lesson.name)
        blocks.append(f"## {exercise.number}. {exercise.title}: {lesson.status}")
        if lesson.status == "untried":
            blocks.append("This lesson needs another one that failed. Fix that one first.")
        for label, notes in (("Fault: ", lesson.faults), ("Advice:", lesson.advice)):
            blocks += [note_block(label, note) for note in notes]
        if lesson.faults or lesson.advice:
            blocks.append(reread(lesson))
    return "\n\n".join(blocks) + "\n"


def opening(report: Report) -> list[str]:
    if not report.first_to_fix:
        return (
            ["**Fix this first:**", f"    {plain(report.problem)}"]
            if report.problem and report.graded
            else []
        )
    lesson, note = report.first_to_fix
    what, label = ("Fix this first", "Fault: ") if lesson.faults else ("Improve this first", "Advice:")
    exercise = catalog.find(lesson.name)
    return [
        f"**{what}**, in lesson {exercise.number}, {exercise.title}:",
        note_block(label, note),
        reread(lesson),
    ]


def note_block(label: str, note: Note) -> str:
    where = f"\n    Where:  {one_line(str(note.place))}" if note.place else ""
    return f"    {label} {note.text}{where}"


def reread(lesson: Lesson) -> str:
    return f"Reread `course/lessons/{lesson.name}.md`: `{COMMAND} lesson {lesson.name}`"


def page_names(reports: list[Report]) -> list[str]:
    """A different file name for each build, made from the part of its path that the others do not share."""
    paths = [Path(os.path.abspath(report.path)) for report in reports]
    folders = [path.parent if path.name == "main.py" else path for path in paths]
    shared = os.path.commonpath([folder.parent for folder in folders])
    names: list[str] = []
    for folder in folders:
        name = re.sub(r"[^\w+-]+", "-", str(folder.relative_to(shared)))[:60].strip("-") or "build"
        while name.lower() in map(str.lower, names):
            name += f"-{len(names) + 1}"
        names.append(name)
    return names


def write_files(reports: list[Report], folder: Path) -> None:
    rows = [*(row for report in reports for row in lesson_rows(report)), *summary_rows(reports)]
    files = {"table.txt": "\n".join(text for text, _ in rows).lstrip() + "\n"}
    files["marks.csv"] = f"\ufeff{as_csv(reports)}\n"  # without this mark, Excel misreads accented letters
    for report, name in zip(reports, page_names(reports), strict=True):
        files[f"feedback/{name}.md"] = as_page(report, name)
    for name, text in files.items():
        put(folder / name, text.encode(errors="replace"))
