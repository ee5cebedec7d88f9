"""Makes several exact edits in one file. If one of them fails, none is made."""

import re
from dataclasses import dataclass
from itertools import pairwise

from extensions.planner_agent.tools.base import ToolContext, ToolDefinition
from extensions.planner_agent.tools.files.edit_blocks import FORMAT, LONGER_MARKERS, parse_blocks
from functions.actions import Announce, Write
from functions.edits import find_all, line_numbers, read_for_editing, with_line_ends_of
from functions.errors import ToolError
from functions.nearest import nearest_passage
from functions.paths import resolve_for_writing, suggest_paths
from functions.text import BOM, LINE_END, save, to_bytes


@dataclass(frozen=True, order=True)
class Replacement:
    start: int
    end: int
    block: int
    text: str


def replace_in_file(context: ToolContext, path: str, diff: str, *, announce: Announce) -> str:
    real = resolve_for_writing(context.folder, path)
    if not real.exists():
        raise ToolError(
            f'File not found: "{path}". To create it, use write_to_file.{suggest_paths(context.folder, path)}'
        )
    stored = read_for_editing(context.folder, real, path)
    blocks = parse_blocks(diff, stored, real.suffix)
    data = to_bytes(apply_blocks(stored, blocks))
    announce(Write(real, data, whole=False))
    return f'Successfully edited "{path}" (blocks applied: {len(blocks)})' + save(real, data)


def apply_blocks(stored: str, blocks: list[tuple[str, str]]) -> str:
    """We look for each block in the original text, so the order of the blocks does not matter."""
    replacements = sorted(_locate(stored, old, new, number) for number, (old, new) in enumerate(blocks, 1))
    for first, second in pairwise(replacements):
        if second.start < first.end:
            raise ToolError(
                f"nothing was changed: blocks {first.block} and {second.block} overlap. Join them."
            )
    for replacement in reversed(replacements):
        stored = stored[: replacement.start] + replacement.text + stored[replacement.end :]
    return stored


def _locate(stored: str, old: str, new: str, number: int) -> Replacement:
    matches = find_all(stored, old)
    if not matches:
        advice = nearest_passage(stored, old)
        raise ToolError(f"nothing was changed: block {number} is not in the file. {advice}")
    if len(matches) > 1:
        raise ToolError(
            f"nothing was changed: block {number} occurs {len(matches)} times "
            f"(lines {line_numbers(stored, matches)}). Add nearby lines, so that it occurs once."
        )
    start, end = matches[0]
    text = with_line_ends_of(stored[start:end] if "\n" in old else stored, new)
    starts_a_line = stored[start - 1 : start] in ("", "\n", "\r", BOM)
    if not new and starts_a_line and (line_end := re.compile(LINE_END).match(stored, end)):
        end = line_end.end()  # deleting a line also deletes its line end
    return Replacement(start, end, number, text)


REPLACE_IN_FILE = ToolDefinition(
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
