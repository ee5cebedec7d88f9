"""Runs the learner's code in a process of its own, and reports what it does and from which line.

One process serves many runs, so the SDK is imported once. It starts for every check, so it imports
only what Python has built in. It reads commands from stdin, and writes events to stdout.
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

CPU_SECONDS, SECONDS = 4, 30  # for one run, without the time that libraries take to import
MAX_OUTPUT = 200_000  # characters
MAX_EXCEPTIONS = 50  # that are reported for one run
MAX_ENDS_OF_INPUT = 10  # a program that asks again after so many will never stop
Line = tuple[str, int] | None
real_sleep = time.sleep


class Runner:
    def __init__(self) -> None:
        self.home = os.getcwd() + os.sep
        self.commands, self.events = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # so that the learner's scripts cannot write events
        self.lock, self.thread = _thread.allocate_lock(), _thread.get_ident()
        self.environment, self.path = dict(os.environ), [os.getcwd(), *sys.path[1:]]
        self.busy, self.cpu_used, self.waited, self.printed = False, 0.0, 0.0, 0
        self.exceptions: list[BaseException] = []
        self.returned_at: Line = None
        self.to_type: list[str] = []

    def serve(self) -> None:
        __import__("pathlib")  # most programs use it, and we are only waiting for the first command
        sys.addaudithook(self.audit)
        time.sleep = self.sleep  # type: ignore[assignment]
        _thread.start_new_thread(self.watch, ())
        locale = __import__("_locale")
        usual_locale = locale.setlocale(locale.LC_CTYPE)
        while self.commands.peek():
            kind, ascii_locale, *details = marshal.load(self.commands)
            self.forget_the_last_run()
            locale.setlocale(locale.LC_CTYPE, "C" if ascii_locale else usual_locale)
            try:
                ending = self.main(*details) if kind == "main" else self.call(*details)
            except SystemExit as stop:
                if not isinstance(stop.code, int | None):  # sys.exit("a message")
                    print(stop.code)
                    stop.code = 1
                ending = "exit", self.raised_at(stop), int(stop.code or 0)
            except BaseException as error:
                self.report("turn_types", None, self.turn_types(error))
                ending = "crash", self.raised_at(error), describe(error)
            sys.settrace(None)
            self.busy = False
            self.report(*ending)
        os._exit(0)

    def forget_the_last_run(self) -> None:
        os.chdir(self.home)
        os.environ.clear()
        os.environ.update(self.environment)
        sys.path[:] = self.path
        for name in [name for name, module in sys.modules.copy().items() if self.is_learners(module)]:
            del sys.modules[name]
        for folder in list(sys.path_importer_cache):
            if (folder + os.sep).startswith(self.home):
                del sys.path_importer_cache[folder]
        sys.stdin = sys.stdout = sys.stderr = Terminal(self)
        pretend_that_someone_typed()
        self.busy, self.cpu_used, self.waited, self.printed = True, 0.0, 0.0, 0
        self.exceptions, self.to_type = [], []

    def is_learners(self, module: object) -> bool:
        names = getattr(module, "__dict__", {})
        location = names.get("__file__") or next(iter(names.get("__path__", ())), "")
        return str(location).startswith(self.home)

    def main(
        self, file: str, arguments: list[str], env: dict[str, str], typed: list[str] | None
    ) -> "tuple[str, Line, Any]":
        import ssl

        # The scripted server needs no certificates, and loading them is most of the cost of a run.
        ssl.SSLContext.load_verify_locations = lambda *_, **__: None  # type: ignore[method-assign]
        os.environ.update(env)
        if typed is not None:
            self.to_type = [f"{line}\n" for line in typed] + [""] * MAX_ENDS_OF_INPUT
        sys.argv = [file, *arguments]
        module = sys.modules["__main__"] = type(sys)("__main__")
        module.__file__ = self.home + file
        with open(module.__file__, "rb") as source:
            code = compile(source.read(), module.__file__, "exec")
        exec(code, vars(module))
        return "exit", None, 0

    def call(
        self, module: str, name: str, arguments: "list[Any]", keywords: "dict[str, Any]"
    ) -> "tuple[str, Line, Any]":
        function = getattr(__import__(f"functions.{module}", fromlist=[name]), name)
        sys.settrace(self.trace)
        value = function(*arguments, **keywords)
        if isinstance(value, str):
            return "text", None, str(value)
        if isinstance(value, os.PathLike):
            return "path", self.returned_at, os.fspath(value)
        return "value", None if value is None else self.returned_at, repr(value)

    def report(self, kind: str, line: Line, data: "Any") -> None:
        with self.lock:
            marshal.dump((kind, time.perf_counter(), line, data), self.events)
            self.events.flush()

    def give_up(self, kind: str, line: Line) -> "NoReturn":
        """End the process. An exception would not be enough, because the learner's code may catch it."""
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

    def turn_types(self, error: BaseException) -> list[str]:
        """If the SDK raised this error: the type of each item in the `contents` that it was given."""
        step = error.__traceback__
        while step:
            code, contents = step.tb_frame.f_code, step.tb_frame.f_locals.get("contents")
            if code.co_name == "generate_content" and not code.co_filename.startswith(self.home):
                return [type(turn).__name__ for turn in contents] if isinstance(contents, list) else []
            step = step.tb_next
        return []

    def trace(self, frame: "FrameType", event: str, details: "Any") -> "Any":
        """Report each exception in the learner's code, also one that their own `except` hides."""
        if not frame.f_code.co_filename.startswith(self.home):
            return None
        frame.f_trace_lines = False
        if event == "return":
            self.returned_at = self.line_in(frame)
        is_new = event == "exception" and details[1] not in self.exceptions
        if is_new and isinstance(details[1], Exception) and len(self.exceptions) < MAX_EXCEPTIONS:
            self.exceptions.append(details[1])
            self.report("exception", self.line_in(frame), describe(details[1]))
        return self.trace

    def audit(self, event: str, _: object) -> None:
        """A program is traced from its first request on. Tracing its imports would make them slow."""
        if event == "socket.connect":
            frame: FrameType | None = sys._getframe()
            while frame:
                frame.f_trace = self.trace(frame, "call", None)
                frame = frame.f_back
            sys.settrace(self.trace)

    def sleep(self, seconds: float) -> None:
        """Report the learner's wait and skip it, so that the check does not have to wait too."""
        caller = sys._getframe(1)
        if caller.f_code.co_filename.startswith(self.home):
            real_sleep(seconds * 0)  # it still refuses a value that is not a number
            self.report("sleep", self.line_in(caller), float(seconds))
        else:
            real_sleep(seconds)

    def watch(self) -> None:
        """Stop an endless loop. It counts processor time, so that a busy machine does not look like one."""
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


