"""Writes down what pytest, unittest and doctest see, for observing.py to read.

It is copied to a folder on PYTHONPATH as sitecustomize.py, so every Python process of a command loads it.
That is the project's Python (3.8 or newer), so it imports nothing of ours.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder
from os import environ, sep  # by name, since a test may replace them with mocks
from os.path import abspath, basename

TYPE_CHECKING = False  # importing `typing` would slow every process down
if TYPE_CHECKING:
    from typing import Any

HERE, PROJECT = os.path.dirname(__file__), environ.get("AGENT_SMITH_PROJECT", "") + sep
STANDARD_LIBRARY = os.path.dirname(os.__file__)
IN_TEST = "AGENT_SMITH_IN_TEST"  # a test may run other tests, even failing ones, and those do not count
HIGH_DESCRIPTOR = 250  # if a script closed a low one, its next file would get that number, and our report
# With one of these options, pytest only prints something.
NO_RUN = "version help collectonly markers showfixtures show_fixtures_per_test setuponly setupplan cacheshow"
OUTCOME_OF = dict.fromkeys(["addError", "addFailure", "addSubTest", "addUnexpectedSuccess"], "failed")
OUTCOME_OF.update(addSkip="skipped", addExpectedFailure="xfailed")
running: dict[str, Any] = {}  # the test that is running, if one is


def write(kind: str, name: str = "", detail: str = "") -> None:
    if not REPORT.closed:
        try:
            REPORT.write(f"{kind}\0{name}\0{detail}\0".encode(errors="replace"))
        except OSError:  # the script has closed all its descriptors
            REPORT.close()


def begin(name: str, test: object) -> None:
    write("unfinished", name)
    running.update(name=name, test=test, outcome="passed", reason="")
    environ[IN_TEST] = "1"


def end() -> None:
    write(running["outcome"], running["name"], running["reason"])
    running.clear()
    environ[IN_TEST] = ""


def file_of(module: Any) -> str:
    return str(abspath(getattr(module, "__file__", None) or sep))


def is_in_project(file: str) -> bool:
    return file.startswith(PROJECT) and "site-packages" not in file and not file.startswith(STANDARD_LIBRARY)


def on_event(event: str, details: tuple[Any, ...]) -> None:
    """Write down who asks for each data file. A template that a library finds by itself is nobody's."""
    if event != "open" or not isinstance(details[0], (str, os.PathLike)) or details[2] & os.O_WRONLY:
        return
    try:
        path, frame = str(abspath(details[0])), sys._getframe().f_back
        if is_in_project(path) and not path.endswith((".py", ".pyc")):
            given = [path]  # what the project's code handed to the library that it called
            while frame and not is_in_project(abspath(frame.f_globals.get("__file__") or sep)):
                given, frame = list(frame.f_locals.values()), frame.f_back
            names = [basename(value) for value in given if issubclass(type(value), (str, os.PathLike))]
            if not (frame and running) or basename(path) in names:
                write("read", path, abspath(frame.f_globals["__file__"]) if frame else "")
    except Exception:  # whatever a test has done to `os`, its open() must work
        pass


class PytestPlugin:
    """pytest calls these methods by name."""

    def pytest_load_initial_conftests(self, early_config: Any) -> None:
        self.root = str(early_config.rootdir).rstrip(sep) + sep
        self.runs_tests = not any(map(vars(early_config.known_args_namespace).get, NO_RUN.split()))
        if self.runs_tests:
            write("started")

    def pytest_configure(self, config: Any) -> None:
        if environ.get("AGENT_SMITH_COPY_OF", PROJECT[:-1]) != PROJECT[:-1]:  # we want every test's outcome
            config.option.maxfail, config.option.continue_on_collection_errors = 0, True

    def pytest_collectstart(self, collector: Any) -> None:
        if type(collector).__name__ == "Module":
            write("code", self.root + collector.nodeid)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            write("group", self.root + report.nodeid)
            self.pytest_runtest_logreport(report)

    def pytest_collection_finish(self, session: Any) -> None:
        for item in session.items if self.runs_tests else []:
            write("unfinished", self.root + item.nodeid)
        for name in {item.function.__module__ for item in session.items if getattr(item, "function", None)}:
            write("code", file_of(sys.modules.get(name)))

    def pytest_runtest_logstart(self) -> None:
        running["test"] = environ[IN_TEST] = "pytest"

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            outcome = "xfailed" if report.skipped and hasattr(report, "wasxfail") else report.outcome
            crash = getattr(report.longrepr, "reprcrash", None)
            reason = crash.message if crash else str(report.longrepr or "").rpartition("\n")[2]
            write(outcome, self.root + report.nodeid, reason.partition("\n")[0].replace("\0", ""))

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        manager = session.config.pluginmanager
        for plugin in manager.get_plugins() - {plugin for plugin, _ in manager.list_plugin_distinfo()}:
            write("code", file_of(plugin))
        running.clear()
        environ[IN_TEST] = ""
        if exitstatus in (0, 1, 5):  # the others mean that pytest was interrupted, or wrongly started
            write("finished")


