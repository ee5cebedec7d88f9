"""Runs the learner's code in a process of its own, and reports what it does and from which line.

One process serves a whole check, so the SDK is imported once. It starts for every check, so it
imports only what Python has built in. Orders come on stdin, and reports leave on stdout.
"""

import _thread
import io
import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, NoReturn

CPU_SECONDS, SECONDS = 4, 30  # for one order, without the time that libraries take to import
MAX_OUTPUT = 200_000  # characters
Line = tuple[str, int] | None
real_sleep = time.sleep


class Runner:
    def __init__(self) -> None:
        self.home = os.getcwd() + os.sep
        self.orders, self.reports = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        for stream in (0, 1):  # so that the learner's own children cannot reach the two pipes
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        self.lock, self.thread = _thread.allocate_lock(), _thread.get_ident()
        self.busy, self.cpu_used, self.waited, self.printed = False, 0.0, 0.0, 0
        self.returned_at: Line = None

    def serve(self) -> None:
        __import__("pathlib")  # most programs use it, and we are only waiting for the first order
        sys.path[0] = os.getcwd()
        sys.addaudithook(self.audit)
        time.sleep = self.sleep  # type: ignore[assignment]
        _thread.start_new_thread(self.watch, ())
        while self.orders.peek():
            kind, *details = marshal.load(self.orders)
            self.start_afresh()
            try:
                ending = self.main(*details) if kind == "main" else self.call(*details)
            except SystemExit as stop:
                if not isinstance(stop.code, int | None):  # sys.exit("a message")
                    print(stop.code)
                    stop.code = 1
                ending = "exit", self.raised_at(stop), int(stop.code or 0)
            except BaseException as error:
                words = error.msg if isinstance(error, SyntaxError) else str(error)
                ending = "crash", self.raised_at(error), (type(error).__name__, words)
            self.busy = False
            self.report(*ending)
        os._exit(0)

    def start_afresh(self) -> None:
        os.chdir(self.home)
        for name, module in list(sys.modules.items()):
            if (getattr(module, "__dict__", {}).get("__file__") or "").startswith(self.home):
                del sys.modules[name]
        sys.path_importer_cache.pop(os.getcwd(), None)
        sys.stdin = sys.stdout = sys.stderr = Terminal(self)
        self.busy, self.cpu_used, self.waited, self.printed = True, 0.0, 0.0, 0

    def main(self, arguments: list[str], env: dict[str, str]) -> "tuple[str, Line, Any]":
        os.environ.update(env)
        sys.argv = ["main.py", *arguments]
        module = sys.modules["__main__"] = type(sys)("__main__")
        module.__file__ = self.home + "main.py"
        with open(module.__file__, "rb") as file:
            code = compile(file.read(), module.__file__, "exec")
        exec(code, vars(module))
        return "exit", None, 0

    def call(self, name: str, arguments: "list[Any]") -> "tuple[str, Line, Any]":
        function = getattr(__import__(f"functions.{name}", fromlist=[name]), name)

        def note_return(frame: "FrameType", event: str, _: object) -> None:
            if event == "return" and frame.f_code.co_name == name:
                self.returned_at = self.line_in(frame)

        self.returned_at = None
        sys.setprofile(note_return)
        try:
            value = function(*arguments)
        finally:
            sys.setprofile(None)
        if isinstance(value, str):
            return "text", self.returned_at, str(value)
        return "value", self.returned_at, repr(value)

    def report(self, kind: str, line: Line, data: "Any") -> None:
        with self.lock:
            marshal.dump((kind, time.perf_counter(), line, data), self.reports)
            self.reports.flush()

    def give_up(self, kind: str, line: Line) -> "NoReturn":
        """No exception will do, since the learner's code may catch it."""
        self.report(kind, line, None)
        os._exit(0)

    def line_in(self, frame: "FrameType | None") -> Line:
        """The innermost line on this stack that is the learner's."""
        while frame and not frame.f_code.co_filename.startswith(self.home):
            frame = frame.f_back
        return (frame.f_code.co_filename, frame.f_lineno or 1) if frame else None

    def raised_at(self, error: BaseException) -> Line:
        if isinstance(error, SyntaxError) and (error.filename or "").startswith(self.home):
            return str(error.filename), error.lineno or 1
        line, step = None, error.__traceback__
        while step:
            if step.tb_frame.f_code.co_filename.startswith(self.home):
                line = step.tb_frame.f_code.co_filename, step.tb_lineno
            step = step.tb_next
        return line

    def audit(self, event: str, _: object) -> None:
        if event == "socket.connect":
            self.report("request", self.line_in(sys._getframe()), None)

    def sleep(self, seconds: float) -> None:
        """The learner's waits are noted and skipped, so that a minute's wait takes no minute to check."""
        caller = sys._getframe(1)
        if caller.f_code.co_filename.startswith(self.home):
            real_sleep(seconds * 0)  # it still refuses what is not a length of time
            self.report("sleep", self.line_in(caller), float(seconds))
        else:
            real_sleep(seconds)

    def watch(self) -> None:
        """Counts processor time, so that a busy machine is not taken for an endless loop."""
        while True:
            before = time.process_time()
            real_sleep(0.1)
            frame = sys._current_frames()[self.thread]
            if self.busy and not self.is_importing(frame):
                self.cpu_used += time.process_time() - before
                self.waited += 0.1
                if self.cpu_used > CPU_SECONDS or self.waited > SECONDS:
                    self.give_up("endless", self.line_in(frame))

    def is_importing(self, frame: "FrameType | None") -> bool:
        while frame and not frame.f_code.co_filename.startswith(self.home):
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                return True
            frame = frame.f_back
        return False


class Terminal(io.TextIOBase):
    """Stands in for stdin, stdout and stderr."""

    encoding = "utf-8"

    def __init__(self, runner: Runner) -> None:
        self.runner = runner

    def write(self, text: str) -> int:
        if self.runner.printed < MAX_OUTPUT:
            self.runner.printed += len(text)
            self.runner.report("print", self.runner.line_in(sys._getframe()), str(text)[:MAX_OUTPUT])
        return len(text)

    def readline(self, _: int | None = -1, /) -> str:  # type: ignore[override]
        self.runner.give_up("input", self.runner.line_in(sys._getframe()))

    read = readline

    def reconfigure(self, **_: object) -> None:
        """Programs for Windows often set their encoding."""


if __name__ == "__main__":
    Runner().serve()
