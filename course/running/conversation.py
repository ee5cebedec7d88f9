"""Runs the learner's main.py against the scripted server, for the checks that need a model."""

import json

from course.files import put_calculator, remove
from course.running.program import Program, Run
from course.running.scripted_model import Script, TimedServer, said_in
from course.running.words import word
from runtime.models.gemini_json import results_in
from runtime.models.script import Json

TURNS = r"(messages|history|contents|turns)\.(append|extend)\("
# For each of Gemini's rules, the weightiest first: a hint, and where the fault is likely to be written.
RULES = {
    "role": ('Function results go in a turn whose role is "user".', r"""role\s*=\s*["'](?!user|model)"""),
    "schema": ('An ARRAY needs items=types.Schema(type="STRING").', r"(?i)array"),
    "ending": (
        "If the model's last turn was the answer, stop. If not, add your turn before you ask again.",
        TURNS,
    ),
    "results": (
        "Append the model's turn first, then ONE turn that has a response for each of its calls, in order.",
        TURNS,
    ),
    "ids": ("Give each response id=call.id.", r"FunctionResponse\(|from_function_response\("),
    "signature": (
        "Append response.candidates[0].content untouched. A turn that you rebuild loses its signature.",
        r"""role\s*=\s*["']model|ModelContent""",
    ),
    "parts": ("Do not append a turn that has nothing in it.", TURNS),
}


class Conversation(Run):
    """A run, with what the server saw of it."""

    def __init__(self, run: Run, server: TimedServer, key: str) -> None:
        super().__init__(run.program, run.tried, run.file, run.events)
        self.server, self.key, self.requests = server, key, server.requests

    @property
    def results(self) -> list[str]:
        return results_in(self.requests[-1])

    def expect_sent(self, holds: object, expected: str, hint: str, got: object, near: str = "") -> None:
        """About a request. `near` is a pattern for the line to point at, in place of the one that sent it."""
        if not holds:
            line = (near and self.program.search(near)) or self.line_of("request")
            self.expect(False, expected, hint, got if isinstance(got, str) else json.dumps(got), line)

    def expect_requests(self, count: int, hint: str, because: str = "") -> None:
        expected = f"{count} request{'s' * (count != 1)}{because and ', '}{because}"
        self.expect_sent(len(self.requests) == count, expected, hint, str(len(self.requests)))

    def expect_gemini_to_accept(self) -> None:
        for exchange in self.server.exchanges:
            for rule in filter(exchange.broken.__contains__, RULES):
                hint, near = RULES[rule]
                got = f"400: {exchange.broken[rule]}\nThe turns were: {outline(exchange.request)}"
                self.expect_sent(False, "a request that Gemini accepts", hint, got, near)


def outline(request: Json) -> str:
    def kinds(turn: Json) -> str:
        return ", ".join(min(part, default="empty") for part in turn.get("parts") or [])

    return " ".join(f"{turn.get('role')}({kinds(turn)})" for turn in request.get("contents") or [])


def fresh_calculator(program: Program, operator: str = "+", precedence: int = 1) -> None:
    remove(program.work)
    put_calculator(program.work, operator, precedence)
    program.configure(WORKING_DIR="./calculator")


def converse(program: Program, arguments: list[str], script: Script) -> Conversation:
    key = f"made-up-key-{word()}"
    with TimedServer(script) as server:
        run = program.main(arguments, {"GEMINI_API_KEY": key, "GOOGLE_GEMINI_BASE_URL": server.url})
    return Conversation(run, server, key)


def talk(
    program: Program,
    arguments: list[str],
    script: Script,
    story: str = "",
    *,
    if_it_crashes: str = "",
    if_it_asks_on: str = "Stop when a reply has no function call: that is the answer.",
) -> Conversation:
    """A conversation that must be sound. `story` tells the learner what the scripted model does in it."""
    done = converse(program, arguments, script)
    done.tried += f"\nThe scripted model {story}." if story else ""
    done.expect_gemini_to_accept()
    if done.server.refusals:
        count = len(done.requests) - len(done.server.refusals)
        last = done.requests[count]["contents"][-1:]
        got = f"one more, which ends with: {said_in(last) or outline({'contents': last})}"
        done.expect_sent(False, f"no request after number {count}", if_it_asks_on, got)
    done.expect_an_ending(if_it_crashes)
    if not done.requests and done.exit_code == 2:
        flags = " and ".join(argument for argument in arguments if argument.startswith("--")) or "the prompt"
        hint = f'Declare {flags} with parser.add_argument. A flag with no value needs action="store_true".'
        done.expect(False, "these arguments to be accepted", hint)
    hint = "Call client.models.generate_content. If that is in a function, see that something calls it."
    done.expect(done.requests, "a request to the model", hint, f"none\n{done.output}".strip())
    return done
