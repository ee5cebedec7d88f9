"""What undo costs: the snapshots around a script that changes one file, beside `cp -r` of the same tree."""

import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.confinement import seconds
from runtime.runs.journal import Journal

ROUNDS = 5


def make_tree(folder: Path, files: int) -> None:
    for number in range(files):
        path = folder / f"package{number // 50}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number:06}\n" * 270)  # 4 kB, and no two alike
    time.sleep(0.1)  # a file written just now would be read again each time


def one_round(tree: Path) -> tuple[float, float, float]:
    """Seconds for `cp -r`, for the first snapshot, and for a later one with its bookkeeping."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = seconds(partial(subprocess.run, ["cp", "-r", str(tree), f"{scratch}/copy"], check=True))
        journal = Journal(Path(scratch) / "run", tree)
        start = time.perf_counter()
        with journal.watch():
            first = time.perf_counter() - start
        start = time.perf_counter()
        with journal.watch() as changes:
            (tree / "package0/module0.py").write_text(scratch)
        later = (time.perf_counter() - start) / 2  # there is one before the script and one after
        assert len(changes) == 1
    return copy, first, later


def main() -> None:
    per_file = []
    for files in (1_000, 10_000):
        with tempfile.TemporaryDirectory() as name:
            make_tree(tree := Path(name).resolve(), files)
            copy, first, later = map(
                statistics.median, zip(*(one_round(tree) for _ in range(ROUNDS)), strict=True)
            )
        print(f"{files:,} files: the first snapshot takes {first:.2f} s, {first / copy:.1f}x cp -r.")
        print(f"  A later one takes {later / first:.2f} of the first (target 0.25).")
        per_file.append((first / files, later / files))
    first_growth, later_growth = (large / small for small, large in zip(*per_file, strict=True))
    print(
        f"Time per file on the larger tree: first {first_growth:.2f}x, later {later_growth:.2f}x (target 2)."
    )


if __name__ == "__main__":
    main()
