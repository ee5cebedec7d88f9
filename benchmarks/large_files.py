"""What large files cost: a range of lines in 1 GB, a missed edit in 10 MB, and undo's copy of 2 GB."""

import sys
import sysconfig
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.memory import peak_megabytes
from benchmarks.timing import medians
from functions.write_file import write_file
from runtime.models.script import call

LINES = 20_000_000  # of 50 bytes each
MISSES = {
    "other white space": "def total(rows):\n    return sum(row.price for row in rows)",
    "other names": "def total(items):\n\treturn sum(item.price for item in items)",
    "nothing like it": "qzx wvk jjq\nzzqx vvkw",
}


def range_of_lines(work: Path) -> None:
    with (work / "huge.txt").open("w") as file:
        file.writelines(("x" * 49 + "\n") * 1000 for _ in range(LINES // 1000))
        file.write("the last line\n")
    step = call("get_file_content", file_path="huge.txt", start_line=LINES - 9, end_line=LINES + 1)
    peak = peak_megabytes(work, [step], expected="the last line")
    print(f"Reading the last lines of a 1 GB file, the agent peaks at {peak:.0f} MB (target 100).")


def missed_edit(work: Path) -> None:
    """The file is real code: the standard library's, with our passage at its end."""
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = "".join(source.read_text("ascii", errors="ignore") for source in sources)
    path = work / "large.py"
    path.write_text((code * 5)[:9_900_000] + "\ndef total(rows):\n\treturn sum(row.price for row in rows)\n")
    for name, old in MISSES.items():
        edit = partial(write_file, work, path.name, "x", old)
        if ("def total(rows)" in edit()) == (name == "nothing like it"):
            sys.exit(f"The wrong passage was found for: {name}.")
        editing, reading = medians(9, edit, partial(path.read_text, "utf-8"))
        ratio = editing / reading
        print(f"A missed edit in 10 MB ({name}) takes {ratio:.1f} times as long as reading it (target 20).")


def emptied_file(work: Path) -> None:
    with (work / "data.bin").open("wb") as file:
        file.truncate(2_000_000_000)
    step = call("run_python_file", code="open('data.bin', 'w'); print('empt' + 'ied')")
    peak = peak_megabytes(work, [step], expected="emptied")
    (copy,) = work.parent.rglob("*.large")
    size = copy.stat().st_size / 1e9
    print(f"Keeping a copy of {size:g} GB for --undo, the agent peaks at {peak:.0f} MB (target 100).")


def main() -> None:
    for measure in (range_of_lines, missed_edit, emptied_file):
        with tempfile.TemporaryDirectory() as scratch:
            (work := Path(scratch) / "work").mkdir()
            measure(work)


if __name__ == "__main__":
    main()
