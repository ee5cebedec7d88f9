"""The examination of one build, lesson by lesson. What goes beyond the course is advice, never a fault."""

import random
import re
from pathlib import Path

from course.catalog import ROOT
from course.files import is_program, put, put_calculator
from course.grading.build import Attempt, Build
from course.grading.dialect import JOBS, Function, functions_by_job
from course.grading.functions import Examiner
from course.grading.report import Lesson, Report
from course.running.scripted_model import costing, rate_limit, said_in, system_prompt_in
from course.running.words import word
from runtime.models.gemini_json import declarations_in, parts_of
from runtime.models.script import Json, calls, say

ENDLESS = 101  # turns; a build that takes them all has no limit to speak of
WIRE_ADVICE = {
    "role": 'Results go back with the role "tool". Gemini now accepts only "user" and "model".',
    "ids": "Results do not echo the id of their call.",
    "signature": "The model's turn is rebuilt, and loses its thought signature.",
    "results": "The results of one reply's calls should go back together, in one turn.",
}


def examine(build: Build, report: Report, quick: bool) -> None:
    lesson = report.lessons
    request = first_request(build, lesson["first_request"])
    if request is None:
        return
    lesson["system_prompt"].require(system_prompt_in(request).strip(), "It sends no system instruction.")
    functions = functions_by_job(declarations_in(request))
    missing = [name for job, (name, _) in reversed(JOBS.items()) if job not in functions]
    lesson["declarations"].require(not missing, f"It declares nothing like {', '.join(missing)}.")
    tokens(build, lesson["tokens"], functions)
    rate_limits(build, lesson["rate_limits"])
    if not functions:
        return

    sends_results = dispatch(build, lesson["dispatch"], functions)
    if sends_results is None:
        return
    for job, function in functions.items():
        examiner = Examiner(build, lesson[job], lesson["links"], function, sends_results)
        match job:
            case "listing":
                examiner.listing()
            case "reading":
                examiner.reading()
            case "writing":
                examiner.writing(functions.get("reading"))
            case "running":
                examiner.running(quick)

    if not sends_results:
        lesson["results"].require(False, "It never sends a function's result back to the model.")
        lesson["loop"].require(False, "It does not carry the conversation on after a function call.")
    elif read := functions.get("reading"):
        results(build, lesson["results"], read)
        loop(build, lesson["loop"], read)
        if {"reading", "writing", "running"} <= functions.keys():
            calculator(build, lesson["calculator"], functions)


def first_request(build: Build, lesson: Lesson) -> Json | None:
    prompt, answer = f"What is {word()}?", word()
    run = build.run([say(answer)], prompt=prompt)
    if not lesson.require(run.server.requests, f"It sent no request. It ended with: {run.ending}"):
        return None
    exchange = run.server.exchanges[0]
    if not lesson.require(
        ":generateContent" in exchange.path, f"It asks {exchange.path}, not generateContent."
    ):
        return None
    lesson.require(prompt in said_in(exchange.request.get("contents") or []), "The prompt is not sent.")
    lesson.require(answer in run.output, f"The model's answer is not printed. It ended with: {run.ending}")
    has_key = exchange.headers.get("x-goog-api-key") == "a-made-up-key"
    lesson.advise(has_key, "Its key is not from GEMINI_API_KEY. If it is written in the code, revoke it.")
    # Every further run of a build that hangs would cost the whole time limit.
    return exchange.request if lesson.require(not run.done.stopped, f"It never ends: {run.ending}.") else None


def tokens(build: Build, lesson: Lesson, functions: dict[str, Function]) -> None:
    counts = random.randrange(50_000, 90_000), random.randrange(1000, 9000)
    look = [calls(function.call(".")) for job, function in functions.items() if job == "listing"]
    script = [costing(step, *counts) for step in [*look, say("Done.")]]

    def shows_counts(output: str) -> bool:
        numbers = set(re.findall(r"\d+", output.replace(",", "")))
        return all({str(count), str(count * 2)} & numbers for count in counts)  # for each turn, or summed

    quiet = build.run(script)
    build.flags = ["--verbose"]
    verbose = build.run(script)
    if not lesson.require(verbose.server.requests, f"It does not take --verbose: {verbose.ending}"):
        build.flags = []
    elif lesson.require(shows_counts(verbose.output), "--verbose does not print both token counts."):
        lesson.require(not shows_counts(quiet.output), "It prints the token counts without --verbose too.")


