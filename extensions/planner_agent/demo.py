"""The demo's script. The model makes a wrong fix, fails verification, makes a new plan and then passes."""

import json
import re

from runtime.cli.demo import RIGHT, SOURCE, WRONG
from runtime.models.script import Step, call, say
from runtime.models.scripted import ScriptedModel, ScriptedRequest

STILL_WRONG = '"+": 2'


def demo_model() -> ScriptedModel:
    return ScriptedModel(
        [
            say("1. Find where precedence is set.\n2. Lower that of +.\n3. Run the tests."),
            call("search_files", regex="precedence"),
            _replace(WRONG, STILL_WRONG),
            call("attempt_completion", result="I lowered the precedence of +, and all tests pass."),
            _verdict,
            say("1. Run the tests.\n2. Give + the precedence of -.\n3. Run the tests again."),
            call("execute_command", command="python tests.py"),
            _replace(STILL_WRONG, RIGHT),
            call("execute_command", command="python tests.py"),
            call("attempt_completion", result=f"In {SOURCE}, + now has precedence 1, and the tests pass."),
            _verdict,
        ]
    )


def _replace(old: str, new: str) -> Step:
    return call(
        "replace_in_file", path=SOURCE, diff=f"------- SEARCH\n{old}\n=======\n{new}\n+++++++ REPLACE"
    )


def _verdict(request: ScriptedRequest) -> Step:
    """The verifier is scripted, but its verdict depends on the real trace."""
    since_last_change = request.system_prompt.rpartition("Files changed:")[2]
    passed = re.search(r"Ran (\d+) tests.*\n[\s|]*OK\n", since_last_change)
    shown = f"{passed[1]} tests passing" if passed else "no run of the tests"
    return say(
        json.dumps({"reason": f"After the last edit, the trace shows {shown}.", "verified": bool(passed)})
    )
