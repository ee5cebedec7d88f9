"""Runs the learner's program against the scripted server, for the checks that need a model."""

import json
import re
from collections.abc import Mapping, Sequence

from course.files import put_calculator, remove
from course.running.program import Program
from course.running.run import Clue, Event, Run
from course.running.scripted_model import Script, TimedServer, said_in
from course.running.words import word
from extensions.common.gemini_json import parts_of, results_in
from runtime.models.script import Json

SERVER_URL = "SERVER_URL"  # in an argument, this stands for the scripted server's address
NOT_A_TURN = {"GenerateContentResponse": "a whole response", "Candidate": "a candidate", "NoneType": "None"}
RULES = {  # Gemini's rules. When a request breaks several, the first one here is reported.
    "role": Clue(
        r"""role["']?\s*[=:]\s*["'](?!user["']|model["'])""",
        'Your own turns have the role "user", also a turn of function results.',
    ),
    "schema": None,
    "ending": None,
    "results": None,
    "ids": Clue(
        r"from_function_response\(",
        "from_function_response cannot set the id. Use types.FunctionResponse, with id=call.id.",
    ),
    "signature": Clue(
        r"""role["']?\s*[=:]\s*["']model|ModelContent""",
        "A turn that you rebuild loses its signature. Append response.candidates[0].content unchanged.",
    ),
    "parts": None,
}


class Conversation(Run):
    """A run, with the requests that the server got during it."""

    def __init__(self, run: Run, server: TimedServer, key: str) -> None:
        super().__init__(run.source, run.tried, run.events)
        self.server, self.key, self.requests = server, key, server.requests

    @property
    def results(self) -> list[str]:
        return results_in(self.requests[-1])

    def events_after(self, request: int, kind: str) -> list[Event]:
        """What the program did between this request, counted from 0, and the next."""
        start, end = self.server.times[request : request + 2]
        return [event for event in self.events_of(kind) if start < event.time < end]

    def expect_requests(self, count: int, because: str, hint: str = "", clue: Clue | None = None) -> None:
        got = f"{len(self.requests)}, and this output:\n{self.output}"
        expected = f"{count} request{'s' * (count != 1)}, {because}"
        self.expect(len(self.requests) == count, expected, got, hint=hint, clue=clue)

    def expect_exit_code(self, code: int, because: str) -> None:
        got = f"exit code {self.exit_code}, and this output:\n{self.output}"
        self.expect(self.exit_code == code, f"exit code {code}, {because}", got)

    def expect_only_turns_in_contents(self) -> None:
        """The SDK raises this error at the request, far from the line that appended the wrong thing."""
        types = [name for event in self.events_of("turn_types") for name in event.data]
        wrong = [NOT_A_TURN[name] for name in types if name in NOT_A_TURN]
        if not wrong:
            return
        code = "".join(file.read_text("utf-8", "replace") for file in self.source.files())
        responses = "|".join(re.findall(r"(\w+)\.(?:function_calls|candidates|usage_metadata)", code))
        appended = rf"(append\(|\+= *\[)({responses})(\.candidates\[0\]|\.text)?[)\]]"
        self.fail(
            "only turns (types.Content) in contents",
            f"{wrong[0]} in contents. The types of its items: {', '.join(types)}",
            self.source.only_line_with(appended),
            "" if wrong[0] == "None" else "The model's turn is response.candidates[0].content. Append that.",
            "{}: {}".format(*self.ending.data).split("\n")[0],
        )

    def expect_tools_in_a_list(self) -> None:
        """This error too is raised at the request, and not at the line that is wrong."""
        if self.ending.kind == "crash" and "no attribute 'function_declarations'" in self.ending.data[1]:
            line = self.source.only_line_with(r"\btools\s*=\s*[\w.]*available_functions")
            hint = "tools must be a list: tools=[available_functions]." if line else ""
            self.fail("no exception", "", line or self.ending.line, hint, "{}: {}".format(*self.ending.data))

    def expect_gemini_to_accept(self) -> None:
        for exchange in self.server.exchanges:
            for rule in filter(exchange.broken.__contains__, RULES):
                got = f"400: {exchange.broken[rule]}\nThe turns were: {outline(exchange.request)}"
                hint = hint_for_rule(rule, exchange.request["contents"])
                self.expect(False, "a request that Gemini accepts", got, hint=hint, clue=RULES[rule])


