"""Asks git which files it ignores, such as a build's output. They would crowd out the project's source."""

from pathlib import Path

from sandbox.user_programs import ask_git


def repository_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def ignored_under(top: Path, project: Path) -> set[str]:
    """The paths of files and of whole folders, from `top`. There are none if `top` itself is ignored."""
    if not repository_of(top):
        return set()
    words = ["-C", str(top), "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    names = {name.rstrip("/") for name in ask_git(project, words).split("\0") if name}
    return set() if "." in names else names
