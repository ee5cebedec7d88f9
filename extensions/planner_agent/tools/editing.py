"""Several exact edits of one file, in any order, all or nothing."""

import difflib
import re
from dataclasses import dataclass
from itertools import pairwise

from extensions.planner_agent.tools.base import Bench, Builtin, capped
from extensions.planner_agent.tools.edit_blocks import FORMAT, LONGER_MARKERS, parse_blocks
from functions.actions import Announce, Write
from functions.edits import edit, find_all, read_for_editing
from functions.errors import ToolError
from functions.paths import resolve_for_writing
from functions.text import BOM, LINE_END, save, to_bytes

LINES_COMPARED, WIDTH_COMPARED = 50_000, 200  # they bound the search for the nearest text


@dataclass(frozen=True, order=True)
class Splice:
    start: int
    end: int
    block: int
    text: str


def replace_in_file(bench: Bench, path: str, diff: str, *, announce: Announce) -> str:
    real = resolve_for_writing(bench.folder, path)
    if not real.exists():
        raise ToolError(f'File not found: "{path}". To create it, use write_to_file.')
    stored = read_for_editing(bench.folder, real, path)
    blocks = parse_blocks(diff, stored, real.suffix)
    data = to_bytes(apply_blocks(stored, blocks))
    announce(Write(real, data, whole=False))
    return f'Successfully edited "{path}" (blocks applied: {len(blocks)})' + save(real, data)


def apply_blocks(stored: str, blocks: list[tuple[str, str]]) -> str:
    """Each block is looked for in the file as it was, so their order cannot matter."""
    splices = sorted(_locate(stored, old, new, number) for number, (old, new) in enumerate(blocks, 1))
    for first, second in pairwise(splices):
        if second.start < first.end:
            raise ToolError(
                f"nothing was changed: blocks {first.block} and {second.block} overlap. Join them."
            )
    for splice in reversed(splices):
        stored = stored[: splice.start] + splice.text + stored[splice.end :]
    return stored


def _locate(stored: str, old: str, new: str, number: int) -> Splice:
    matches = find_all(stored, old)
    if not matches:
        raise ToolError(f"nothing was changed: block {number} is not in the file. {_nearest(stored, old)}")
    if len(matches) > 1:
        lines = ", ".join(str(stored.count("\n", 0, start) + 1) for start, _ in matches[:10])
        raise ToolError(
            f"nothing was changed: block {number} occurs {len(matches)} times (lines {lines}). "
            "Add nearby lines, so that it occurs once."
        )
    start, end = matches[0]
    edited, _ = edit(stored, old, new)  # which gives the new text the file's own line ends
    text = edited[start : len(edited) - (len(stored) - end)]
    starts_a_line = stored[start - 1 : start] in ("", "\n", "\r", BOM)
    if not new and starts_a_line and (line_end := re.compile(LINE_END).match(stored, end)):
        end = line_end.end()  # a deleted line leaves no empty one behind
    return Splice(start, end, number, text)


def _nearest(stored: str, old: str) -> str:
    lines, wanted = re.split(LINE_END, stored.removeprefix(BOM))[:LINES_COMPARED], old.split("\n")
    keys = [line.strip()[:WIDTH_COMPARED] for line in lines]
    wanted_keys = [line.strip()[:WIDTH_COMPARED] for line in wanted]
    anchor = max(wanted_keys, key=len)
    alike = set(difflib.get_close_matches(anchor, set(keys), n=5, cutoff=0.4))
    starts = [max(0, at - wanted_keys.index(anchor)) for at, key in enumerate(keys) if key in alike]
    if not starts:
        return "Nothing in it is like that text. Read the file."

    def likeness(start: int) -> float:
        pairs = zip(keys[start : start + len(wanted)], wanted_keys, strict=False)
        return sum(difflib.SequenceMatcher(None, *pair).quick_ratio() for pair in pairs)

    best = max(starts[:200], key=likeness)
    passage = capped("\n".join(lines[best : best + len(wanted)]), "Read the file for the rest.")
    return f"Copy the text exactly. The nearest is at line {best + 1}:\n{passage}"


REPLACE_IN_FILE = Builtin(
    "replace_in_file",
    "Edit parts of a file. Each block's old text must occur once. If any block fails, nothing changes.",
    replace_in_file,
    required={
        "path": ("string", "The file to edit."),
        "diff": (
            "string",
            f"One or more blocks, in any order, each in this form:\n{FORMAT}\n{LONGER_MARKERS}",
        ),
    },
    advice="To change part of a file, use replace_in_file rather than write it again.",
)
