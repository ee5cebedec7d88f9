"""The real job: how many of QuixBugs' 40 one-line bugs does the agent fix with a given model?

Run it again with the same --out to go on after a used-up quota or Ctrl-C.
"""

import argparse
import json
import shutil
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.real_runs import THE_MODELS_OWN_ENDINGS, VERSION, Attempt, saved_results
from functions.testing.runners import run_tests
from runtime.cli import terminal
from runtime.cli.console import Console
from runtime.models.connect import choose
from runtime.outcome import AgentError, UsageError
from runtime.runs.files import append_line
from runtime.settings import Settings
from sandbox import Sandbox

PROMPT = "python_programs/{0}.py has a bug in one line. Fix it. Its tests are python_testcases/test_{0}.py."
JUDGE_TIMEOUT = 60  # seconds; three of the bugs are endless loops


@dataclass(frozen=True)
class Score:
    program: str
    model: str
    fixed: bool
    status: str
    turns: int
    tokens: int
    version: int = VERSION


def lay_out(checkout: Path, program: str, folder: Path) -> None:
    """One program with its tests. The reference fixes stay behind, where the sandbox hides them."""
    names = ["conftest.py", f"python_programs/{program}.py", f"json_testcases/{program}.json"]
    names += [f"python_testcases/{name}.py" for name in (f"test_{program}", "load_testdata", "node")]
    for name in filter(lambda name: (checkout / name).exists(), names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(checkout / name, folder / name)


def judge(checkout: Path, program: str, work: Path) -> bool:
    """Only the program's own file is taken, so editing the tests wins nothing."""
    name = f"python_programs/{program}.py"
    if (work / name).resolve() != work / name or not (work / name).is_file():
        return False
    with tempfile.TemporaryDirectory() as scratch, Sandbox(scratch) as sandbox:
        lay_out(checkout, program, sandbox.folder)
        shutil.copyfile(work / name, sandbox.folder / name)
        return run_tests(sandbox, [f"python_testcases/test_{program}.py", "-x"], JUDGE_TIMEOUT).succeeded


def show_progress(scores: list[Score], total: int, doing: str) -> None:
    bar = ("#" * (20 * len(scores) // total)).ljust(20, ".")
    line = f"[{bar}] {len(scores)}/{total}, {sum(score.fixed for score in scores)} fixed  {doing}"
    print(f"\r{line:<79}" if terminal.is_terminal(sys.stderr) else f"{line}\n", end="", file=sys.stderr)


def benchmark(options: argparse.Namespace, console: Console) -> None:
    checkout, out = options.checkout.resolve(), options.out.resolve()
    programs = sorted(path.stem.removeprefix("test_") for path in checkout.glob("python_testcases/test_*.py"))
    if not programs:
        raise UsageError(f"{checkout} has no python_testcases. Give a checkout of jkoppel/QuixBugs.")
    with Sandbox(checkout) as sandbox:
        if sandbox.problem or not sandbox.interpreter.has_pytest:
            raise AgentError(
                "This needs the sandbox, which hides the reference fixes, and pytest (use uv run)."
            )
    model, base_url = choose(Settings.load(), options.model, options.base_url)
    out.mkdir(parents=True, exist_ok=True)
    scores = [Score(**record) for record in saved_results(out / "results.jsonl", model)]
    for program in sorted(set(programs) - {score.program for score in scores}):
        show_progress(scores, len(programs), program)
        attempt = Attempt(out / program)
        if not attempt.events:
            lay_out(checkout, program, attempt.work)
        ending = attempt.run(PROMPT.format(program), ["--model", model, "--base-url", base_url or ""])
        if ending.status not in THE_MODELS_OWN_ENDINGS and program not in options.give_up:
            advice = f"Run the same command to go on. To judge this one as it is, add --give-up {program}."
            raise AgentError(f"\n{ending.problem}\n{advice}")
        fixed = judge(checkout, program, attempt.work)
        scores.append(Score(program, model, fixed, ending.status, len(attempt.replies), attempt.tokens))
        append_line(out / "results.jsonl", json.dumps(asdict(scores[-1])))
    show_progress(scores, len(programs), "\n")
    fixed_count, turns, tokens = (
        sum(getattr(s, name) for s in scores) for name in ("fixed", "turns", "tokens")
    )
    console.out(f"{model}: fixed {fixed_count} of {len(programs)}, in {turns:,} turns and {tokens:,} tokens")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of jkoppel/QuixBugs")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the work and the results")
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    parser.add_argument("--give-up", metavar="PROGRAM", action="append", default=[], help="if it always errs")
    with Console() as console:
        benchmark(parser.parse_args(), console)
    return console.exit_code


if __name__ == "__main__":
    sys.exit(main())
