"""What we found in a build, lesson by lesson."""

from dataclasses import dataclass, field
from typing import Protocol

from course import catalog
from course.errors import BadUsage
from course.grading.source import Place
from course.output import shorten
from runtime.cli.terminal import CONTROL_CODES

REQUIRED = [
    "first_request", "tokens", "system_prompt", "listing", "reading", "writing", "running",
    "declarations", "dispatch", "results", "loop", "calculator",
]  # fmt: skip
LESSONS = [*REQUIRED, "rate_limits", "links"]


class NotGraded(Exception):
    """We cannot judge this build, and that is not the student's fault. The message says what to do."""


class Evidence(Protocol):
    """A run, or one call in it. As a string, it says what happened."""

    @property
    def crash(self) -> Place | None: ...


@dataclass(frozen=True)
class Note:
    text: str
    place: Place | None = None
    kind: str = ""  # the text without this build's evidence, so that a class's notes can be counted
    is_ours: bool = False  # it is about the grading, so the student has nothing to fix

    def __str__(self) -> str:
        return f"{self.text} [{one_line(str(self.place))}]" if self.place else self.text


@dataclass
class Lesson:
    name: str
    chosen: bool = True
    tried: bool = False
    place: Place | None = None  # the code that this lesson is about, if we can find it
    faults: list[Note] = field(default_factory=list)
    advice: list[Note] = field(default_factory=list)

    def require(self, holds: object, fault: str, evidence: Evidence | None = None) -> bool:
        self.tried = True
        if not holds:
            place = (evidence and evidence.crash) or self.place
            self.faults.append(Note(one_line(f"{fault} {evidence or ''}"), place, one_line(fault)))
        return bool(holds)

    def advise(self, holds: object, advice: str, place: Place | None = None) -> bool:
        self.tried = True
        if not holds:
            self.advice.append(Note(one_line(advice), place or self.place))
        return bool(holds)

    @property
    def required(self) -> bool:
        return self.chosen and self.name in REQUIRED

    @property
    def status(self) -> str:
        if not self.tried:
            return "untried" if self.chosen else "skipped"
        if self.faults:
            return "fail"
        return "advice" if self.advice and self.name not in REQUIRED else "pass"


class Report:
    def __init__(self, path: str, chosen: list[str] = LESSONS) -> None:
        self.path = path
        self.lessons = {name: Lesson(name, name in chosen) for name in LESSONS}
        self.problem = ""  # why grading could not start or go on
        self.graded = True
        self.python = self.protocol = ""

    def give_up(self, problem: str) -> None:
        """A build that is not graded has no faults: the ones that we saw may be our own."""
        self.problem, self.graded = problem, False
        self.lessons = {name: Lesson(name, lesson.chosen) for name, lesson in self.lessons.items()}

    def hide_unchosen_lessons(self) -> None:
        """Some lessons run only because chosen ones need them. Show those only if they blocked one."""
        is_blocked = any(lesson.status == "untried" for lesson in self.lessons.values())
        for name, lesson in self.lessons.items():
            if not lesson.chosen and not (is_blocked and lesson.faults):
                self.lessons[name] = Lesson(name, chosen=False)

    @property
    def out_of(self) -> int:
        return sum(lesson.required for lesson in self.lessons.values())

    @property
    def score(self) -> int | None:
        passes = sum(lesson.required and lesson.status == "pass" for lesson in self.lessons.values())
        return passes if self.graded else None

    @property
    def passed(self) -> bool:
        return self.score == self.out_of and not self.problem

    @property
    def first_to_fix(self) -> tuple[Lesson, Note] | None:
        """The earliest fault, since later lessons build on it. With no fault, the earliest advice."""
        faults = [(lesson, note) for lesson in self.lessons.values() for note in lesson.faults]
        advice = [
            (lesson, note) for lesson in self.lessons.values() for note in lesson.advice if not note.is_ours
        ]
        return next(iter(faults + advice), None)

    @property
    def verdict(self) -> str:
        if not self.graded:
            return "not graded"
        return "pass" if self.passed else "fail"


def chosen_lessons(given: str | None) -> list[str]:
    """The lessons that --lessons names, as in `1-7`, `tokens,loop` or `1-results`."""
    if given is None:
        return LESSONS
    numbers: set[int] = set()
    for item in given.replace(",", " ").split():
        ends = [catalog.find(end).number for end in item.split("-", 1)]
        numbers.update(range(min(ends), max(ends) + 1))
    chosen = [name for name in LESSONS if catalog.find(name).number in numbers]
    if not chosen:
        raise BadUsage(f"--lessons names no lesson that can be graded. Choose from: {', '.join(LESSONS)}.")
    return chosen


def plain(text: str) -> str:
    """A student's text, without line breaks or codes that would control a terminal."""
    return " ".join(CONTROL_CODES.sub("", text).split())


def one_line(text: str) -> str:
    return shorten(plain(text))
