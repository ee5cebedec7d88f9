"""Collects a command's output as a terminal would show it, in a bounded amount of memory."""

import codecs
import re

ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\(B"  # colours and cursor movement
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # window titles and links
)
MOVES = re.compile(r"(\r|\x08|\x1b\[\d{0,4}[ABDFG])")  # to the start of the line, back, up or down
SCREEN = 4000  # characters at the end, which a progress bar may still draw over
SEARCHED = 300_000  # bytes at the start of a stream that we keep, to look for the cause of a failure


class Output:
    """We keep the start and the end of a stream: the end is where a traceback or a test summary stands."""

    def __init__(self, limit: int) -> None:
        self.half = limit // 2
        self.head = self.tail = self.start = b""
        self.size = 0
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.unfinished = ""
        self.rows, self.row, self.draws_over = [""], 0, False

    def add(self, data: bytes) -> None:
        """Empty data means that the stream has ended."""
        text = self.unfinished + self.decoder.decode(data, final=not data)
        # An escape code may be cut in two between this piece of data and the next.
        cut = text.rfind("\x1b", -20)
        cut = cut if data and cut >= 0 and not ESCAPES.match(text, cut) else len(text)
        text, self.unfinished = text[:cut], text[cut:]
        for piece in MOVES.split(text):
            self._move(piece) if MOVES.fullmatch(piece) else self._write(ESCAPES.sub("", piece))
        shown = "\n".join(self.rows)
        gone = shown[:-SCREEN] if data else shown
        self.rows, self.row = shown[len(gone) :].split("\n"), max(0, self.row - gone.count("\n"))
        self._keep(gone.encode())

    def _move(self, code: str) -> None:
        steps = int(code[2:-1] or 1)
        if code.endswith(("\b", "D")):
            self.rows[self.row] = self.rows[self.row][: -steps or None]
            return
        steps *= {"A": -1, "F": -1, "B": 1}.get(code[-1], 0)
        self.row, self.draws_over = min(max(0, self.row + steps), len(self.rows) - 1), True

    def _write(self, text: str) -> None:
        first, *rest = text.split("\n")
        if first:
            self.rows[self.row] = first if self.draws_over else self.rows[self.row] + first
        self.rows[self.row + 1 : self.row + 1 + len(rest)] = rest
        self.row += len(rest)
        self.draws_over = self.draws_over and not text

    def _keep(self, data: bytes) -> None:
        room = self.half - len(self.head)
        self.head += data[:room]
        self.tail = (self.tail + data[room:])[-self.half :]
        self.start += data[: SEARCHED - len(self.start)]
        self.size += len(data)

    def text(self) -> str:
        cut = self.size - len(self.head) - len(self.tail)
        gap = f"\n[...{cut} bytes of output cut...]\n".encode() if cut else b""
        return (self.head + gap + self.tail).decode(errors="replace")