def describe(error: BaseException) -> tuple[str, str]:
    return type(error).__name__, error.msg if isinstance(error, SyntaxError) else str(error)


def pretend_that_someone_typed() -> None:
    """A script that inherits the agent's standard input will read this text."""
    reader, writer = os.pipe()
    os.write(writer, b"typed by the user\n")
    os.close(writer)
    os.dup2(reader, 0)
    os.close(reader)


class Terminal(io.TextIOBase):
    """Takes the place of stdin, stdout and stderr."""

    encoding = "utf-8"

    def __init__(self, runner: Runner) -> None:
        self.runner = runner

    def write(self, text: str) -> int:
        if self.runner.printed < MAX_OUTPUT:
            self.runner.printed += len(text)
            self.runner.report("print", self.runner.line_in(sys._getframe()), str(text)[:MAX_OUTPUT])
        return len(text)

    def readline(self, _: int | None = -1, /) -> str:  # type: ignore[override]
        line = self.runner.line_in(sys._getframe())
        if not self.runner.to_type:
            self.runner.give_up("input", line)
        self.runner.report("typed", line, self.runner.to_type[0])
        return self.runner.to_type.pop(0)

    read = readline

    def reconfigure(self, **_: object) -> None:
        """Programs for Windows often call this to set their encoding."""


if __name__ == "__main__":
    Runner().serve()
