"""Checks one build, lesson by lesson. What goes beyond the course is advice, and never a fault."""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from course.catalog import ROOT
from course.files import is_program, put, put_calculator
from course.grading import protocols
from course.grading.build import Attempt, Build, Run
from course.grading.declarations import FUNCTIONS, Function, functions_by_lesson, undeclared_function
from course.grading.functions import FunctionChecks
from course.grading.protocols import OPENAI, Protocol, protocol_of
from course.grading.report import Lesson, Note, NotGraded, Report
from course.grading.source import Source
from course.running.scripted_model import costing, rate_limit, said_in, system_prompt_in
from course.running.untrusted_code import MADE_UP_KEY
from course.running.words import word
from extensions.common.gemini_json import declarations_in
from runtime.models.script import Json, say

ENDLESS = 101  # turns; we say that a build which takes them all has no limit
AFTER_DISPATCH = {"results", "loop", "calculator"}
NEED_DISPATCH = {*FUNCTIONS, "links", "dispatch", *AFTER_DISPATCH}


def check_lessons(build: Build, report: Report) -> None:
    lessons = report.lessons
    chosen = {name for name, lesson in lessons.items() if lesson.chosen}
    find_places(build.source, lessons)
    first = first_request(build, lessons["first_request"])
    functions: dict[str, Function] = {}
    sends_results = None
    if first:
        protocol = protocol_of(first.server.exchanges[0])
        report.protocol = protocol.name
        functions = check_settings(first.requests[0], protocol, lessons)
        if chosen & {"tokens", *NEED_DISPATCH}:
            tokens(build, lessons["tokens"], functions)
        if functions and chosen & NEED_DISPATCH:
            sends_results = dispatch(build, lessons["dispatch"], functions)
    checks = function_checks(build, lessons, functions, sends_results)

    with ThreadPoolExecutor(1) as background:
        slow_script = None
        if "running" in chosen & checks.keys() and not build.options.quick:
            slow_script = background.submit(checks["running"].run_slow_script)
        for name, check in checks.items():
            if chosen & {name, "links"}:
                check_function(name, check, functions)
        if sends_results is not None:
            check_conversation(build, lessons, functions, sends_results)
        if first and "rate_limits" in chosen:
            rate_limits(build, lessons["rate_limits"], protocol)
        if slow_script:
            checks["running"].check_timeout(slow_script.result())
        elif "running" in checks:
            lessons["running"].advice.append(
                Note("Its timeout was not tried, because of --quick.", is_ours=True)
            )
    faults = [fault.text for lesson in lessons.values() for fault in lesson.faults]
    if first and any("EOF when reading a line" in fault for fault in faults):
        raise NotGraded("It waits for someone to type, perhaps to confirm a call. Grade it by hand.")


def find_places(source: Source, lessons: dict[str, Lesson]) -> None:
    """For a fault that has no traceback, we can still point at the code that the lesson is about."""
    request = r"\.(models\.generate_content|completions\.create|send_message)\("
    for name in ("first_request", "system_prompt", "declarations", "rate_limits", *AFTER_DISPATCH):
        lessons[name].place = source.search(request, "the request is sent here")
    counts = source.search(r"\.(prompt_token_count|prompt_tokens)\b", "the token count is read here")
    lessons["tokens"].place = counts or lessons["first_request"].place
    lessons["dispatch"].place = source.definition("call_function")


def first_request(build: Build, lesson: Lesson) -> Run | None:
    """Return the run, if the build works well enough for more runs."""
    prompt, answer = f"What is {word()}?", word()
    run = build.run([say(answer)], prompt=prompt)
    if not run.requests and "Tunnel connection failed" in run.output:  # it met our server as its proxy
        raise NotGraded("It sends its requests without an SDK, so we cannot redirect them. Grade it by hand.")
    if not lesson.require(run.requests, f"On Python {build.python.version}, it sent no request.", run):
        return None
    exchange = run.server.exchanges[0]
    key_name = protocol_of(exchange).key_name
    lesson.require(prompt in said_in(run.requests[0].get("contents") or []), "The prompt is not sent.")
    lesson.require(answer in run.output, "The model's answer is not printed.", run)
    has_key = any(MADE_UP_KEY in value for value in exchange.headers.values())
    lesson.advise(has_key, f"Its key does not come from {key_name}. If a real key is in the code, revoke it.")
    # If it hangs, every further run would take the whole time limit.
    return run if lesson.require(not run.done.stopped, "It does not stop by itself.", run) else None


