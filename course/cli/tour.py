"""`tour`: the demo, one request at a time. The agent is the one that a learner has after exercise 12."""

import sys
import textwrap
from contextlib import suppress

from course import catalog
from course.cli.traffic import plural, turn_lines
from course.errors import COMMAND
from course.files import put_all
from course.output import show
from course.running.conversation import Conversation, fresh_calculator, talk
from course.running.examples import EXAMPLES
from course.running.program import Program
from course.running.untrusted_code import scratch_folder

OPENING = (
    "An agent is a loop. It sends a list of messages, the history, to a model. If the model asks for a "
    "function, the agent runs it, appends the result, and asks again. Here is the agent that you will have "
    "after exercise 12, as it fixes a bug. The model's replies are scripted. The bug, the edit and the tests "
    "are real."
)
COMMENTS = [  # one for each request of the calculator's example
    "The model cannot run anything. It can only ask, and it asks for the tests.",
    "The agent ran the tests, and they failed. The model remembers nothing, so the whole history was sent "
    "again, with two new turns. Now it asks to read the code.",
    "The code is in the history now, so this request is much larger. The model asks to change one character.",
    "The agent changed the file. The model asks for the tests again, to see whether that worked.",
    "This reply has no call, so it is the answer, and the loop ends. That is all that an agent is.",
]


def tour() -> int:
    show(textwrap.fill(OPENING, 100))
    run = run_the_demo()
    for number, (exchange, comment) in enumerate(zip(run.server.exchanges, COMMENTS, strict=True), 1):
        wait_for_enter()
        assert exchange.response and isinstance(exchange.response.body, dict)
        history, body = exchange.request["contents"], exchange.response.body
        tokens = body["usageMetadata"]["promptTokenCount"]
        show(
            f"Request {number}. The history has {plural(len(history), 'turn')}, about {tokens} tokens:",
            "bold",
        )
        for position, turn in enumerate(history, 1):
            is_new = position > len(history) - 2
            for line in turn_lines(turn):
                show(f"  {'new' if is_new else '':<4}{position} {line}", "cyan" if is_new else "dim")
        show(f"The reply:\n        {turn_lines(body['candidates'][0]['content'])[0]}", "green")
        show(textwrap.fill(comment, 100))
    show(f"\nYou will build it in small steps, starting with one request: {COMMAND} lesson 1")
    return 0


def run_the_demo() -> Conversation:
    example = EXAMPLES["calculator"]
    with Program() as program, scratch_folder() as folder:
        put_all(folder, catalog.solved(catalog.find("calculator")))
        program.take_copy(folder)
        fresh_calculator(program, "+", 3)
        return talk(program, example.arguments, example.script, "fixes the calculator")


def wait_for_enter() -> None:
    show()
    if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        with suppress(EOFError):
            input("Press Enter for the next request. ")
        show()
