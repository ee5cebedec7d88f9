"""--demo: the model's replies are a script. The loop, the functions and the tests are real."""

import re
import shutil
from pathlib import Path

from runtime.models.script import Step, call, say
from runtime.models.scripted import ScriptedModel, ScriptedRequest, results_so_far
from runtime.outcome import AgentError
from sandbox.own_files import ROOT

PROMPT = "3 + 7 * 2 gives 20. Fix the calculator and run the tests."
RIGHT, WRONG = '"+": 1', '"+": 3'
SOURCE = "pkg/calculator.py"


def broken_calculator(scratch: Path) -> Path:
    """A copy of the calculator in which + has a higher precedence than *."""
    folder = scratch / "calculator"
    if (ROOT / "calculator" / SOURCE).is_file():
        shutil.copytree(
            ROOT / "calculator", folder, symlinks=True, ignore=shutil.ignore_patterns(".*", "venv")
        )
        text = (folder / SOURCE).read_bytes().replace(RIGHT.encode(), WRONG.encode())
        if text.count(WRONG.encode()) == 1:
            (folder / SOURCE).unlink()
            (folder / SOURCE).write_bytes(text)
            return folder
    raise AgentError("The demo needs the original sample. Restore it with: git restore calculator")


def demo_model() -> ScriptedModel:
    return ScriptedModel(
        [
            call("run_python_file", file_path="tests.py"),
            call("get_files_info", containing="precedence"),
            call("get_file_content", file_path=SOURCE),
            call("write_file", file_path=SOURCE, old_content=WRONG, content=RIGHT),
            call("run_python_file", file_path="tests.py"),
            _conclusion,
        ]
    )


def _conclusion(request: ScriptedRequest) -> Step:
    before, *_, after = results_so_far(request)
    failed, passed = (
        re.search(r"FAILED \(failures=(\d+)", before),
        re.search(r"Ran (\d+) tests.*\s+OK", after),
    )
    if not (failed and passed):  # even a script must not claim what it has not seen
        raise AgentError(
            "The tests did not go from failing to passing, so the script ends here. "
            "If you changed the sample, restore it with: git restore calculator"
        )
    return say(
        f'{failed[1]} tests failed, because "+" had a higher precedence than "*" in {SOURCE}.\n'
        f"I set it back to 1, and all {passed[1]} tests now pass."
    )
