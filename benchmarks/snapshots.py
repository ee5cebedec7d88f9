"""What undo costs: snapshots beside `cp -r`, and recording a change beside `git diff --no-index`.

All times are CPU times, and include those of child processes.
"""

import json
import random
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path

from benchmarks.timing import medians_of
from runtime.masking import Secrets
from runtime.runs.journal import Journal
from runtime.runs.log import EventLog
from runtime.runs.recorder import Recorder

ROUNDS = 3


def clock() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds_for(*command: str | Path) -> float:
    start = clock()
    assert subprocess.run(command, stdout=subprocess.DEVNULL).returncode <= 1  # 1 is git's "they differ"
    return clock() - start


def repeated(one_round: Callable[..., tuple[float, ...]], *arguments: object) -> list[float]:
    return medians_of(one_round(*arguments) for _ in range(ROUNDS))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name).resolve()


def put(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def make_tree(folder: Path, files: int) -> None:
    for number in range(files):
        data = f"value = {number:06}\n".encode() * 270  # 4 kB, and no two alike
        put(folder / f"package{number // 50}/module{number}.py", data)
    time.sleep(0.1)  # a file that was written just now would be read again each time


def snapshot_round(tree: Path) -> tuple[float, float, float]:
    """Seconds for the first snapshot, for a later one, and for a whole run of two scripts."""
    with scratch_folder() as scratch:
        journal, start = Journal(scratch / "run", tree), clock()
        journal.begin_step(None)
        first = clock() - start
        journal.finish_step()
        second = clock()
        journal.begin_step(None)
        (tree / "package0/module0.py").write_text(str(scratch))
        assert len(journal.finish_step()) == 1
        later = (clock() - second) / 2  # there is one before the script and one after
        journal.close()
        return first, later, clock() - start


def snapshots() -> None:
    with scratch_folder() as scratch:
        trees = {files: scratch / str(files) for files in (10_000, 100_000)}
        for files, tree in trees.items():
            make_tree(tree, files)
        times = repeated(lambda: tuple(chain(*map(snapshot_round, trees.values()))))  # the trees take turns
        copy = seconds_for("cp", "-r", trees[10_000], scratch / "copy")
    first, later, whole = times[:3]
    print(f"10,000 files: the first snapshot takes {first:.2f} s, {first / copy:.1f}x cp -r.")
    print(f"  A later one takes {later / first:.2f} of the first. A whole run takes {whole:.2f} s.")
    first, later, whole = (large / small for small, large in zip(times[:3], times[3:], strict=True))
    print(f"100,000 files: first {first:.1f}x, later {later:.1f}x, the whole run {whole:.1f}x (target 12).")


def first_snapshots(*trees: Path) -> tuple[float, ...]:
    times = []
    with scratch_folder() as scratch:
        for tree in trees:
            start = clock()
            Journal(scratch / tree.name, tree).begin_step(None)
            times.append(clock() - start)
    return tuple(times)


def repository() -> None:
    with scratch_folder() as scratch:
        for name in ("plain", "repository"):
            make_tree(scratch / name, 10_000)
        for command in (["init", "--quiet"], ["add", "."]):  # this makes one loose object for each file
            subprocess.run(["git", *command], cwd=scratch / "repository", check=True)
        plain, with_git = repeated(first_snapshots, scratch / "plain", scratch / "repository")
    print(f"10,000 loose objects add {with_git / plain - 1:.2f} to the first snapshot (target 0.25).")


def versions(scale: int) -> dict[str, tuple[str, str]]:
    """Pairs of an old and a new text. At scale 100, each is about 0.7 MB."""
    rows = [
        {"id": n, "active": True, "city": f"city {n * 7 % 150}", "price": n * 3} for n in range(80 * scale)
    ]
    prices = json.dumps(rows, indent=2)
    raised = json.dumps([row | {"price": n * 3 + 1} for n, row in enumerate(rows)], indent=2)
    lines = [f"{n},customer {n * 7919 % 10007},{n * n % 9973},paid\n" for n in range(230 * scale)]
    table, shuffled = "".join(lines), random.Random(0).sample(lines, len(lines))
    return {
        "every record of a JSON file": (prices, raised),
        "one line of a JSON file": (prices, prices.replace('"id": 40,', '"id": -1,')),
        "the first and last lines of a CSV file": (table, f"header\n{table}total\n"),
        "every line of a CSV file": (table, table.replace("paid", "due")),
        "the order of a CSV file": (table, "".join(shuffled)),
    }


def recording_round(old: str, new: str, files: int = 1) -> tuple[float, float]:
    """Seconds for git's diff, and for what we do after a script: a snapshot, the copies and the diff."""
    with scratch_folder() as scratch:
        for number in range(files):
            for folder, text in (("old", old), ("new", new), ("work", old)):
                put(scratch / folder / str(number), f"{text}\n{number}\n".encode())
        git = seconds_for("git", "diff", "--no-index", scratch / "old", scratch / "new")
        recorder = Recorder(scratch / "work", EventLog(scratch / "run", [], [], Secrets(())))
        recorder.begin()
        shutil.copytree(scratch / "new", scratch / "work", dirs_exist_ok=True, copy_function=shutil.copy)
        start = clock()
        changes = recorder.end()
        ours = clock() - start
        recorder.close()
        assert len(changes) == files
    return git, ours


def show_recording(name: str, times: list[list[float]]) -> None:
    figures = ", ".join(f"{ours * 1000:.0f} ms ({ours / git:.1f}x)" for git, ours in times)
    growth = max(large / small for (_, small), (_, large) in pairwise(times))
    print(f"  {name}: {figures}. Ten times the size takes up to {growth:.1f}x as long.")


def recording() -> None:
    print("Recording a change, against git diff (target 5x, or 10 ms), at 7 kB, 70 kB, 0.7 MB and 7 MB:")
    sizes = [versions(scale) for scale in (1, 10, 100, 1000)]
    for name in sizes[0]:
        show_recording(name, [repeated(recording_round, *size[name]) for size in sizes])
    small = sizes[0]["one line of a JSON file"]
    show_recording(
        "one line in each 7 kB file", [repeated(recording_round, *small, n) for n in (10, 100, 1000)]
    )


if __name__ == "__main__":
    recording()
    snapshots()
    repository()
