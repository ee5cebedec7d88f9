"""The command line. A command's modules are imported when it is chosen, so that `check` starts quickly."""

import argparse
from pathlib import Path

from course import catalog
from course.cli import commands
from course.cli.learner import Learner
from course.errors import CourseError, unknown
from course.output import warn

COMMANDS = {
    "tour": "watch an agent fix a bug, one request at a time (two minutes)",
    "list": "the exercises, and which are done",
    "lesson": "print an exercise's lesson",
    "check": "check your work",
    "watch": "check again whenever you save",
    "run": "run your program against the lesson's scripted model, and show the requests",
    "hint": "show one more hint",
    "solution": "show what our solution changes",
    "choose": "work on another exercise next, and keep your program as it is",
    "reset": "start an exercise again, or skip to it; a copy of your work is kept",
    "hunt": "set an agent, with a real model, on a small project",
    "grade": "say which lessons work in any build of the agent",
    "verify": "test the course itself, with right and wrong answers",
    "mutate": "test the checks, with many small changes to each solution",
}


def seconds(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return float(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    about = "Build a coding agent, offline. With no command: where you are, and what comes next."
    parser = argparse.ArgumentParser(prog="python -m course", description=about)
    add_command = parser.add_subparsers(dest="command", metavar="COMMAND").add_parser
    add = {
        name: add_command(name, help=text, description=text).add_argument for name, text in COMMANDS.items()
    }
    for command in ("lesson", "check", "hint", "solution", "reset"):
        add[command]("name", nargs="?", metavar="NAME", help="a name or a number (default: where you are)")
    add["choose"]("name", metavar="NAME", help="a name or a number")
    add["solution"]("--apply", action="store_true", help="put it in your folder; a copy of your work is kept")
    add["run"]("--exercise", dest="name", metavar="NAME", help="another lesson's model; it must come first")
    add["run"]("--json", action="store_true", help="show the whole JSON of each request and response")
    add["run"]("arguments", nargs="*", metavar="ARGS", help="for your program (default: the lesson's own)")
    add["verify"]("names", nargs="*", metavar="NAME", help="exercises or hunts (default: all)")
    add["mutate"]("names", nargs="*", metavar="NAME", help="exercises (default: all)")
    add["mutate"]("--sample", type=count, metavar="N", help="try only N mutants, chosen at random")
    add["mutate"]("--seed", type=int, default=0, help="for the choice of the sample (%(default)s)")

    add["hunt"]("hunt", nargs="?", metavar="NAME", help="leave it out for the list")
    add["hunt"]("--mine", action="store_true", help="run your agent in place of the finished one")
    add["hunt"]("--model", metavar="NAME", help="in place of the agent's own choice")
    add["hunt"]("--base-url", metavar="URL", help="an OpenAI-compatible server in place of Gemini")
    add["grade"]("paths", nargs="+", metavar="PATH", help="a build's folder, or its main.py")
    add["grade"]("--format", choices=("table", "json", "csv"), default="table", type=str.lower)
    add["grade"]("--quick", action="store_true", help="leave out the half-minute wait for a script's timeout")
    add["grade"]("--timeout", type=seconds, default=45, metavar="SECONDS", help="for one run (%(default)s)")
    add["grade"]("--lessons", metavar="LIST", help="names, numbers or ranges, such as 1-7 (default: all)")
    add["grade"]("--output", type=Path, metavar="FOLDER", help="also write the table, CSV and feedback there")
    for command in ("hunt", "grade"):
        add[command]("--no-sandbox", action="store_true", help="let the code do all that you can")
    return parser


def parse(argv: list[str]) -> argparse.Namespace:
    if argv and not argv[0].startswith("-") and argv[0] not in COMMANDS:
        raise unknown("command", argv[0], COMMANDS)
    if argv[:1] != ["run"] or argv[1:] in (["-h"], ["--help"]):
        return make_parser().parse_args(argv)
    # After `run`, even what looks like a flag belongs to the learner's program, except for --json.
    as_json = "--json" in argv[: argv.index("--") if "--" in argv else None]
    if as_json:
        argv = argv[: argv.index("--json")] + argv[argv.index("--json") + 1 :]
    first = argv[1] if argv[1:] else ""
    ours = 3 if first == "--exercise" else 2 if first.startswith("--exercise=") else 1
    options = make_parser().parse_args(argv[:ours])
    options.arguments = argv[ours + (argv[ours : ours + 1] == ["--"]) :]
    options.json = as_json
    if ours == 1 and first == catalog.CLOSING_LESSON.stem:
        raise CourseError(f"The last task is not in my_agent/, so it has no `run`. Use `check {first}`.")
    if ours == 1 and first in (exercise.name for exercise in catalog.exercises()) and not argv[2:]:
        warn(f'"{first}" is used as the prompt. For that exercise\'s model, use `run --exercise {first}`.')
    return options


def perform(options: argparse.Namespace, folder: Path) -> int:
    match options.command:
        case "tour":
            from course.cli.tour import tour

            return tour()
        case "verify":
            from course.verification.verify import verify

            return verify(options.names)
        case "mutate":
            from course.verification.mutate import mutate

            return mutate(options.names, options.sample, options.seed)
        case "hunt":
            from course.hunts.command import hunt

            mine = folder if options.mine else None
            return hunt(options.hunt, mine, options.model, options.base_url, not options.no_sandbox)
        case "grade":
            from course.grading import grade

            settings = options.format, options.timeout, options.quick, not options.no_sandbox
            return grade(options.paths, *settings, options.lessons, options.output)

    learner = Learner(folder)
    name = getattr(options, "name", None)
    is_closing = name == catalog.CLOSING_LESSON.stem or not (name or learner.to_do)
    if is_closing and options.command == "lesson":
        return commands.closing_lesson()
    if is_closing and options.command == "check":
        return commands.check_closing_task(learner)
    exercise = learner.current if name is None else catalog.find(name)
    match options.command:
        case "list":
            return commands.list_exercises(learner)
        case "lesson":
            return commands.lesson(learner, exercise)
        case "check":
            return commands.check(learner, exercise)
        case "watch":
            return commands.watch(learner)
        case "hint":
            return commands.hint(learner, exercise)
        case "solution":
            return commands.solution(learner, exercise, options.apply)
        case "choose":
            return commands.choose(learner, exercise)
        case "reset":
            return commands.reset(learner, exercise)
        case "run":
            from course.cli.run_command import run

            commands.begin(learner, exercise)
            return run(exercise, folder, options.arguments, options.json)
    return commands.status(learner)


def main(argv: list[str], folder: Path = catalog.ROOT / "my_agent") -> int:
    try:
        return perform(parse(argv), folder)
    except CourseError as error:
        warn(str(error))
        return error.exit_code
    except OSError as error:
        warn(f"The system refused an operation: {error}")
        return 1
    except KeyboardInterrupt:
        warn("Interrupted.")
        return 130
