"""api_helpers is imported inside the fixtures: without the extra it skips, which a conftest may not do."""

from contextlib import ExitStack

import pytest


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def new_site(stack):
    from api_agent.api_helpers import Site

    return lambda: stack.enter_context(Site())


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def serve(stack, tmp_path):
    """Starts our server. The servers of one test share their recipes, as they would after a restart."""
    from api_agent.api_helpers import served

    return lambda *script, **options: stack.enter_context(served(tmp_path, script, **options))
