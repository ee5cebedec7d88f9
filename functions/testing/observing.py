"""Runs a command with observer.py inside it, and reads what the test runners saw."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sandbox import Sandbox
from sandbox.process import Completed

NO_TEST_RAN = 5  # the exit code that pytest uses for it
OUTCOMES = {"failed": 1, "passed": 2, "xfailed": 3, "skipped": 4, "unfinished": 5}  # the lowest counts


@dataclass
class Observed:
    """What one or more commands did. Paths in the project are relative, and have "/" in them."""

    done: Completed = field(default_factory=lambda: Completed(0))
    tests: dict[str, str] = field(default_factory=dict)  # the outcome of each test, by its id
    reasons: dict[str, str] = field(default_factory=dict)  # why a test failed
    groups: set[str] = field(default_factory=set)  # the ids that stand for a whole file or class
    code: set[str] = field(default_factory=set)  # the files that hold tests, and pytest's plugins
    reads: set[tuple[str, str]] = field(default_factory=set)  # a data file, and the file that asked for it
    kinds: Counter[str] = field(default_factory=Counter)  # how many lines of each kind the report had

    def add(self, kind: str, name: str, detail: str) -> None:
        self.kinds[kind] += 1
        if kind in OUTCOMES and OUTCOMES[kind] <= OUTCOMES[self.tests.get(name, kind)]:
            self.tests[name], self.reasons[name] = kind, detail
        elif kind in ("code", "group"):
            (self.code if kind == "code" else self.groups).add(name)
        elif kind == "read":
            self.reads.add((name, detail))

    @property
    def saw_runner(self) -> bool:
        return bool(self.tests or self.kinds["started"] or self.kinds["runner"])

    @property
    def counts(self) -> str:
        counts = Counter(self.tests.values())
        return ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in OUTCOMES if counts[outcome])

    def judge(self, done: Completed, needs_tests: bool) -> Completed:
        """An exit code proves little: a script may ignore its runner's, and any code may call sys.exit(0)."""
        done, outcomes = replace(done, summary=self.counts), set(self.tests.values())
        if outcomes & {"failed", "unfinished"} or self.kinds["started"] > self.kinds["finished"]:
            note = "[The exit code was 0, but a test failed or the tests did not finish.]"
            return replace(done, code=1).noting(note) if done.succeeded else done
        ran_none = (needs_tests or self.saw_runner) and not outcomes & {"passed", "xfailed"}
        return no_test_ran(done) if ran_none and done.code in (0, NO_TEST_RAN) and not done.stopped else done


def no_test_ran(done: Completed) -> Completed:
    return replace(done, code=done.code or NO_TEST_RAN).noting("[No test ran: that is a failure.]")


def observe(
    seen: Observed,
    sandbox: Sandbox,
    command: Sequence[str],
    timeout: float,
    env: Mapping[str, str],
    cwd: Path,
) -> Completed:
    """Run the command, and add what happens to `seen`."""
    place = tempfile.mkdtemp(dir=sandbox.scratch)
    shutil.copyfile(Path(__file__).with_name("observer.py"), Path(place, "sitecustomize.py"))
    search_path = filter(None, [place, env.get("PYTHONPATH"), sandbox.variables.get("PYTHONPATH")])
    env = {**env, "PYTHONPATH": os.pathsep.join(search_path), "AGENT_SMITH_PROJECT": str(cwd)}
    env |= {"AGENT_SMITH_OBSERVER": place, "AGENT_SMITH_IN_TEST": ""}
    done = sandbox.run(command, timeout, readable=[Path(__file__).parent], env=env, cwd=cwd)
    for report in Path(place).glob("*.report"):
        text = report.read_bytes().decode(errors="replace").replace(f"{cwd}{os.sep}", "")
        words = text.replace(os.sep, "/").split("\0")
        for kind, name, detail in zip(words[::3], words[1::3], words[2::3], strict=False):
            seen.add(kind, name, detail)
    return done
