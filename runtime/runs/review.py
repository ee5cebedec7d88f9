"""Turns a run's changes into the text that --diff shows."""

import io
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from os.path import basename, dirname
from typing import NamedTuple

from functions.secret_files import has_private_key
from functions.text import digest
from runtime.diffs import count_changed_lines, unified_diff
from runtime.runs.snapshots.copies import Copies, Entry
from runtime.runs.snapshots.repository import HOOK, SETTINGS, settings
from runtime.runs.snapshots.step import Change

MOST_SUMMARY_LINES = 20
SIMILAR_ENOUGH = 0.5  # the share of equal lines that makes a deleted and a new file a rename
KIND_NAMES = {
    "repository": "git repository",
    "secret": "file",
    "large": "large file",
    "skipped": "file that is not copied",
    "packages": "folder that is not copied",
}


class FileDiff(NamedTuple):
    name: str  # a path, or "old -> new" for a rename
    text: str


def diffs(changes: Sequence[Change], copies: Copies, largest: float = math.inf) -> Iterator[FileDiff]:
    """The lines of a file that has more than `largest` bytes are not compared."""
    renames = _find_renames(changes, copies)
    moved = {change.path for pair in renames for change in pair}
    parents = {dirname(change.path) for change in changes}
    empty = {change.path: change for change in changes if change.path not in moved and _is_empty_file(change)}
    for change in changes:
        is_implied = change.is_folder and len(change.entries) == 1 and change.path in parents
        if change.path not in moved and change.path not in empty and not is_implied:
            yield FileDiff(change.path, _describe(change) + _compare(change, copies, largest))
        if change.after and change.after.kind == "repository":
            yield from _what_git_will_run(change, copies)
    # These need git's own header. They come last, because `git apply` would join a plain diff to that header.
    for path, change in empty.items():
        what = f"{'new' if change.after else 'deleted'} file mode 100{change.entries[0].mode:03o}"
        yield FileDiff(path, f"diff --git a/{path} b/{path}\n{what}\n")
    for gone, made in renames:
        lines = _compare(Change(made.path, gone.before, made.after), copies, largest, old_name=gone.path)
        yield FileDiff(f"{gone.path} -> {made.path}", _rename_header(gone, made) + lines)


def _is_empty_file(change: Change) -> bool:
    """Was an empty file, such as an __init__.py, created or deleted?"""
    return [(entry.kind, entry.content) for entry in change.entries] == [("file", digest(b""))]


def _what_git_will_run(change: Change, copies: Copies) -> Iterator[FileDiff]:
    """Git runs its hooks, and the programs that its settings name, outside the sandbox."""
    try:
        old, new = (
            copies.listing(entry) if entry and entry.kind == "repository" else {}
            for entry in (change.before, change.after)
        )
        for name in sorted(old.keys() | new.keys()):
            before, after, path = old.get(name), new.get(name), f"{change.path}/{name}"
            what = "removed" if after is None else "new" if before is None else "changed"
            if before != after and HOOK.fullmatch(name) and (after or before or Entry("")).kind != "folder":
                yield FileDiff(path, f"{path}: {what} hook. Git runs its hooks outside the sandbox.\n")
            elif before != after and SETTINGS.fullmatch(name):
                was, now = (settings(copies.read(e) if e and e.has_copy else b"") for e in (before, after))
                names = ", ".join(sorted({setting for setting, _, _ in was ^ now})) or "none"
                warning = "Settings can name programs for git to run."
                yield FileDiff(path, f"{path}: {what}. {warning} These differ: {names}\n")
    except OSError:
        yield FileDiff(change.path, f"{change.path}: no copy shows its hooks and config. Look at them.\n")


def _rename_header(gone: Change, made: Change) -> str:
    old_mode, new_mode = gone.entries[0].mode, made.entries[0].mode
    modes = f"old mode 100{old_mode:03o}\nnew mode 100{new_mode:03o}\n" if old_mode != new_mode else ""
    return f"diff --git a/{gone.path} b/{made.path}\n{modes}rename from {gone.path}\nrename to {made.path}\n"


