"""`grade`: runs any build of the agent against the scripted server, and reports by lesson what works."""

import os
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from threading import Event

from course.errors import CourseError
from course.grading.build import Build, locate
from course.grading.lessons import examine
from course.grading.report import Report, as_csv, as_json, show_summary, show_table
from course.output import show, warn
from course.running.untrusted_code import require_sandbox


def grade(paths: list[str], form: str, timeout: float, quick: bool, confined: bool) -> int:
    if confined:
        require_sandbox("A build's code")
    reach = "its files confined" if confined else "NOT confined"
    warn(f"Each build runs on a copy, {reach}, with a made-up key and a scripted model. Its network is open.")
    if not quick:
        warn("Each takes about a minute, half of it to see a script time out. --quick leaves that out.")
    import_module("google.genai")  # leaves its bytecode behind, which a confined build cannot do
    cancel = Event()

    def grade_one(path: str) -> Report:
        report = Report(path)
        try:
            examine(Build(locate(path), timeout, confined, cancel), report, quick)
        except (CourseError, OSError) as error:
            report.problem = str(error)
        except Exception as error:  # a build can send anything, and the rest of the class must go on
            report.problem = f"It did something that cannot be graded ({type(error).__name__}: {error})."
        return report

    pool, reports = ThreadPoolExecutor(min(os.cpu_count() or 1, 8)), []
    try:
        for report in pool.map(grade_one, paths):
            reports.append(report)
            if form == "table":
                show_table(report)
    finally:
        cancel.set()
        pool.shutdown(cancel_futures=True)
    if form == "table":
        show_summary(reports)
    else:
        show(as_json(reports) if form == "json" else as_csv(reports))
    return 0 if all(report.passed for report in reports) else 1
