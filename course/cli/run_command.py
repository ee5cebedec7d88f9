"""`run`: the learner's program against the lesson's scripted model, with its prints and the wire in order."""

import json
import subprocess
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from course.catalog import Exercise
from course.files import program_files, put_all
from course.output import labelled, shorten, show
from course.running.conversation import Conversation, converse, fresh_calculator
from course.running.examples import EXAMPLES, Example
from course.running.program import ANY_CRASH, Failure, Program, Run
from course.running.scripted_model import system_prompt_in
from runtime.models.gemini_json import declarations_in
from runtime.models.script import Json
from runtime.models.server import Exchange

WIRE, OUTPUT = "cyan", ""  # their colours
Shown = tuple[float, str, str]  # when, in which colour, what


def run(exercise: Exercise, folder: Path, arguments: list[str]) -> int:
    example = EXAMPLES[exercise.name]
    if not arguments:
        arguments = example.arguments
    elif arguments[0].startswith("--") and not example.function:
        arguments = [example.arguments[0], *arguments]  # flags alone go with the lesson's prompt
    with Program(folder) as program:
        program.take_copy()
        fresh_calculator(program, "+", 3 if example.bug else 1)
        put_all(program.work, example.files)
        example.prepare(program)
        before = contents(program.work)
        try:
            code = (
                call(program, example, arguments)
                if example.function
                else play(program, exercise, example, arguments)
            )
        except Failure as failure:
            show(f"{labelled('Got', failure.got)}\n{labelled('Where', failure.where)}", "red")
            if failure.hint != ANY_CRASH:
                show(labelled("Hint", failure.hint), "yellow")
            code = 1
        after = contents(program.work)
    if changed := sorted(name for name in before | after if before.get(name) != after.get(name)):
        show(f"Changed in the copy of the calculator: {', '.join(changed)}", "dim")
    return code


def contents(folder: Path) -> dict[str, bytes]:
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in program_files(folder)}


def call(program: Program, example: Example, given: list[str]) -> int:
    show(f"No model can call {example.function} yet, so `run` calls it, on a copy of the calculator.", "dim")
    arguments = [given[0], given[1:]] if example.function == "run_python_file" and given[1:] else given
    run = program.try_call(example.function, *arguments)
    show(f">>> {run.tried}", "bold")
    show_in_order(list(printed(run)))
    run.expect_an_ending()
    show(str(run.ending.data) if run.ending.kind == "text" else f"It returned {run.ending.data}: no string.")
    return 0


def play(program: Program, exercise: Exercise, example: Example, arguments: list[str]) -> int:
    show(f"The model is scripted for {exercise.name}, and your program runs on a copy.", "dim")
    show(f"$ python main.py {subprocess.list2cmdline(arguments)}", "bold")
    talk = converse(program, arguments, example.script)
    show_in_order([*printed(talk), *wire(talk, in_full=exercise.name == "declarations")])
    talk.expect_an_ending()
    count = len(talk.requests)
    show(f"Exit code {talk.exit_code}, after {count} request{'s' * (count != 1)}.", "dim")
    return 1 if talk.exit_code else 0


def printed(run: Run) -> Iterator[Shown]:
    for event in run.events:
        if event.kind == "print":
            yield event.time, OUTPUT, event.data
        elif event.kind == "sleep":
            yield event.time, WIRE, f"    (a sleep of {event.data:g} s, skipped here)\n"


def wire(talk: Conversation, in_full: bool) -> Iterator[Shown]:
    previous: Json = {}
    for number, (time, exchange) in enumerate(zip(talk.server.times, talk.server.exchanges, strict=False), 1):
        lines = [f"--> request {number}: POST {exchange.path}"]
        lines += [f"    {line}" for line in request_lines(exchange.request, previous, in_full)]
        yield time, WIRE, "\n".join([*lines, *response_lines(exchange), ""])
        previous = exchange.request


def request_lines(request: Json, previous: Json, in_full: bool) -> Iterator[str]:
    """Each request repeats the one before it, so only what is new is spelt out."""
    if (brief := system_prompt_in(request)) != system_prompt_in(previous):
        yield f"systemInstruction: {compact(brief)}"
    if (declared := declarations_in(request)) != declarations_in(previous):
        names = [", ".join(str(declaration.get("name")) for declaration in declared)]
        yield from (f"tools: {text}" for text in (map(compact, declared) if in_full else names))
    turns, earlier = request.get("contents") or [], previous.get("contents") or []
    repeated = len(earlier) if turns[: len(earlier)] == earlier else 0
    if repeated:
        yield f"(all of the last request again, with its {repeated} turn{'s' * (repeated != 1)})"
    yield from map(compact, turns[repeated:])


def response_lines(exchange: Exchange) -> Iterator[str]:
    assert exchange.response and isinstance(exchange.response.body, dict)
    body = exchange.response.body
    yield f"<-- {exchange.response.status} {compact(body.get('error') or body['candidates'][0]['content'])}"
    if "usageMetadata" in body:
        yield f"    usageMetadata: {compact(body['usageMetadata'])}"


def compact(value: Any) -> str:
    def shortened(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shortened(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(shortened, value))
        return shorten(value, 200) if isinstance(value, str) else value

    return json.dumps(shortened(value), ensure_ascii=False)


def show_in_order(pieces: list[Shown]) -> None:
    for colour, group in groupby(sorted(pieces, key=lambda piece: piece[0]), key=lambda piece: piece[1]):
        show("".join(text for _, _, text in group).removesuffix("\n"), colour)