def check_settings(request: Json, protocol: Protocol, lessons: dict[str, Lesson]) -> dict[str, Function]:
    """Check the system prompt and the declarations, and return the declared functions."""
    system_prompt = system_prompt_in(request).strip()
    if lessons["system_prompt"].require(system_prompt, f"It sends no {protocol.system_prompt}."):
        is_copy = system_prompt == said_in(request.get("contents") or []).strip()
        lessons["system_prompt"].require(not is_copy, "It sends the user's prompt as the system prompt.")
    functions = functions_by_lesson(declarations_in(request))
    missing = ", ".join(name for lesson, (name, _) in reversed(FUNCTIONS.items()) if lesson not in functions)
    fault = f"It declares no function like {missing}. Declarations go in {protocol.declarations}."
    lessons["declarations"].require(not missing, fault)
    return functions


def tokens(build: Build, lesson: Lesson, functions: dict[str, Function]) -> None:
    """If --verbose works, later runs use it too: a build without a loop prints its results only then."""
    counts = random.randrange(50_000, 90_000), random.randrange(1000, 9000)
    listing = [build.calls(functions["listing"].call("."))] if "listing" in functions else []
    script = [costing(step, *counts) for step in [*listing, say("Done.")]]

    def shows_counts(output: str) -> bool:
        numbers = set(re.findall(r"\d+", output.replace(",", "")))
        return all({str(count), str(count * 2)} & numbers for count in counts)  # for each turn, or the total

    quiet = build.run(script)
    verbose = replace(build, flags=["--verbose"]).run(script)
    if len(verbose.requests) >= len(quiet.requests) and verbose.has_crashed <= quiet.has_crashed:
        build.flags = ["--verbose"]
    if lesson.require(shows_counts(verbose.output), "--verbose does not print both token counts.", verbose):
        lesson.require(not shows_counts(quiet.output), "It prints the token counts without --verbose too.")


def dispatch(build: Build, lesson: Lesson, functions: dict[str, Function]) -> bool | None:
    """Also find its working directory. Return whether results go back, or None if no call works."""
    root, folders = build.source.folder, [Path(), Path("calculator")]
    for path in sorted([*root.glob("*/"), *root.glob("*/*/")]):
        if path.is_dir() and is_program(path) and (path.parent == root or is_program(path.parent)):
            folders.append(path.relative_to(root))
    marks = {folder: word() for folder in folders}

    def prepare(work: Path) -> None:
        for folder, mark in marks.items():
            put(work.parent / folder / mark)
            put(work.parent / folder / "where.py", f"print({mark!r})")

    asked = [
        function.call("." if name == "listing" else "where.py")
        for name, function in functions.items()
        if name != "writing"
    ]
    for needs_text in (False, True):
        build.needs_text = needs_text
        *attempts, unknown = build.attempt([*asked, (word(), {})], prepare)
        seen = [folder for folder, mark in marks.items() if any(mark in it.text for it in attempts)]
        if seen:
            break
    if not lesson.require(seen, "No function call shows any effect.", attempts[0] if attempts else None):
        return None
    build.work = seen[0]
    has_crashed = unknown.sent is None and unknown.run.has_crashed
    lesson.require(not has_crashed, "A call to an unknown function crashes it.", unknown)
    return any(marks[build.work] in (attempt.sent or "") for attempt in attempts)


def function_checks(
    build: Build, lessons: dict[str, Lesson], functions: dict[str, Function], sends_results: bool | None
) -> dict[str, FunctionChecks]:
    """We reach a function through the build's main.py if we can. Otherwise, we call it directly."""
    checks = {}
    for name, (usual_name, _) in reversed(FUNCTIONS.items()):
        lesson, declared = lessons[name], functions.get(name)
        place = build.source.definition(usual_name)
        lesson.place = (declared and build.source.definition(declared.name)) or place
        if declared and sends_results is not None:
            checks[name] = FunctionChecks(build, lesson, lessons["links"], declared, sends_results)
        elif place:
            direct = Build(build.source, build.python, build.options)
            direct.module = place.file.removesuffix(".py").replace("/", ".")
            function = undeclared_function(usual_name, build.source.code[place.file])
            checks[name] = FunctionChecks(direct, lesson, lessons["links"], function, sends_results=True)
        elif lessons["declarations"].tried and not declared:
            lesson.require(False, f"It does not declare {usual_name}, and no single file defines it.")
    return checks


def check_function(name: str, checks: FunctionChecks, functions: dict[str, Function]) -> None:
    match name:
        case "listing":
            checks.listing()
        case "reading":
            checks.reading()
        case "writing":
            checks.writing(None if checks.build.module else functions.get("reading"))
        case "running":
            checks.running()


