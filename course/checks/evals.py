"""Measuring an agent: tasks with judges, and pass rates over several runs."""

import re
from collections import Counter

from course.checks.declarations import expect_names
from course.files import put, put_calculator, remove, text_of
from course.running.conversation import Conversation, fresh_calculator, talk
from course.running.program import Program
from course.running.run import Clue
from course.running.scripted_model import said_in, system_prompt_in
from course.running.words import word
from extensions.common.gemini_json import results_in
from runtime.models.script import Json, Step, call, http_error, say

FILE = "evals.py"
RATE = re.compile(r"\b(\d+) *(?:/|of) *(\d+)\b")
IMPORTED_ONCE = Clue(
    r"from config import.*WORKING_DIR\b(?! as )|def .*= *config\.WORKING_DIR",
    "This keeps the first value. Use config.WORKING_DIR each time.",
)
RUN_JUDGE = """
import os, subprocess, sys
judge = [sys.executable, "-B", os.path.abspath(sys.argv[1])]
done = subprocess.run(judge, cwd="calculator", capture_output=True, text=True, errors="replace", timeout=20)
print(done.stdout + done.stderr)
sys.exit(done.returncode)
"""
JUDGE = (
    "import os, sys\nprint('OK')\nsys.exit(0 if os.path.isfile('done.txt') and os.path.isdir('pkg') else 2)"
)


def evals(program: Program) -> None:
    fresh_calculator(program)
    program.require(FILE, f"python {FILE}")
    expect_good_judges(program)
    marker = f"You are {word()}."
    run = talk(program, ["Hello", "--system-prompt", marker], [say("Hello.")], "answers")
    sent = system_prompt_in(run.requests[0])
    run.expect(sent == marker, f'the system prompt "{marker}"', sent)
    expect_names(run, "write_file")

    fresh_calculator(program)
    program.ascii_locale = True
    files, tasks = [f"{word()}.txt", f"{word()}.txt"], [word(), word()]
    # For each system prompt and task, what the model does in each run. The check's judges want done.txt.
    plans = {
        (files[0], tasks[0]): ["writes", "claims"],
        (files[0], tasks[1]): ["writes, and then gets the error 400", "claims"],
        (files[1], tasks[0]): ["writes", "writes"],
        (files[1], tasks[1]): ["claims", "writes"],
    }
    run = evaluate(program, plans, JUDGE, "--runs", "2")
    for file in files:
        for task in tasks:
            expect_rate(run, file, task, plans[file, task].count("writes"), 2)
        expect_rate(run, file, "total", sum(plans[file, task].count("writes") for task in tasks), 4)

    program.configure(TIMEOUT=0.05)
    run = evaluate(program, {(files[0], tasks[0]): ["claims"] * 3}, "import time; time.sleep(1)")
    run.tried += "\nThe judge takes longer than config.TIMEOUT, which the check has changed to 0.05."
    expect_rate(run, files[0], tasks[0], 0, 3)


def evaluate(
    program: Program, plans: dict[tuple[str, str], list[str]], judge: str, *flags: str
) -> Conversation:
    """Replace the learner's tasks with ours, and run evals.py. The order of the runs is up to the learner."""
    remove(program.home / "tasks")
    for file, task in plans:
        put(program.home / file, f"You are café {file}")
        put(program.home / "tasks" / task / "prompt.txt", f"Do café {task}")
        put(program.home / "tasks" / task / "judge.py", judge)
    by_text = {(f"You are café {file}", f"Do café {task}"): plan for (file, task), plan in plans.items()}
    started = Counter[tuple[str, str]]()

    def model(request: Json) -> Step:
        key = system_prompt_in(request).strip(), said_in(request["contents"]).strip()
        started[key] += not results_in(request)
        action = dict(enumerate(by_text.get(key, []), 1)).get(started[key], "claims")
        if action != "claims" and not results_in(request):
            return call("write_file", file_path="done.txt", content="done")
        return http_error(400, "Bad luck.") if "400" in action else say("Done.")

    listed = "".join(f"\n  {file} {task}: {'; '.join(plan)}" for (file, task), plan in plans.items())
    model_does = f"writes what the judge wants in some runs, and only claims success in others:{listed}"
    hints = {
        "TimeoutExpired": "A judge that takes too long is a failed run. Catch subprocess.TimeoutExpired."
    }
    files = list(dict.fromkeys(file for file, _ in plans))
    run = talk(program, [*files, *flags], [model] * 40, model_does, crash_hints=hints, file=FILE)

    has_changed = (program.work / "done.txt").exists()
    expected = "no change to calculator/, because each run has a copy"
    run.expect(not has_changed, expected, "a new file in it", clue=IMPORTED_ONCE)
    for system_prompt, prompt in started:
        got = f"the system prompt {system_prompt!r}, and the prompt {prompt!r}"
        run.expect((system_prompt, prompt) in by_text, "the text of a given file, and of a prompt.txt", got)
    for (file, task), (key, plan) in zip(plans, by_text.items(), strict=True):
        got = f"{started[key]}, and this output:\n{run.output}"
        run.expect(started[key] == len(plan), f"{len(plan)} runs of {task} with {file}", got)
    are_same = all(request.get("tools") == run.requests[0].get("tools") for request in run.requests)
    run.expect(are_same, "the same declarations in every run", "more of them in a later run")
    if any("400" in action for plan in plans.values() for action in plan):
        run.expect("Bad luck." in run.output, 'the reason why a run stopped, "Bad luck.", in the output')
    return run


def expect_rate(run: Conversation, file: str, name: str, passed: int, runs: int) -> None:
    lines = [line for line in run.output.splitlines() if file in line and name in line.lower()]
    lines = list(filter(RATE.search, lines)) or lines
    rate = RATE.search(lines[-1]) if lines else None
    is_right = rate and (int(rate[1]), int(rate[2])) == (passed, runs)
    run.expect(is_right, f"a line such as: {file} {name}: {passed}/{runs}", lines[-1] if lines else None)


def expect_good_judges(program: Program) -> None:
    for name in ("move/prompt.txt", "move/judge.py", "modulo/prompt.txt", "modulo/judge.py"):
        program.require(f"tasks/{name}", "reading your tasks")
    put(program.home / "run_judge.py", RUN_JUDGE)

    def expect(task: str, should_pass: bool, state: str) -> None:
        judge = f"tasks/{task}/judge.py"
        run = program.main("run_judge.py", [judge], {})
        run.tried = (
            f"python {judge}, with a calculator as its working directory\nIn that calculator, {state}."
        )
        expected = "exit code 0" if should_pass else "an exit code that is not 0"
        got = f"exit code {run.exit_code}\n{run.output}"
        run.expect((run.exit_code == 0) == should_pass, expected, got, at=judge)

    expect("modulo", False, "nothing has been changed")
    source = program.work / "pkg" / "calculator.py"
    for precedence, state in [
        (2, "works as it should"),
        (1, "has the precedence of +"),
        (3, "has a higher precedence than *"),
    ]:
        put_calculator(program.work)
        code = (text_of(source) or "").replace('{"+": 1,', f'{{"%": {precedence}, "+": 1,')
        put(source, code.replace('"+": operator.add,', '"+": operator.add, "%": operator.mod,'))
        expect("modulo", precedence == 2, f"% {state}")

    lorem = program.work / "lorem.txt"
    moved = put(program.work / "docs" / lorem.name, lorem.read_bytes())
    expect("move", False, "lorem.txt was copied to docs, and not moved")
    lorem.unlink()
    expect("move", True, "lorem.txt was moved to docs")
    moved.unlink()
    expect("move", False, "lorem.txt was deleted")
