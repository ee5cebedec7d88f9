"""`run`: the learner's program against the lesson's scripted model, with its prints and the wire in order."""

import json
import subprocess
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from course.catalog import Exercise
from course.checks.talk import Talk, converse, fresh_calculator
from course.files import program_files, put_all
from course.lab import ANY_CRASH, Failure, Lab, Trial
from course.model import system_prompt_in
from course.scenes import SCENES, Scene
from course.screen import labelled, shorten, show
from runtime.models.gemini_json import declarations_in
from runtime.models.script import Json
from runtime.models.server import Exchange

WIRE, OUTPUT = "cyan", ""  # their colours
Shown = tuple[float, str, str]  # when, in which colour, what


def run(exercise: Exercise, folder: Path, arguments: list[str]) -> int:
    scene = SCENES[exercise.name]
    if not arguments:
        arguments = scene.arguments
    elif arguments[0].startswith("--") and not scene.function:
        arguments = [scene.arguments[0], *arguments]  # flags alone go with the lesson's prompt
    with Lab(folder) as lab:
        lab.take_copy()
        fresh_calculator(lab, "+", 3 if scene.bug else 1)
        put_all(lab.work, scene.files)
        scene.prepare(lab)
        before = contents(lab.work)
        try:
            code = call(lab, scene, arguments) if scene.function else play(lab, exercise, scene, arguments)
        except Failure as failure:
            show(f"{labelled('Got', failure.got)}\n{labelled('Where', failure.where)}", "red")
            if failure.hint != ANY_CRASH:
                show(labelled("Hint", failure.hint), "yellow")
            code = 1
        after = contents(lab.work)
    if changed := sorted(name for name in before | after if before.get(name) != after.get(name)):
        show(f"Changed in the copy of the calculator: {', '.join(changed)}", "dim")
    return code


def contents(folder: Path) -> dict[str, bytes]:
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in program_files(folder)}


def call(lab: Lab, scene: Scene, given: list[str]) -> int:
    show(f"No model can call {scene.function} yet, so `run` calls it, on a copy of the calculator.", "dim")
    arguments = [given[0], given[1:]] if scene.function == "run_python_file" and given[1:] else given
    trial = lab.try_call(scene.function, *arguments)
    show(f">>> {trial.tried}", "bold")
    show_in_order(list(printed(trial)))
    trial.expect_an_ending()
    show(
        str(trial.ending.data)
        if trial.ending.kind == "text"
        else f"It returned {trial.ending.data}: no string."
    )
    return 0


def play(lab: Lab, exercise: Exercise, scene: Scene, arguments: list[str]) -> int:
    show(f"The model is scripted for {exercise.name}, and your program runs on a copy.", "dim")
    show(f"$ python main.py {subprocess.list2cmdline(arguments)}", "bold")
    talk = converse(lab, arguments, scene.script)
    show_in_order([*printed(talk), *wire(talk, in_full=exercise.name == "declarations")])
    talk.expect_an_ending()
    count = len(talk.requests)
    show(f"Exit code {talk.exit_code}, after {count} request{'s' * (count != 1)}.", "dim")
    return 1 if talk.exit_code else 0


def printed(trial: Trial) -> Iterator[Shown]:
    for report in trial.reports:
        if report.kind == "print":
            yield report.time, OUTPUT, report.data
        elif report.kind == "sleep":
            yield report.time, WIRE, f"    (a sleep of {report.data:g} s, skipped here)\n"


def wire(talk: Talk, in_full: bool) -> Iterator[Shown]:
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
