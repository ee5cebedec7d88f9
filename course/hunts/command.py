"""`hunt`: gives an agent with a real model a task in a small project, and judges the result."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from course.catalog import ROOT
from course.errors import COMMAND, BadUsage, CourseError, unknown
from course.files import copy_program, put, put_all, remove, text_of
from course.hunts.judge import Project, objection, projects
from course.output import show
from course.running.untrusted_code import require_sandbox, run_python, scratch_folder
from runtime.outcome import AgentError, UsageError

TIME_LIMIT = 1200  # seconds for the learner's agent, including its waits for a rate limit


class Effort(NamedTuple):
    turns: int
    tokens: int


def hunt(name: str | None, mine: Path | None, model: str | None, base_url: str | None, confined: bool) -> int:
    known = projects()
    if name is None:
        show("\n".join(f"{each.level}  {each.name:<12} {each.kind}" for each in known.values()))
        show(f"\n{COMMAND} hunt NAME [--mine]    It needs a Gemini key, or --base-url and --model.")
        return 0
    if (project := known.get(name.lower())) is None:
        raise unknown("hunt", name, known)
    if confined:
        require_sandbox("The code that a model writes")

    show(f"Task: {project.task}\n", "bold")
    folder = Path(tempfile.mkdtemp(prefix=f"agent-smith-hunt-{project.name}-")).resolve()
    try:
        if mine:
            effort = run_learners_agent(project, folder, mine, model, base_url, confined)
        else:
            effort = run_finished_agent(project, folder, model, base_url, confined)
        if not effort.turns:
            raise CourseError("The model never replied, so there is nothing to judge.")
    except BaseException:
        remove(folder)
        raise
    fault = objection(project, folder, confined)
    show(f"\nVerdict: {f'failed ({fault})' if fault else 'passed'}", "red" if fault else "green")
    show(f"Turns: {effort.turns}\nTokens: {effort.tokens}\nThe project, as the agent left it: {folder}")
    return 1 if fault else 0


def run_finished_agent(
    project: Project, folder: Path, model: str | None, base_url: str | None, confined: bool
) -> Effort:
    """The finished agent keeps its functions inside the folder, so the model cannot read the judge."""
    put_all(folder, project.files)
    command = [sys.executable, str(ROOT / "main.py"), project.task, "--json", "--working-dir", str(folder)]
    command += [f"--model={model}"] if model else []
    command += [f"--base-url={base_url}"] if base_url else []
    command += [] if confined else ["--no-sandbox"]
    turns = tokens = 0
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as agent:
        for event in map(json.loads, agent.stdout or ()):
            if event["type"] == "reply":
                turns += 1
            elif event["type"] == "call":
                show(f" - Calling function: {event['call'].get('name')}", "dim")
            elif event["type"] == "result":
                show(event["problem"] if event["status"] == "limit" else event["answer"] or "")
                tokens = event["prompt_tokens"] + event["response_tokens"] + event["thought_tokens"]
    return Effort(turns, tokens)


def run_learners_agent(
    project: Project, folder: Path, mine: Path, model: str | None, base_url: str | None, confined: bool
) -> Effort:
    """The learner's agent has no sandbox, so a copy runs in ours. The project replaces its calculator."""
    from course.hunts.relay import Relay  # it imports the SDK, which is slow

    if not (text_of(mine / "main.py") or "").strip():
        raise CourseError(f"There is no program in {mine} yet. Start with: {COMMAND}")
    try:
        relay = Relay(model, base_url)
    except UsageError as error:
        raise BadUsage(str(error)) from None
    except AgentError as error:
        raise CourseError(str(error).replace("try --demo", "use --base-url and --model")) from None

    with relay, scratch_folder() as home:
        copy_program(mine, home)
        work = home / "calculator"
        remove(work)
        put_all(work, project.files)
        put(home / "config.py", f'{text_of(home / "config.py") or ""}\nWORKING_DIR = "./calculator"\n')
        done = run_python(["main.py", project.task], home, TIME_LIMIT, confined=confined, port=relay.port)
        if work.is_dir() and not work.is_symlink():
            copy_program(work, folder)
    show("\n".join(filter(None, [done.stdout.rstrip(), done.stderr.rstrip(), done.stopped])))
    return Effort(relay.turns, relay.tokens)
