"""`run`: runs the learner's program, and shows its output, requests and responses in their order."""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from course.catalog import Exercise
from course.files import program_files, put_all
from course.output import labelled, shorten, show
from course.running.conversation import Conversation, converse, fresh_calculator
from course.running.examples import EXAMPLES, Example
from course.running.program import Program
from course.running.run import Failure, Run
from course.running.scripted_model import system_prompt_in
from extensions.common.gemini_json import declarations_in
from extensions.common.scripted_server import Exchange
from runtime.models.script import Json

TRAFFIC, OUTPUT = "cyan", ""  # the colours of requests and responses, and of what the program prints
SHOW_DECLARATIONS = ("declarations", "other_provider")  # other exercises show only the functions' names
Shown = tuple[float, str, str]  # when, in which colour, what


def run(exercise: Exercise, folder: Path, arguments: list[str]) -> int:
    example = EXAMPLES[exercise.name]
    if not arguments:
        arguments = example.arguments
    elif arguments[0].startswith("--") and not example.function:
        arguments = [example.arguments[0], *arguments]  # flags alone go with the lesson's prompt
    with Program() as program:
        program.take_copy(folder)
        fresh_calculator(program, "+", 3 if example.bug else 1)
        put_all(program.work, example.files)
        example.prepare(program)
        before = contents(program.work)
        try:
            if example.function:
                code = call(program, example, arguments)
            else:
                code = run_program(program, exercise, example, arguments)
        except Failure as failure:
            for label, text in failure.parts():
                if label not in ("Tried", "Expected"):
                    show(labelled(label, text), "yellow" if label == "Hint" else "red")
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
    show(run.text if run.ending.kind == "text" else f"It returned {run.ending.data}, which is not a string.")
    return 0


def run_program(program: Program, exercise: Exercise, example: Example, arguments: list[str]) -> int:
    show(f"The model is scripted for {exercise.name}, and your program runs on a copy.", "dim")
    run = converse(program, [*arguments, *example.flags], example.script, example.file)
    show(f"$ {run.tried}", "bold")
    show_in_order([*printed(run), *traffic(run, in_full=exercise.name in SHOW_DECLARATIONS)])
    run.expect_only_turns_in_contents()
    run.expect_an_ending()
    count = len(run.requests)
    show(f"Exit code {run.exit_code}, after {count} request{'s' * (count != 1)}.", "dim")
    return 1 if run.exit_code else 0


def printed(run: Run) -> Iterator[Shown]:
    for event in run.events:
        if event.kind == "print":
            yield event.time, OUTPUT, event.data
        elif event.kind == "sleep":
            yield event.time, TRAFFIC, f"    (a sleep of {event.data:g} s, skipped here)\n"


def traffic(run: Conversation, in_full: bool) -> Iterator[Shown]:
    previous: Json = {}
    for number, (time, exchange) in enumerate(zip(run.server.times, run.server.exchanges, strict=False), 1):
        lines = [f"--> request {number}: POST {exchange.path}"]
        lines += [f"    {line}" for line in request_lines(exchange.request, previous, in_full)]
        yield time, TRAFFIC, "\n".join([*lines, *response_lines(exchange), ""])
        previous = exchange.request


def request_lines(request: Json, previous: Json, in_full: bool) -> Iterator[str]:
    """Each request repeats the one before it, so we show only what is new."""
    if (system_prompt := system_prompt_in(request)) != system_prompt_in(previous):
        yield f"systemInstruction: {compact(system_prompt)}"
    if request.get("tools") != previous.get("tools"):
        declared = request.get("tools") or [] if "messages" in request else declarations_in(request)
        if in_full:
            yield from (f"tools: {compact(declaration)}" for declaration in declared)
        else:
            yield f"tools: {', '.join(str(declaration.get('name')) for declaration in declared)}"
    field = "messages" if "messages" in request else "contents"
    turns, earlier = request.get(field) or [], previous.get(field) or []
    repeated = len(earlier) if turns[: len(earlier)] == earlier else 0
    if repeated:
        yield f"(all of the last request again, with its {repeated} turn{'s' * (repeated != 1)})"
    yield from map(compact, turns[repeated:])


def response_lines(exchange: Exchange) -> Iterator[str]:
    assert exchange.response and isinstance(exchange.response.body, dict)
    body = exchange.response.body
    if "choices" in body:
        shown = body["choices"][0]["message"]
    else:
        shown = body.get("error") or body["candidates"][0]["content"]
    yield f"<-- {exchange.response.status} {compact(shown)}"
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
