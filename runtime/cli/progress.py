"""One short line for each call, for a person who watches the terminal: what it was about, and how it went."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any

from runtime import events
from runtime.diffs import count_changed_lines

WIDTH = 100  # characters for each half of the line
TEST_SUMMARIES = re.compile(
    r"^(?:=+ )?(?P<pytest>\d+ (?:passed|failed|errors?|skipped|deselected|xfailed)\b.*?) in [\d.]+s"
    r"|^Ran (?P<count>\d+) tests? in .*\n\s*(?P<unittest>(?:OK|FAILED).*)",
    re.MULTILINE,
)
EXIT_CODE = re.compile(r"^Process exited with code (-?\d+)$", re.MULTILINE)
RUNS_A_COMMAND = ("run_python_file", "execute_command", "run_bash")


@dataclass
class CallProgress:
    """It hears the events of one call, and describes the call when its result comes."""

    args: dict[str, Any] = field(default_factory=dict)
    change: events.Changed | None = None

    def describe(self, result: events.Returned) -> tuple[str, bool]:
        """Return the line, and whether the call went well."""
        if result.refused or result.failed:
            outcome, went_well = result.text.removeprefix("Error: "), False
        elif result.name in RUNS_A_COMMAND:
            outcome, went_well = _how_the_command_went(result.text)
            outcome += f"; {_size_of(self.change)}" if self.change else ""
        elif self.change:
            outcome, went_well = _size_of(self.change), True
        elif "content" in self.args:
            outcome, went_well = "no change", True
        else:
            count = len(result.text.splitlines())
            outcome = (
                result.text
                if count == 1 and self.args.get("containing")
                else f"{count} line{'s' * (count != 1)}"
            )
            went_well = True
        return ": ".join(filter(None, [_one_line(_subject(self.args)), _one_line(outcome)])), went_well


def _subject(args: dict[str, Any]) -> str:
    words = [str(args[name]) for name in ("file_path", "path", "directory", "command") if args.get(name)]
    words += ["-m", str(args["module"])] if args.get("module") else []
    words += ["-c", shlex.quote(str(args["code"]))] if args.get("code") else []
    arguments = args.get("arguments") or args.get("args")
    words += map(str, arguments) if isinstance(arguments, list) else []
    words += [f'search for "{args["containing"]}"'] if args.get("containing") else []
    if args.get("start_line") or args.get("end_line"):
        words.append(f"from line {args.get('start_line') or 1} to {args.get('end_line') or 'the end'}")
    return " ".join(words)


def _how_the_command_went(output: str) -> tuple[str, bool]:
    # This error is ours: a command's own output comes only after "STDOUT:" or "STDERR:".
    if output.startswith("Error: executing"):
        return output.partition("\n")[0].split(": ", 2)[-1], False
    code = next(reversed(EXIT_CODE.findall(output)), None)
    if summary := next(reversed(list(TEST_SUMMARIES.finditer(output))), None):
        return summary["pytest"] or f"{summary['count']} tests, {summary['unittest']}", code is None
    errors = re.findall(r"(?m)^\w[\w.]*(?:Error|Exception)\b.*", output) if code else []
    return ", ".join([f"exit code {code or 0}", *errors[-1:]]), code is None


def _size_of(change: events.Changed) -> str:
    added, removed = count_changed_lines(change.diff)
    if change.diff.endswith("shows the rest]\n") or not (added or removed):
        return f"{len(change.paths)} path{'s' * (len(change.paths) != 1)} changed"
    return f"+{added} -{removed}"


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= WIDTH else f"{line[: WIDTH - 3]}..."
