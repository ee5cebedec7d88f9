"""`run`: runs the learner's program, and shows its output, requests and responses in their order."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from course.catalog import Exercise
from course.cli.traffic import in_json, in_words, plural
from course.files import program_files, put_all
from course.output import labelled, show
from course.running.conversation import Conversation, converse, fresh_calculator
from course.running.examples import EXAMPLES, TRACKER_REPLIES, TRACKER_TOOLS, Example
from course.running.mcp_script import McpScript
from course.running.program import Program
from course.running.run import Failure, Run

TRAFFIC, OUTPUT = "cyan", ""  # the colours of requests and responses, and of what the program prints
TRACKER = "TRACKER"  # as an argument, this stands for the command of a scripted MCP server
MCP_LABELS = {
    "received": "to the MCP server",
    "sent": "from the MCP server",
    "broken": "the MCP server gave up",
}
Shown = tuple[float, str, str]  # when, in which colour, what


def run(exercise: Exercise, folder: Path, arguments: list[str], as_json: bool) -> int:
    example = EXAMPLES[exercise.name]
    if example.until_written and not (folder / example.file).exists():
        example = example.until_written
    if not arguments:
        arguments = example.arguments
    elif arguments[0].startswith("--") and not example.function:  # flags alone go with the lesson's prompt
        arguments = [*(word for word in example.arguments if not word.startswith("--")), *arguments]
    if example.function:
        show(
            f"No model can call {example.function} yet, so `run` calls it, on a copy of the calculator.",
            "dim",
        )
    else:
        show(f"The model is scripted for {exercise.name}, and your program runs on a copy.", "dim")
    example = replace(example, script=iter(example.script))  # each start goes on where the last one ended
    starts = [arguments, *([prompt, *arguments[1:]] for prompt in example.later_prompts)]
    with Program() as program:
        program.take_copy(folder)
        try:
            return max(start(program, example, words, as_json) for words in starts)
        except Failure as failure:
            for label, text in failure.parts():
                if label not in ("Tried", "Expected"):
                    show(labelled(label, text), "yellow" if label == "Hint" else "red")
            return 1


def start(program: Program, example: Example, arguments: list[str], as_json: bool) -> int:
    fresh_calculator(program, "+", 3 if example.bug else 1)
    put_all(program.work, example.files)
    example.prepare(program)
    for name, value in example.constants.items():
        program.configure("config.py", **{name: value})
        show(f"In the copy, config.{name} is {value}.", "dim")
    before = contents(program.work)
    try:
        if example.function:
            return call(program, example, arguments)
        return run_program(program, example, arguments, as_json)
    finally:
        after = contents(program.work)
        if changed := sorted(name for name in before | after if before.get(name) != after.get(name)):
            show(f"Changed in the copy of the calculator: {', '.join(changed)}", "dim")


def contents(folder: Path) -> dict[str, bytes]:
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in program_files(folder)}


def call(program: Program, example: Example, given: list[str]) -> int:
    arguments = [given[0], given[1:]] if example.function == "run_python_file" and given[1:] else given
    run = program.try_call(example.function, *arguments)
    show(f">>> {run.tried}", "bold")
    show_in_order(list(printed(run)))
    run.expect_an_ending()
    show(run.text if run.ending.kind == "text" else f"It returned {run.ending.data}, which is not a string.")
    return 0


def run_program(program: Program, example: Example, given: list[str], as_json: bool) -> int:
    tracker = McpScript(program, TRACKER_TOOLS, TRACKER_REPLIES)
    arguments = [word for each in given for word in (tracker.command if each == TRACKER else [each])]
    run = converse(program, [*arguments, *example.flags], example.script, example.file, typed=example.typed)
    show(f"$ {run.tried}", "bold")
    pieces = list(printed(run))
    pieces += [
        (time, TRAFFIC, f"{MCP_LABELS[kind]}: {line}\n") for time, kind, line in tracker.log(*MCP_LABELS)
    ]
    if as_json or not example.has_many_requests:
        pieces += traffic(run, as_json)
    show_in_order(pieces)
    run.expect_only_turns_in_contents()
    run.expect_an_ending()
    more = " For their whole JSON, add --json." if run.requests and not as_json else ""
    show(f"Exit code {run.exit_code}, after {plural(len(run.requests), 'request')}.{more}", "dim")
    return 1 if run.exit_code else 0


def printed(run: Run) -> Iterator[Shown]:
    for event in run.events:
        if event.kind == "print":
            yield event.time, OUTPUT, event.data
        elif event.kind == "typed":
            yield event.time, OUTPUT, f"{event.data.strip() if event.data else 'Ctrl-D'}    (typed for you)\n"
        elif event.kind == "sleep":
            yield event.time, TRAFFIC, f"    (a sleep of {event.data:g} s, skipped here)\n"


def traffic(run: Conversation, as_json: bool) -> Iterator[Shown]:
    describe = in_json if as_json else in_words
    for number, (time, exchange) in enumerate(zip(run.server.times, run.server.exchanges, strict=False)):
        yield time, TRAFFIC, describe(exchange, run.requests[:number])


def show_in_order(pieces: list[Shown]) -> None:
    for colour, group in groupby(sorted(pieces, key=lambda piece: piece[0]), key=lambda piece: piece[1]):
        show("".join(text for _, _, text in group).removesuffix("\n"), colour)