def _describe(change: Change) -> str:
    """One line about a change that a diff cannot show, such as a new mode. Otherwise, nothing."""
    before, after = _in_words(change.before), _in_words(change.after)
    what = f"{before}, changed" if before == after else f"{before} -> {after}"
    if change.secret:
        return f"{change.path}: {what} (it may hold secrets, so its text is not shown)\n"
    is_plain = change.kinds == {"file"} and len({entry.mode for entry in change.entries}) == 1
    return "" if is_plain else f"{change.path}: {what}\n"


def _in_words(entry: Entry | None) -> str:
    if entry is None:
        return "absent"
    if entry.kind == "link":
        return f"link to {entry.content}"
    return KIND_NAMES.get(entry.kind, f"{entry.kind} with mode {entry.mode:o}")


def _compare(change: Change, copies: Copies, largest: float, old_name: str = "") -> str:
    is_same = change.before and change.after and change.before.content == change.after.content
    if is_same or change.secret or "file" not in change.kinds or change.kinds & {"skipped", "large"}:
        return ""
    try:
        old, new = (copies.read(e) if e and e.kind == "file" else None for e in (change.before, change.after))
    except OSError:
        return f"{change.path}: changed, but a copy is missing or damaged, so it cannot be shown\n"
    if has_private_key(old or b"") or has_private_key(new or b""):  # an older release did not mark it
        return f"{change.path}: changed (it holds a private key, so its text is not shown)\n"
    if max(len(old or b""), len(new or b"")) > largest:
        return f"Large file {change.path} changed (--diff shows how)\n"
    return unified_diff(change.path, old, new, old_name=old_name)


def _find_renames(changes: Sequence[Change], copies: Copies) -> list[tuple[Change, Change]]:
    """Pair deleted files with new ones: first those that are equal, then those that are similar."""
    files = [change for change in changes if change.kinds == {"file"} and not change.secret]
    gone = {change.path: change for change in files if not change.after}
    made = {change.path: change for change in files if not change.before}
    renames = []
    for by_name in (True, False):  # among equal files, such as empty ones, the name decides
        equal: dict[tuple[str, str], list[str]] = {}
        for path, change in reversed(gone.items()):
            equal.setdefault((change.entries[0].content, basename(path) * by_name), []).append(path)
        for path, change in list(made.items()):
            if sources := equal.get((change.entries[0].content, basename(path) * by_name)):
                renames.append((gone.pop(sources.pop()), made.pop(path)))
    if gone and made:
        old, new = ({path: _lines(change, copies) for path, change in side.items()} for side in (gone, made))
        renames += [(gone[source], made[path]) for source, path in _similar_files(old, new)]
    return sorted(renames, key=lambda pair: pair[1].path)


def _lines(change: Change, copies: Copies) -> set[bytes]:
    try:
        return set(io.BytesIO(copies.read(change.entries[0])))
    except OSError:
        return set()


def _similar_files(old: dict[str, set[bytes]], new: dict[str, set[bytes]]) -> Iterator[tuple[str, str]]:
    """To compare each pair would be slow. Instead, each line that only one old file has votes for it."""
    files_with = Counter(line for lines in old.values() for line in lines)
    owners = {line: path for path, lines in old.items() for line in lines if files_with[line] == 1}
    same_name = {basename(path): path for path in old}
    for path, lines in new.items():
        votes = Counter(owners[line] for line in lines if line in owners)
        for source in [*(source for source, _ in votes.most_common(1)), same_name.get(basename(path))]:
            if source in old and len(lines & old[source]) > SIMILAR_ENOUGH * max(
                len(lines), len(old[source])
            ):
                del old[source]
                yield source, path
                break


def summary(files: Sequence[FileDiff]) -> str:
    """The totals, and then a line for each file, like `git diff --stat`."""
    counts = [count_changed_lines(file.text) for file in files]
    renamed = sum("\nrename from " in file.text for file in files)
    total = f"{len(files):,} {'path' if len(files) == 1 else 'paths'} changed"
    total += f" ({renamed:,} renamed)" if renamed else ""
    lines = [f"{total}, +{sum(added for added, _ in counts):,} -{sum(removed for _, removed in counts):,}"]
    for file, (added, removed) in zip(files[:MOST_SUMMARY_LINES], counts, strict=False):
        lines.append(f"  {file.name}" + (f"  +{added:,} -{removed:,}" if added or removed else ""))
    if len(files) > MOST_SUMMARY_LINES:
        lines.append(f"  and {len(files) - MOST_SUMMARY_LINES:,} more")
    return "\n".join(lines)