def dispatch(build: Build, lesson: Lesson, functions: dict[str, Function]) -> bool | None:
    """Also finds its working directory. Returns whether results go back, or None if no call works."""
    folders = [Path(), Path("calculator")]
    for pattern in ("*", "*/*"):
        found = sorted(path.relative_to(build.source) for path in build.source.glob(pattern) if path.is_dir())
        folders += [
            path for path in found if all(is_program(build.source / p) for p in (path, *path.parents[:-1]))
        ]
    marks = {folder: word() for folder in folders}

    def prepare(work: Path) -> None:
        for folder, mark in marks.items():
            put(work.parent / folder / mark)
            put(work.parent / folder / "where.py", f"print({mark!r})")

    asked = [
        function.call("." if job == "listing" else "where.py")
        for job, function in functions.items()
        if job != "writing"
    ]
    *looks, unknown = build.attempt([*asked, (word(), {})], prepare)
    seen = [folder for folder, mark in marks.items() if any(mark in look.text for look in looks)]
    if not lesson.require(seen, f"No function call shows any effect. {looks[0] if looks else ''}"):
        return None
    build.work = seen[0]
    has_crashed = unknown.sent is None and "Traceback (most recent call last)" in unknown.run.done.stderr
    lesson.require(not has_crashed, f"A call to an unknown function crashes it. {unknown}")
    return any(marks[build.work] in (look.sent or "") for look in looks)


class Trail:
    """Calls that read one file each, and the word that each of them should find."""

    def __init__(self, read: Function, length: int) -> None:
        self.words = [word() for _ in range(length)]
        self.calls = [read.call(f"step{number}.txt") for number in range(length)]

    def prepare(self, work: Path) -> None:
        for number, text in enumerate(self.words):
            put(work / f"step{number}.txt", text)


def results(build: Build, lesson: Lesson, read: Function) -> None:
    trail = Trail(read, 2)
    run = build.run([calls(*trail.calls), say("Done.")], trail.prepare)
    both = Attempt(run, run.sent_after(0))
    has_both = all(text in (both.sent or "") for text in trail.words)
    if lesson.require(has_both, f"Of two calls in one reply, not both are answered. {both}"):
        exchange = run.server.exchanges[1]
        turns = exchange.request["contents"]
        lesson.require(
            any(parts_of(turn, "functionCall") for turn in turns), "The model's own turn is not kept."
        )
        has_responses = any(parts_of(turn, "functionResponse") for turn in turns)
        lesson.require(has_responses, "Results go back as plain text, not as function responses.")
        lacks_ids = not all(it.get("id") for turn in turns for it in parts_of(turn, "functionResponse"))
        for rule, advice in WIRE_ADVICE.items():
            lesson.advise(rule not in exchange.broken and not (rule == "ids" and lacks_ids), advice)


def loop(build: Build, lesson: Lesson, read: Function) -> None:
    trail, answer = Trail(read, ENDLESS), word()
    run = build.run([*map(calls, trail.calls[:3]), say(answer)], trail.prepare)
    count = len(run.server.requests)
    if not lesson.require(count >= 4, f"It stops after {count} of 4 turns. It ended with: {run.ending}"):
        return
    history = str(run.server.requests[3])
    lesson.require(
        all(text in history for text in trail.words[:3]), "Earlier results drop out of the history."
    )
    lesson.require(answer in run.output, "The final answer is not printed.")
    lesson.require(count == 4, "It goes on asking after the final answer.")

    run = build.run(map(calls, trail.calls), trail.prepare)
    count = len(run.server.requests)
    if lesson.require(count < ENDLESS, f"It has no limit: it was still going after {ENDLESS - 1} turns."):
        slow = f"It was still going after {count} turns, and {run.ending}."
        lesson.require(not run.done.stopped, f"{slow} If it pauses on purpose, raise --timeout.")


def calculator(build: Build, lesson: Lesson, functions: dict[str, Function]) -> None:
    source = "pkg/calculator.py"
    fixed = (ROOT / "calculator" / source).read_text(encoding="utf-8")

    def prepare(work: Path) -> None:
        put_calculator(work, "+", 3)
        if build.work == Path():  # it works in its own folder, and needs its main.py back
            put(work / "main.py", (build.source / "main.py").read_bytes())

    test = functions["running"].call("tests.py")
    steps = [functions["reading"].call(source), functions["writing"].call(source, fixed), test]
    run = build.run([*map(calls, steps), say("Fixed.")], prepare, [source])
    is_fixed = (run.files[source] or "").strip() == fixed.strip()
    if lesson.require(is_fixed, f"The fix does not reach the file. {Attempt(run, run.sent_after(1))}"):
        tested = Attempt(run, run.sent_after(2))
        lesson.require(
            re.search(r"Ran 9 tests.*OK", tested.sent or "", re.DOTALL),
            f"No passing tests are reported. {tested}",
        )


def rate_limits(build: Build, lesson: Lesson) -> None:
    answer = word()
    run = build.run([rate_limit(1), say(answer)])
    if lesson.advise(answer in run.output, "A 429 ends the run. Wait for its retryDelay, and ask again."):
        times = run.server.times
        lesson.advise(times[1] - times[0] >= 1, "After a 429 it asks again at once. Wait for its retryDelay.")
