import shutil
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))  # for browser_helpers, which skips without the extra


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "chromium" in item.fixturenames and Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def chromium():
    """One for all the tests, as a server has."""
    from extensions.browser_agent.browser.chromium import PROGRAMS, Chromium

    if not any(map(shutil.which, PROGRAMS)):
        pytest.skip("Chromium is not installed")
    with Chromium(sandbox=False) as browser:
        yield browser


@pytest.fixture
def site():
    from browser_helpers import Site

    with Site() as server:
        yield server


@pytest.fixture
def other_site():
    from browser_helpers import Site

    with Site() as server:
        yield server


@pytest.fixture
def agent(chromium, site, tmp_path):
    from browser_helpers import BrowserAgent

    return BrowserAgent(chromium, site, tmp_path)
