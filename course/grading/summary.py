"""What a teacher needs to know about a whole class."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from course.grading.report import Report


@dataclass(frozen=True)
class Summary:
    """Each list has the most common item first. Each count is a number of builds."""

    builds: int
    passed: int
    lessons: list[tuple[str, int]]  # those that failed
    faults: list[tuple[tuple[str, str], int]]  # each with its lesson
    not_graded: list[tuple[str, list[str]]]  # each reason, with the paths of its builds


def summarise(reports: list[Report]) -> Summary:
    lessons, faults = Counter[str](), Counter[tuple[str, str]]()
    not_graded = defaultdict[str, list[str]](list)
    for report in reports:
        for lesson in report.lessons.values():
            lessons.update([lesson.name] if lesson.faults else [])
            faults.update(list(dict.fromkeys((lesson.name, fault.kind) for fault in lesson.faults)))
        if report.problem:  # also a build with no main.py, or one that was given up after some lessons
            not_graded[report.problem].append(report.path)
    reasons = sorted(not_graded.items(), key=lambda item: -len(item[1]))
    passed = sum(report.passed for report in reports)
    return Summary(len(reports), passed, lessons.most_common(), faults.most_common(), reasons)
