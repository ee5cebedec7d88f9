"""The flags of the command line, and the rules for which of them can be used together."""

import argparse
import math
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NoReturn

import config
from runtime import VERSION
from runtime.cli.console import Console
from runtime.outcome import UsageError

ACTIONS = ("list_runs", "diff", "undo", "replay", "report", "test_model")


@dataclass(frozen=True)
class Options:
    prompt: str = ""
    verbose: bool = False
    json: bool = False
    working_dir: str | None = None
    model: str | None = None
    base_url: str | None = None
    max_iterations: int = config.MAX_ITERS
    timeout: float | None = None
    python: str | None = None
    demo: bool = False
    allow_network: bool = False
    no_sandbox: bool = False
    confirm: bool = False
    attach: Sequence[str] = ()
    chat: bool = False
    read_only: bool = False
    no_agents_md: bool = False
    check: str | None = None
    allow_test_changes: bool = False
    env: Sequence[str] = ()
    resume: bool = False
    run: str | None = None
    report: str | None = None
    action: str | None = None  # one of ACTIONS, to be performed in place of a run


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\nSee --help for the options.")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return float(text)


def add_options(parser: argparse.ArgumentParser, max_iterations: int = config.MAX_ITERS) -> None:
    add = parser.add_argument
    add("prompt", nargs="*", help="what you want done, in plain words")
    add("--demo", action="store_true", help="watch a scripted model fix a bug; needs no key")
    add("--verbose", action="store_true", help="show token counts, arguments and results")
    add("--json", action="store_true", help="print one JSON event per line")
    add("--working-dir", metavar="DIR", help="the folder that the agent works in")
    add("--check", metavar="TESTS", help="count an answer only if this path, test or command then passes")
    add("--allow-test-changes", action="store_true", help="let the run change the tests of --check")
    add("--confirm", action="store_true", help="show each write and run, and ask first")
    add("--attach", metavar="FILE", action="append", default=[], help="add text or an image; - is stdin")

    add = parser.add_argument_group("the model").add_argument
    add("--model", metavar="NAME", help=f"default: {config.MODEL}")
    add("--base-url", metavar="URL", help="an OpenAI-compatible server to use in place of Gemini")
    add("--max-iterations", metavar="N", type=count, default=max_iterations, help="turns (%(default)s)")
    add("--test-model", action="store_true", help="try the key and model with one live function call")

    add = parser.add_argument_group("scripts").add_argument
    limits = f"for each ({config.TIMEOUT}), and for the check ({config.CHECK_TIMEOUT})"
    add("--timeout", metavar="SECONDS", type=seconds, help=limits)
    add("--python", metavar="PATH", help="their interpreter (.venv, venv, or the activated environment)")
    add("--env", metavar="NAME", action="append", default=[], help="give them this variable of yours")
    add("--allow-network", action="store_true", help="let them use the network")
    add("--no-sandbox", action="store_true", help="let them do everything that you can do")

    add = parser.add_argument_group("saved runs").add_argument
    add("--resume", action="store_true", help="continue a run; a prompt is a follow-up")
    add("--list-runs", action="store_true", help="list the saved runs")
    add("--diff", action="store_true", help="show what a run changed")
    add("--undo", action="store_true", help="take back what a run changed")
    add("--replay", action="store_true", help="print a run again, without running anything")
    add("--report", metavar="FILE", help="write a run as one HTML page")
    add("--run", metavar="ID_OR_FILE", help="which run (the latest in the working directory)")


def core_parser() -> Parser:
    """The options that the planner shares, and those that only this command has."""
    parser = Parser(description="A small coding agent that reads, writes and runs code.", allow_abbrev=False)
    add_options(parser)
    add = parser.add_argument
    add("--chat", action="store_true", help="after each answer, ask for the next prompt; type /help there")
    add("--read-only", action="store_true", help="let the model only list, search and read")
    add("--no-agents-md", action="store_true", help="do not give the model the project's AGENTS.md")
    add("--version", action="version", version=f"agent-smith {VERSION}")
    return parser


def parse_arguments(argv: list[str] | None, console: Console) -> Options:
    argv = sys.argv[1:] if argv is None else argv
    console.json = "--json" in argv  # known before parsing, so that bad usage is reported as JSON too
    return read_options(core_parser().parse_intermixed_args(argv), console)


def read_options(parsed: argparse.Namespace, console: Console) -> Options:
    """Turn the parsed flags into Options. Raise a UsageError if they cannot be used together."""
    actions = [name for name in ACTIONS if getattr(parsed, name) not in (None, False)]
    if parsed.demo and actions == ["report"]:
        actions = []  # the demo is not kept, so it writes its report as it ends
    given = {field.name: getattr(parsed, field.name) for field in fields(Options) if field.name in parsed}
    given |= {"prompt": " ".join(parsed.prompt).strip(), "action": next(iter(actions), None)}
    options = Options(**given)
    console.json, console.verbose, console.is_chatting = options.json, options.verbose, options.chat

    modes = [f"--{name}".replace("_", "-") for name in (*actions, "demo", "resume") if getattr(parsed, name)]
    if len(modes) > 1:
        raise UsageError(f"{modes[0]} and {modes[1]} cannot be used together. Choose one.")
    if options.prompt and modes and not options.resume:
        raise UsageError(f"{modes[0]} takes no prompt. Leave out one or the other.")
    if (options.chat or options.attach) and modes and not options.resume:
        raise UsageError(f"{modes[0]} takes no prompt, so it cannot be used with --chat or --attach.")
    if options.attach and not options.prompt and (options.resume or not options.chat):
        raise UsageError('--attach adds to a prompt. Give one, such as "Why does this fail?"')
    if options.chat and not console.can_ask:
        raise UsageError("--chat needs a terminal to ask on. Without one, send a follow-up with --resume.")
    if not options.prompt and not modes and not options.chat:
        raise UsageError('Give a prompt, such as "Run the tests", or try --demo. See --help for more.')
    if options.run and not (options.resume or options.action):
        raise UsageError("--run names a saved run. Add --resume, --diff, --undo, --replay or --report.")
    if options.read_only and (options.check or options.demo):
        raise UsageError("--read-only runs nothing, so it cannot be used with --check or --demo.")
    if options.confirm and not console.can_ask:
        raise UsageError("--confirm needs a terminal to ask on. Run it in one, or leave it out.")
    return options


def own_command() -> list[str]:
    """The words that start this program, up to its arguments."""
    if not sys.argv[0].endswith(".py"):
        return [sys.argv[0]]  # an installed command
    python = ["uv", "run", "python"] if "UV" in os.environ else [sys.executable]
    package = sys.modules["__main__"].__package__
    return [*python, "-m", package] if package else [*python, sys.argv[0]]
