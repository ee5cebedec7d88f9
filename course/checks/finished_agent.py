"""The last task: the learner's move_file, in the finished agent. It runs a copy of the clone's main.py."""

import os
import subprocess
import sys
from pathlib import Path

from course.checks.functions import is_error
from course.files import copy_program, put, text_of
from course.running.program import LAST_RESORT, NOT_PASSED_ON
from course.running.run import Failure
from course.running.scripted_model import TimedServer
from course.running.untrusted_code import MADE_UP_KEY, scratch_folder
from course.running.words import word
from extensions.common.gemini_json import declarations_in, results_in
from runtime.models.script import call, say

FILE = "functions/move_file.py"
GUARD_HINT = "Check both paths with resolve_for_writing, which also refuses secrets and git's own files."


def check_finished_agent(clone: Path) -> None:
    if not (clone / FILE).is_file():
        hint = f"Copy my_agent/{FILE} to {FILE}, in the clone's top folder."
        raise Failure("looking for your function", f"a file {FILE}", "no such file", hint=hint)
    old, new, text = f"{word()}.txt", f"{word()}/{word()}.txt", word()
    refusals = [
        (new, "../taken.txt", "the destination is outside", ""),
        (new, "other.txt", "other.txt exists already", ""),
        (".env", "public.txt", "the model could then read the secrets in .env", GUARD_HINT),
        (new, ".git/hooks/pre-commit", "git would run that file", GUARD_HINT),
    ]
    with scratch_folder() as scratch:
        work = scratch / "work"
        for name, content in {old: text, "other.txt": word(), ".env": f"PASSWORD={word()}"}.items():
            put(work / name, content)
        moves = [(old, new), *(refusal[:2] for refusal in refusals)]
        moved, *results = move_with_the_agent(clone, scratch, moves)
        if is_error(moved) or (work / old).exists():
            hint = "Our resolve has other parameters than yours. " * ("resolve()" in moved)
            raise Failure(tried(old, new), "a moved file", moved, hint=hint and hint + GUARD_HINT)
        for (source, destination, because, hint), result in zip(refusals, results, strict=True):
            if not is_error(result):
                expected = f'a result that starts with "Error:", because {because}'
                raise Failure(tried(source, destination), expected, result, FILE, hint)
        if text_of(work / new) != text:
            raise Failure(tried(old, new), f"the file at {new}", f"no such file\nIt returned: {moved}", FILE)


def tried(source: str, destination: str) -> str:
    return f"python main.py, where the scripted model calls move_file({source!r}, {destination!r})"


def move_with_the_agent(clone: Path, scratch: Path, moves: list[tuple[str, str]]) -> list[str]:
    """The copy has no .env, and a home of its own, so it cannot reach the learner's key or saved runs."""
    for folder in ("functions", "runtime", "sandbox"):
        copy_program(clone / folder, scratch / "agent" / folder)
    for file in clone.glob("*.py"):
        put(scratch / "agent" / file.name, file.read_bytes())
    env = {name: value for name, value in os.environ.items() if not NOT_PASSED_ON.search(name)}
    env |= dict.fromkeys(
        ["XDG_STATE_HOME", "XDG_CONFIG_HOME", "APPDATA", "LOCALAPPDATA"], str(scratch / "home")
    )
    script = [*(call("move_file", source=old, destination=new) for old, new in moves), say("Done.")]
    with TimedServer(script) as server:
        env |= {"GEMINI_API_KEY": MADE_UP_KEY, "GOOGLE_GEMINI_BASE_URL": server.url, "NO_PROXY": "*"}
        done = subprocess.run(
            [sys.executable, "main.py", "Move some files", "--working-dir", scratch / "work", "--no-sandbox"],
            cwd=scratch / "agent",
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=LAST_RESORT,
        )
    if len(server.requests) < len(script):
        output = (
            (done.stdout + done.stderr).decode(errors="replace").replace(f"{scratch / 'agent'}{os.sep}", "")
        )
        lines = output.partition("Continue this run")[0].splitlines()
        problem = "\n".join(line for line in lines if not line.startswith("--no-sandbox"))
        raise Failure("python main.py", "a run that reaches its answer", problem)
    names = [str(declaration.get("name")) for declaration in declarations_in(server.requests[0])]
    if "move_file" not in names:
        got = f"declarations of: {', '.join(names)}"
        raise Failure("python main.py", "a declaration of move_file", got, "call_function.py")
    return results_in(server.requests[-1])