def check_conversation(
    build: Build, lessons: dict[str, Lesson], functions: dict[str, Function], sends_results: bool
) -> None:
    if not sends_results:
        lessons["results"].require(False, "It never sends a function's result back to the model.")
        lessons["loop"].require(False, "It does not continue the conversation after a function call.")
    elif read := functions.get("reading"):
        if lessons["results"].chosen:
            results(build, lessons["results"], read)
        if lessons["loop"].chosen:
            loop(build, lessons["loop"], read)
        if lessons["calculator"].chosen and {"writing", "running"} <= functions.keys():
            calculator(build, lessons["calculator"], functions)


class FilesToRead:
    """Files with one random word each, and the calls that read them."""

    def __init__(self, read: Function, count: int) -> None:
        self.words = [word() for _ in range(count)]
        self.calls = [read.call(f"step{number}.txt") for number in range(count)]

    def prepare(self, work: Path) -> None:
        for number, text in enumerate(self.words):
            put(work / f"step{number}.txt", text)


def results(build: Build, lesson: Lesson, read: Function) -> None:
    files = FilesToRead(read, 2)
    run = build.run([build.calls(*files.calls), say("Done.")], files.prepare)
    both = Attempt(run, run.sent_after(0))
    has_both = all(text in (both.sent or "") for text in files.words)
    if not lesson.require(has_both, "When a reply has two calls, it does not answer both.", both):
        return
    exchange = run.server.exchanges[1]
    if protocol_of(exchange) is OPENAI:
        faults, advice = protocols.openai_faults(exchange.request), []
    else:
        faults, advice = protocols.gemini_faults(exchange.request), protocols.gemini_advice(exchange)
    for text in faults:
        lesson.require(False, text)
    for text in advice:
        lesson.advise(False, text)


def loop(build: Build, lesson: Lesson, read: Function) -> None:
    lesson.require(not build.needs_text, "It stops at a reply that has function calls but no text.")
    files, answer = FilesToRead(read, ENDLESS), word()
    run = build.run([*map(build.calls, files.calls[:3]), say(answer)], files.prepare)
    count = len(run.requests)
    if not lesson.require(count >= 4, f"It stops after {count} of 4 turns.", run):
        return
    has_all = all(text in str(run.requests[3]) for text in files.words[:3])
    lesson.require(has_all, "Earlier results are missing from the history that it sends.")
    lesson.require(answer in run.output, "The final answer is not printed.", run)
    lesson.require(count == 4, "It asks the model again after the final answer.")

    run = build.run(map(build.calls, files.calls), files.prepare)
    count = len(run.requests)
    if lesson.require(count < ENDLESS, f"It has no limit: it was still going after {ENDLESS - 1} turns."):
        fault = f"It ran out of time after {count} turns. If it pauses on purpose, raise --timeout."
        lesson.require(not run.done.stopped, fault)


def calculator(build: Build, lesson: Lesson, functions: dict[str, Function]) -> None:
    source = "pkg/calculator.py"
    fixed = (ROOT / "calculator" / source).read_text(encoding="utf-8")

    def prepare(work: Path) -> None:
        put_calculator(work, "+", 3)
        if build.work == Path():  # it works in its own folder, so the calculator replaced its main.py
            put(work / "main.py", (build.source.folder / "main.py").read_bytes())

    test = functions["running"].call("tests.py")
    steps = [functions["reading"].call(source), functions["writing"].call(source, fixed), test]
    run = build.run([*map(build.calls, steps), say("Fixed.")], prepare, [source])
    is_fixed = (run.files[source] or "").strip() == fixed.strip()
    if lesson.require(is_fixed, "The fix does not reach the file.", Attempt(run, run.sent_after(1))):
        tested = Attempt(run, run.sent_after(2))
        has_passed = re.search(r"Ran 9 tests.*OK", tested.sent or "", re.DOTALL)
        lesson.require(has_passed, "The model is not told that the tests pass.", tested)


def rate_limits(build: Build, lesson: Lesson, protocol: Protocol) -> None:
    answer, refusal = word(), rate_limit(1)
    if protocol is OPENAI:
        refusal = replace(refusal, headers={"Retry-After": "1"})
    run = build.run([refusal, say(answer)])
    wait = f"Wait as long as its {protocol.retry_delay} says, and then ask again."
    if lesson.advise(answer in run.output, f"An error 429 ends the run. {wait}"):
        first, second = run.server.times[:2]
        lesson.advise(second - first >= 1, f"After an error 429, it asks again at once. {wait}")
