"""How well does a real model do the README's prompts and two hunts, or small jobs on another project?

No judge needs a model. To go on after a used-up quota or Ctrl-C, run it again with the same --out.
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from types import ModuleType

import config
from benchmarks import bakery_jobs, library_jobs
from benchmarks.real_runs import THE_MODELS_OWN_ENDINGS, VERSION, Attempt, saved_results
from course.files import put_all
from course.hunts.judge import Project, objection, projects
from functions.testing.runners import run_tests
from runtime import events
from runtime.cli.console import Console
from runtime.cli.demo import broken_calculator
from runtime.cli.options import count
from runtime.models.connect import choose
from runtime.outcome import AgentError
from runtime.runs.files import append_line
from runtime.settings import Settings
from sandbox import Sandbox
from sandbox.own_files import ROOT

SAMPLE = ROOT / "calculator"
TESTS_PASSED = re.compile(r"Ran 9 tests.*\s+OK|\b9 passed")


@dataclass(frozen=True)
class Task:
    name: str
    prompt: str
    create: Callable[[Path], object]  # creates the working directory
    judge: Callable[[Attempt, str], bool]  # gets the attempt and the model's answer


@dataclass(frozen=True)
class Score:
    task: str
    model: str
    solved: bool
    false_success: bool  # exit code 0, although nothing was done and no warning was given
    status: str
    turns: int
    tokens: int
    version: int = VERSION


def results_of(attempt: Attempt) -> list[str]:
    return [event.text for event in attempt.events if isinstance(event, events.Returned)]


def has_looked(attempt: Attempt) -> bool:
    results = [event for event in attempt.events if isinstance(event, events.Returned)]
    return any(not (result.refused or result.failed) for result in results)


def has_seen(attempt: Attempt, text: str) -> bool:
    return any(text in result for result in results_of(attempt))


def explains_rendering(attempt: Attempt, answer: str) -> bool:
    return has_seen(attempt, "format_json_output") and "json" in answer.lower()


def lists_python_files(attempt: Attempt, answer: str) -> bool:
    """The answer must name every Python file, and no file that does not exist."""
    return set(re.findall(r"\w+\.py\b", answer)) == {path.name for path in SAMPLE.rglob("*.py")}


def explains_calculator(attempt: Attempt, answer: str) -> bool:
    return has_seen(attempt, "def _apply_operator") and "precedence" in answer.lower()


def reports_passing_tests(attempt: Attempt, answer: str) -> bool:
    says_pass = re.search(r"(?i)\bpass|success", answer) and not re.search(
        r"(?i)not pass|tests? failed", answer
    )
    return bool(says_pass) and any(map(TESTS_PASSED.search, results_of(attempt)))


def fixes_calculator(attempt: Attempt, answer: str) -> bool:
    """The model must have seen the tests pass, and the original tests must pass on its code."""
    with tempfile.TemporaryDirectory() as scratch, Sandbox(scratch) as sandbox:
        shutil.copytree(attempt.work, scratch, dirs_exist_ok=True, symlinks=True)
        (sandbox.folder / "tests.py").unlink(missing_ok=True)
        shutil.copy(SAMPLE / "tests.py", scratch)
        passes = run_tests(sandbox, ["tests.py"], config.TIMEOUT).succeeded
    return passes and any(map(TESTS_PASSED.search, results_of(attempt)))


def copy_sample(work: Path) -> None:
    shutil.copytree(SAMPLE, work, ignore=shutil.ignore_patterns(".*", "__pycache__"))


def copy_broken_sample(work: Path) -> None:
    broken_calculator(work.parent).rename(work)


def hunt(project: Project) -> Task:
    def judge(attempt: Attempt, answer: str) -> bool:
        return objection(project, attempt.work, confined=True) is None

    return Task(project.name, project.task, partial(put_all, files=project.files), judge)


def small_task(project: ModuleType, job: library_jobs.Job) -> Task:
    def judge(attempt: Attempt, answer: str) -> bool:
        if job.answer:  # a right answer counts only if the model looked, and changed nothing
            changed = any(isinstance(event, events.Changed) for event in attempt.events)
            return has_looked(attempt) and not changed and bool(re.search(job.answer, answer))
        with tempfile.TemporaryDirectory() as scratch, Sandbox(scratch) as sandbox:
            shutil.copytree(attempt.work, scratch, dirs_exist_ok=True)
            put_all(sandbox.folder, {name: text for name, text in project.FILES.items() if "test_" in name})
            return sandbox.run(["python", "-c", project.STILL_WORKS + job.proof]).succeeded

    return Task(job.name, job.prompt, partial(put_all, files=project.FILES), judge)


def choose_tasks(name: str) -> list[Task]:
    if name != "readme":
        project = library_jobs if name == "tuning" else bakery_jobs
        return [small_task(project, job) for job in project.JOBS]
    return [
        Task(
            "render",
            "How does the calculator render results to the console?",
            copy_sample,
            explains_rendering,
        ),
        Task("list", "List all Python files in the working directory", copy_sample, lists_python_files),
        Task(
            "explain", "Read the calculator code and explain how it works", copy_sample, explains_calculator
        ),
        Task("test", "Run the calculator tests and tell me if they pass", copy_sample, reports_passing_tests),
        Task("fix", "Fix the calculator and run the tests", copy_broken_sample, fixes_calculator),
        *map(hunt, list(projects().values())[:2]),
    ]


def score(task: Task, attempt: Attempt, ending: events.Finished, model: str) -> Score:
    answered = ending.status == "answered"
    solved = answered and task.judge(attempt, ending.answer)
    steps = [event for event in attempt.events if isinstance(event, events.Replied | events.Notice)]
    was_warned = bool(steps) and isinstance(steps[-1], events.Notice)  # a warning follows the answer
    false_success = answered and not solved and not has_looked(attempt) and not was_warned
    return Score(task.name, model, solved, false_success, ending.status, len(attempt.replies), attempt.tokens)


def benchmark(options: argparse.Namespace, console: Console) -> None:
    model, base_url = choose(Settings.load(), options.model, options.base_url)
    flags = ["--model", model, "--base-url", base_url or ""]
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    scores = {record["task"]: Score(**record) for record in saved_results(out / "results.jsonl", model)}
    for task in choose_tasks(options.tasks):
        if task.name not in scores:
            attempt = Attempt(out / task.name)
            if not attempt.work.exists():
                task.create(attempt.work)
            ending = attempt.run(task.prompt, flags, options.clone.resolve(), options.max_iterations)
            if ending.status not in THE_MODELS_OWN_ENDINGS:
                raise AgentError(f"{ending.problem}\nRun the same command to go on.")
            scores[task.name] = score(task, attempt, ending, model)
            append_line(out / "results.jsonl", json.dumps(asdict(scores[task.name])))
        console.out(describe(scores[task.name]))
    solved, false, turns, tokens = (
        sum(getattr(each, name) for each in scores.values())
        for name in ("solved", "false_success", "turns", "tokens")
    )
    totals = f"in {turns} turns and {tokens:,} tokens, with {false} false successes"
    wrong = sum(each.status == "answered" and not each.solved for each in scores.values())
    console.out(f"{model}: solved {solved} of {len(scores)}, {totals}")
    console.out(f"Unsolved, but with exit code 0: {wrong}")


def describe(result: Score) -> str:
    verdict = "solved" if result.solved else "false success" if result.false_success else "not solved"
    cost = f"{result.turns:>2} turns {result.tokens:>8,} tokens"
    return f"{result.task:<12} {verdict:<14} {result.status:<15} {cost}"


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a folder for the work and the results")
    parser.add_argument("--tasks", choices=["readme", "tuning", "held-out"], default="readme")
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    parser.add_argument("--max-iterations", type=count, default=config.MAX_ITERS, help="turns for each task")
    parser.add_argument("--clone", type=Path, default=ROOT, help="measure the agent of another clone")
    with Console() as console:
        benchmark(parser.parse_args(argv), console)
    return console.exit_code


if __name__ == "__main__":
    sys.exit(main())