def before_each_call(owner: Any, name: str, listener: Any) -> None:
    original = getattr(owner, name)

    def method(*args: Any, **options: Any) -> Any:
        listener(*args, *options.values())
        return original(*args, **options)

    setattr(owner, name, method)


def observe_pytest(module: Any) -> None:
    def add_plugin(config: Any, *_: object) -> None:
        if not running:
            config.pluginmanager.register(PytestPlugin())

    before_each_call(module.Config, "parse", add_plugin)


def observe_unittest(module: Any) -> None:
    classes: set[type] = set()

    def name_of(test: Any) -> str:
        """A class or a module can fail as a whole. Then we want its own name, not "setUpClass (name)"."""
        name = str(test.id()).replace("\0", "")
        if type(test).__name__ in ("_ErrorHolder", "_FailedTest"):
            name = name.rstrip(")").rpartition("(")[2].rpartition("_FailedTest.")[2]
            write("group", name)
        return name

    def start(_: object, test: Any) -> None:
        if not running:
            begin(name_of(test), test)
            for owner in () if type(test) in classes else type(test).__mro__:
                classes.add(owner)
                write("code", file_of(sys.modules.get(owner.__module__)))

    def stop(_: object, test: Any) -> None:
        if test is running.get("test"):
            end()

    def listen(owner: type, method: str, outcome: str) -> None:
        def add(_: object, test: Any, *details: Any) -> None:
            reason = repr(details[-1][1]) if details and isinstance(details[-1], tuple) else ""
            if method == "addSubTest" and not reason:
                return  # the subtest passed
            if not running:
                write(outcome, name_of(test), reason)
            elif test is running["test"] and running["outcome"] != "failed":
                running.update(outcome=outcome, reason=reason)

        before_each_call(owner, method, add)

    def listen_to_class(result: object, *_: object) -> None:
        """A runner's own kind of result may never call the methods of TestResult."""
        for owner in set(type(result).__mro__) - classes:
            classes.add(owner)
            for method in vars(owner).keys() & OUTCOME_OF.keys():
                listen(owner, method, OUTCOME_OF[method])

    before_each_call(module.TestResult, "startTestRun", lambda _: write("runner"))
    before_each_call(module.TestResult, "startTest", start)
    before_each_call(module.TestResult, "stopTest", stop)
    before_each_call(module.TestResult, "__init__", listen_to_class)


def observe_doctest(module: Any) -> None:
    original = module.DocTestRunner.run

    def run(runner: Any, test: Any, *args: Any, **options: Any) -> Any:
        if running or not test.examples:
            return original(runner, test, *args, **options)
        begin(test.name, test)
        result = original(runner, test, *args, **options)
        was_tried = result.attempted > getattr(result, "skipped", 0)
        running["outcome"] = "failed" if result.failed else "passed" if was_tried else "skipped"
        end()
        return result

    module.DocTestRunner.run = run


class RunnerFinder:
    """Python asks this about every import, so we can observe a runner without importing it ourselves."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        runners = {"_pytest.config": observe_pytest, "unittest": observe_unittest, "doctest": observe_doctest}
        spec: Any = PathFinder.find_spec(name, path) if name in runners else None
        if spec and spec.loader and not is_in_project(abspath(spec.origin or sep)):
            load = type(spec.loader)(name, spec.origin).exec_module
            spec.loader.exec_module = lambda module: (load(module), runners[name](module))
            if name == "doctest":  # `python -m doctest` would otherwise run a copy that is never imported
                spec.loader.get_code = lambda _: "import doctest; raise SystemExit(doctest._test())"
        return spec


if __name__ == "sitecustomize":
    sys.path.remove(HERE)
    # An editable install names the real folder. In a copy of the project, the copy must be imported.
    if real := environ.get("AGENT_SMITH_COPY_OF"):
        sys.path[:] = [(place + sep).replace(real + sep, PROJECT)[:-1] for place in sys.path]
    if not environ.get(IN_TEST):
        with open(f"{HERE}/{os.getpid()}.report", "ab") as opened:
            REPORT = open(os.dup2(opened.fileno(), HIGH_DESCRIPTOR, False), "ab", 0, closefd=False)  # noqa: SIM115
        sys.meta_path.insert(0, RunnerFinder())
        if real:  # only --check needs to know who reads a file
            sys.addaudithook(on_event)
    hidden: Any = PathFinder.find_spec(__name__)  # this file hides any other sitecustomize.py
    if hidden and hidden.loader:
        exec(hidden.loader.get_code(__name__), {"__name__": __name__, "__file__": hidden.origin})
