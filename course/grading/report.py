"""What was found in a build, and the three ways to write it down."""

import csv
import io
import json
from dataclasses import dataclass, field

from course.output import shorten, show
from runtime.cli.terminal import CONTROL_CODES
from runtime.spreadsheet import escape_cell

VERSION = 1  # of the JSON
REQUIRED = [
    "first_request", "tokens", "system_prompt", "listing", "reading", "writing", "running",
    "declarations", "dispatch", "results", "loop", "calculator",
]  # fmt: skip
LESSONS = [*REQUIRED, "rate_limits", "links"]
COLOURS = {"pass": "green", "fail": "red", "advice": "yellow", "untried": "dim"}


@dataclass
class Lesson:
    name: str
    tried: bool = False
    faults: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)

    def require(self, holds: object, otherwise: str) -> bool:
        return self._note(self.faults, bool(holds), otherwise)

    def advise(self, holds: object, otherwise: str) -> bool:
        return self._note(self.advice, bool(holds), otherwise)

    def _note(self, notes: list[str], holds: bool, text: str) -> bool:
        self.tried = True
        if not holds:
            notes.append(one_line(text))
        return holds

    @property
    def status(self) -> str:
        if self.faults or not self.tried:
            return "fail" if self.tried else "untried"
        return "pass" if self.name in REQUIRED or not self.advice else "advice"


@dataclass
class Report:
    path: str
    problem: str = ""  # why grading could not start or go on
    lessons: dict[str, Lesson] = field(default_factory=lambda: {name: Lesson(name) for name in LESSONS})

    @property
    def score(self) -> int:
        return sum(self.lessons[name].status == "pass" for name in REQUIRED)

    @property
    def passed(self) -> bool:
        return self.score == len(REQUIRED) and not self.problem

    @property
    def verdict(self) -> str:
        return "pass" if self.passed else "fail"


def one_line(text: str) -> str:
    return shorten(" ".join(CONTROL_CODES.sub("", text).split()))


def show_table(report: Report) -> None:
    show(f"\n{one_line(report.path)}", "bold")
    if report.problem:
        show(f"  {one_line(report.problem)}", "red")
    if any(lesson.tried for lesson in report.lessons.values()):
        for lesson in report.lessons.values():
            notes = [*lesson.faults, *(f"Advice: {text}" for text in lesson.advice)]
            row = f"  {lesson.name:<14} {lesson.status:<8}" + f"\n{'':25}".join(notes)
            show(row.rstrip(), COLOURS[lesson.status])


def show_summary(reports: list[Report]) -> None:
    show("\nverdict  required  build", "bold")
    for report in reports:
        score = f"{report.score}/{len(REQUIRED)}"
        show(f"{report.verdict:<9}{score:<10}{one_line(report.path)}", COLOURS[report.verdict])


def as_json(reports: list[Report]) -> str:
    def lessons(report: Report) -> dict[str, object]:
        return {
            name: {
                "status": it.status,
                "required": name in REQUIRED,
                "faults": it.faults,
                "advice": it.advice,
            }
            for name, it in report.lessons.items()
        }

    builds = [
        {"path": report.path, "passed": report.passed, "problem": report.problem, "lessons": lessons(report)}
        for report in reports
    ]
    return json.dumps({"version": VERSION, "builds": builds}, indent=2)


def as_csv(reports: list[Report]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(["build", "verdict", "score", *LESSONS, "faults", "advice"])
    for report in reports:
        lessons = report.lessons.values()
        faults = [report.problem, *(f"{it.name}: {fault}" for it in lessons for fault in it.faults)]
        advice = [f"{it.name}: {advice}" for it in lessons for advice in it.advice]
        cells = [report.path, report.verdict, str(report.score), *(it.status for it in lessons)]
        writer.writerow(map(inert, [*cells, " | ".join(filter(None, faults)), " | ".join(advice)]))
    return text.getvalue().removesuffix("\n")


def inert(cell: str) -> str:
    """Students choose their folders' names, so a cell may hold anything."""
    return escape_cell(" ".join(CONTROL_CODES.sub("", cell).split()))
