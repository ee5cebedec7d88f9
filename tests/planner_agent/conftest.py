import pytest


@pytest.fixture(autouse=True)
def no_provider_settings(monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC", "TAVILY"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
        monkeypatch.delenv(f"{provider}_BASE_URL", raising=False)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def cli(folder, monkeypatch, capsys):
    from planner_agent.support import command_line

    return command_line(folder, monkeypatch, capsys)


@pytest.fixture
def tool(folder):
    from planner_agent.support import toolbox

    with toolbox(folder) as make:
        yield make
