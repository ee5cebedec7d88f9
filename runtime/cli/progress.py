"""One short line for each call, for a person who watches the terminal: what it was about, and how it went."""

from dataclasses import dataclass, field
from typing import Any

from functions.report import plural
from runtime import events
from runtime.diffs import count_changed_lines

WIDTH = 100  # characters for each half of the line


@dataclass
class CallProgress:
    """It hears the events of one call, and describes the call when its result comes."""

    args: dict[str, Any] = field(default_factory=dict)
    change: events.Changed | None = None

    def describe(self, result: events.Returned) -> tuple[str, bool]:
        """Return the line, and whether the call went well."""
        if result.refused or result.failed:
            outcome = result.text.removeprefix("Error: ")
        elif result.summary or self.change:
            outcome = "; ".join(filter(None, [result.summary, _size_of(self.change) if self.change else ""]))
        else:
            outcome = "no change" if "content" in self.args else plural(len(result.text.splitlines()), "line")
        went_well = not (result.refused or result.failed or result.exit_code)
        return ": ".join(filter(None, [_one_line(_subject(self.args)), _one_line(outcome)])), went_well


def _subject(args: dict[str, Any]) -> str:
    words = [str(args[name]) for name in ("file_path", "path", "directory", "command") if args.get(name)]
    words += ["-m", str(args["module"])] if args.get("module") else []
    words += ["-c", str(args["code"])] if args.get("code") else []
    arguments = args.get("arguments") or args.get("args")
    words += map(str, arguments) if isinstance(arguments, list) else []
    words += [f'search for "{args["containing"]}"'] if args.get("containing") else []
    if args.get("start_line") or args.get("end_line"):
        words.append(f"from line {args.get('start_line') or 1} to {args.get('end_line') or 'the end'}")
    return " ".join(words)


def _size_of(change: events.Changed) -> str:
    added, removed = count_changed_lines(change.diff)
    if change.diff.endswith("shows the rest]\n") or not (added or removed):
        return f"{plural(len(change.paths), 'path')} changed"
    return f"+{added} -{removed}"


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= WIDTH else f"{line[: WIDTH - 3]}..."
