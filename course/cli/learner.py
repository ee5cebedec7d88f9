"""The learner's folder: their program, their progress, and backups of the files that were replaced."""

import json
import os
import time
from pathlib import Path

from course import catalog
from course.catalog import Exercise, Files
from course.errors import CourseError
from course.files import put, put_all, put_calculator

VERSION = 1  # of progress.json


class Learner:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.record = folder / ".course" / "progress.json"
        self.load()

    def load(self) -> None:
        self.at = catalog.exercises()[0].name
        self.done: list[str] = []
        self.hints: dict[str, int] = {}  # how many have been shown
        if not self.record.exists():
            return
        try:
            saved = json.loads(self.record.read_bytes())
            if saved["version"] > VERSION:
                raise CourseError(f"{self.record} is from a newer release. Update this clone: git pull")
            self.at, self.done = str(saved["current"]), list(saved["done"])
            self.hints = {name: int(count) for name, count in saved["hints"].items()}
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
            raise CourseError(
                f"{self.record} is damaged. Delete it, and run `check` again. Your program stays."
            ) from None

    def save(self) -> None:
        saved = {"version": VERSION, "current": self.at, "done": self.done, "hints": self.hints}
        draft = put(self.record.with_suffix(f".{os.getpid()}"), json.dumps(saved, indent=2) + "\n")
        draft.replace(self.record)

    @property
    def to_do(self) -> list[Exercise]:
        return [exercise for exercise in catalog.exercises() if exercise.name not in self.done]

    @property
    def current(self) -> Exercise:
        chosen = [exercise for exercise in self.to_do if exercise.name == self.at]
        return (chosen or self.to_do or catalog.exercises()[-1:])[0]

    @property
    def has_begun(self) -> bool:
        return self.folder.is_dir() and any(not entry.name.startswith(".") for entry in self.folder.iterdir())

    def note(self, exercise: Exercise, passed: bool) -> None:
        self.load()  # another terminal may have shown a hint meanwhile
        was_current = exercise == self.current
        self.done = [name for name in self.done if name != exercise.name] + [exercise.name] * passed
        if passed and was_current:
            later = [other for other in self.to_do if other.number > exercise.number]
            self.at = (later or self.to_do or [exercise])[0].name
        self.save()

    def note_closing_task(self, passed: bool) -> None:
        self.load()
        name = catalog.CLOSING_LESSON.stem
        self.done = [other for other in self.done if other != name] + [name] * passed
        self.save()

    def choose(self, exercise: Exercise) -> None:
        self.at, self.done = exercise.name, [name for name in self.done if name != exercise.name]
        self.save()

    def start_at(self, exercise: Exercise, files: Files) -> Path | None:
        """Put this program in the folder, and return the backup of the previous one, if there was one."""
        backup = self._move_aside() if self.has_begun else None
        put_all(self.folder, files)
        put_calculator(self.folder / "calculator")
        from_here_on = {other.name for other in catalog.exercises() if other.number >= exercise.number}
        self.at, self.done = exercise.name, [name for name in self.done if name not in from_here_on]
        self.save()
        return backup

    def _move_aside(self) -> Path:
        """Hidden entries, such as .env and .git, stay where they are."""
        backups, stamp = self.record.with_name("backups"), time.strftime("%Y-%m-%d_%H-%M-%S")
        backup, number = backups / stamp, 1
        while backup.exists():
            number += 1
            backup = backups / f"{stamp}_{number}"
        backup.mkdir(parents=True)
        try:
            for entry in sorted(self.folder.iterdir()):
                if not entry.name.startswith("."):
                    entry.rename(backup / entry.name)
        except OSError as error:  # Windows will not move a folder that is open in a terminal
            for entry in sorted(backup.iterdir()):
                entry.rename(self.folder / entry.name)
            backup.rmdir()
            raise CourseError(f"Nothing was changed: {error}. Close what uses it, and try again.") from None
        return backup