def hint_for_rule(rule: str, turns: list[Json]) -> str:
    has_results = [bool(parts_of(turn, "functionResponse")) for turn in turns]
    if rule == "results" and not any(parts_of(turn, "functionCall") for turn in turns):
        return "The model's own turn is missing. Append it before the results."
    if rule == "results" and has_results[-2:] == [True, True]:
        return "The results are in several turns. Put all of them in one turn."
    if rule == "ids":
        return "Each response needs id=call.id."
    if rule == "schema":
        return 'An ARRAY needs items=types.Schema(type="STRING").'
    return ""


def outline(request: Json) -> str:
    """A request in short, such as: user(text) model(functionCall) user(functionResponse)"""
    if "messages" in request:
        return json.dumps(request["messages"][-1:])

    def kinds(turn: Json) -> str:
        return ", ".join(min(part, default="empty") for part in turn.get("parts") or [])

    return " ".join(f"{turn.get('role')}({kinds(turn)})" for turn in request.get("contents") or [])


def fresh_calculator(program: Program, operator: str = "+", precedence: int = 1) -> None:
    remove(program.work)
    put_calculator(program.work, operator, precedence)
    program.configure(WORKING_DIR="./calculator")


def converse(
    program: Program,
    arguments: list[str],
    script: Script,
    file: str = "main.py",
    env: Mapping[str, str] | None = None,
    typed: Sequence[str] | None = None,
) -> Conversation:
    """Run the program and judge nothing. `env` takes the place of the made-up Gemini key."""
    key = f"made-up-key-{word()}"
    with TimedServer(script) as server:
        arguments = [argument.replace(SERVER_URL, server.url) for argument in arguments]
        keys = {"GEMINI_API_KEY": key} if env is None else env
        run = program.main(file, arguments, {**keys, "GOOGLE_GEMINI_BASE_URL": server.url}, typed)
    return Conversation(run, server, key)


def talk(
    program: Program,
    arguments: list[str],
    script: Script,
    model_does: str,
    *,
    stop_because: str = "because the model has answered",
    crash_hints: Mapping[str, str] | None = None,
    file: str = "main.py",
    env: Mapping[str, str] | None = None,
    typed: Sequence[str] | None = None,
) -> Conversation:
    """A conversation with valid requests, no exception, and no request after the end of the script."""
    run = converse(program, arguments, script, file, env, typed)
    run.tried += f"\nThe scripted model {model_does}."
    if typed is not None:
        lines = "".join(f"{json.dumps(line)}, then " for line in typed)
        run.tried += f"\nIf it is asked, the user types {lines}Ctrl-D, which ends the input."
    run.expect_only_turns_in_contents()
    run.expect_tools_in_a_list()
    run.expect_gemini_to_accept()
    if run.server.refusals:
        count = len(run.requests) - len(run.server.refusals)
        extra = run.requests[count]
        got = f"one more request: {outline(extra)}\n{said_in(extra.get('contents', [])[1:][-1:])}"
        run.expect(False, f"no request after number {count}, {stop_because}", got)
    run.expect_an_ending(crash_hints=crash_hints)
    run.expect_no_missing_f(run.output)
    if not run.requests and run.exit_code == 2:
        unknown = re.search(r"unrecognized arguments: (--\S+)", run.output)
        if unknown:
            program.expect_the_name(unknown[1])
        hint = f"Declare {unknown[1]} with parser.add_argument." if unknown else ""
        if re.search(r"--(verbose|read-only|chat|confirm): expected one argument", run.output):
            hint = 'A flag that takes no value needs action="store_true".'
        run.expect(False, "a program that accepts these arguments", hint=hint, at=file)
    run.expect(run.requests, "a request to the model", f"no request\n{run.output}", at=file)
    return run
