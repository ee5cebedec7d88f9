import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from helpers import User, copy_project

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

if sys.platform == "win32":  # the extensions do not run there
    collect_ignore = ["common", *(path.name for path in Path(__file__).parent.glob("*_agent"))]


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    """The whole suite runs on every core. Name a file, or pass -n 0, to run in one process."""
    is_whole_suite = not (config.option.file_or_dir or config.option.keyword)
    if is_whole_suite and config.option.numprocesses is None and not hasattr(config, "workerinput"):
        config.option.numprocesses, config.option.maxprocesses, config.option.dist = "auto", 8, "worksteal"


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test may touch the developer's saved runs or settings, or reach a real model."""
    scratch = tmp_path_factory.mktemp("xdg")
    monkeypatch.setenv("XDG_STATE_HOME", str(scratch / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(scratch / "config"))
    monkeypatch.setattr("runtime.settings.env_files", lambda: [scratch / "config/agent-smith/.env"])
    for name in (
        "GEMINI_API_KEY",
        "GOOGLE_API_KEY",
        *(name for name in os.environ if name.startswith("AGENT_")),
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """Shared between tests, so leave it as it is. To change one, use `copy_project`."""
    return copy_project(tmp_path_factory.mktemp("clone") / "project")


@pytest.fixture
def user(tmp_path, clone):
    return User(tmp_path, clone)


def pytest_sessionfinish(session):
    """With NO_SKIPS set, as .ci/run does, a test that lacks its extra or program fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("NO_SKIPS") and reporter:
        skipped = [r for r in reporter.stats.get("skipped", []) if "another platform" not in str(r.longrepr)]
        if skipped:
            reporter.write_line(f"\nNO_SKIPS is set, but {len(skipped)} tests were skipped.", red=True)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
