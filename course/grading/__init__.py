"""`grade`: runs any build of the agent against the scripted server, and reports by lesson what works."""

import os
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from threading import Semaphore

from course.errors import CourseError
from course.grading.build import Build, Options
from course.grading.formats import as_csv, as_json, lesson_rows, summary_rows, write_files
from course.grading.lessons import check_lessons
from course.grading.pythons import python_for
from course.grading.report import NotGraded, Report, chosen_lessons
from course.grading.source import Source
from course.output import show, warn
from course.running.untrusted_code import has_private_network, require_sandbox

# Builds take turns at the processors. With many in progress, their waits for a timeout overlap.
BUILDS_AT_ONCE = 12
PROGRESS_EVERY = 10  # seconds


def grade(
    paths: list[str],
    form: str,
    timeout: float,
    quick: bool,
    confined: bool,
    lessons: str | None = None,
    output: Path | None = None,
) -> int:
    chosen = chosen_lessons(lessons)
    if confined:
        require_sandbox("A build's code")
    if output:
        output.mkdir(parents=True, exist_ok=True)  # if this fails, it should fail before the long work
    warn(f"Each build runs on a copy, with a made-up key and a scripted model. {describe_access(confined)}")

    options = Options(timeout, confined, quick, Semaphore(min(os.cpu_count() or 1, 8)))
    reports = [Report(path, chosen) for path in paths]
    grade_all(reports, options, show_each=form == "table")
    if form == "table":
        for row in summary_rows(reports):
            show(*row)
    else:
        show(as_json(reports) if form == "json" else as_csv(reports))
    if output:
        write_files(reports, output)
        warn(f"The table, the CSV and a feedback page for each build are in {output}.")
    return 0 if all(report.passed for report in reports) else 1


def describe_access(confined: bool) -> str:
    if not confined:
        return "There is NO sandbox: it can use your files and the network."
    if has_private_network():
        return "It cannot use your files or the network."
    return "It cannot use your files, but it CAN use the network: this system allows no private loopback."


def grade_all(reports: list[Report], options: Options, show_each: bool) -> None:
    pool = ThreadPoolExecutor(BUILDS_AT_ONCE)
    try:
        jobs = [pool.submit(grade_one, report, options) for report in reports]
        for job, report in zip(jobs, reports, strict=True):
            while wait([job], PROGRESS_EVERY).not_done:
                finished = sum(other.done() for other in jobs)
                tried = sum(lesson.tried for other in reports for lesson in other.lessons.values())
                warn(
                    f"Working: {finished} of {len(jobs)} builds are finished, and {tried} lessons are tried."
                )
            if show_each:
                for row in lesson_rows(report):
                    show(*row)
    finally:
        options.cancel.set()
        pool.shutdown(cancel_futures=True)


def grade_one(report: Report, options: Options) -> None:
    try:
        source = Source.find(report.path)
        python = python_for(source)
        report.python = python.version
        check_lessons(Build(source, python, options), report)
    except CourseError as error:
        report.problem = str(error)
    except NotGraded as error:
        report.give_up(str(error))
    except Exception as error:  # a build can send anything, and the other builds must still be graded
        report.give_up(f"The grader failed on it ({type(error).__name__}: {error}). Grade it by hand.")
    report.hide_unchosen_lessons()
