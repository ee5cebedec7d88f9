"""`cli` runs main() in this process, through the real SDK and HTTP, without paying for a start-up."""

import pytest

import main
from extensions.common.scripted_server import ScriptedServer
from runtime.models import base
from runtime.models.script import say

from helpers import KEY, Ran


@pytest.fixture
def work(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir(exist_ok=True)
    return folder.resolve()


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(base.TransientError, "first_wait", 0.01)
    monkeypatch.setattr(base.RateLimitError, "first_wait", 0.01)
    monkeypatch.setattr("runtime.client.LONGEST_OWN_WAIT", 0.04)


@pytest.fixture
def cli(work, monkeypatch, capsys):
    def run(*words, script=(), key=KEY, folder=work):
        with ScriptedServer(script) as server:
            monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
            monkeypatch.setenv("GEMINI_API_KEY", key)
            place = ["--working-dir", str(folder)] if folder else []
            capsys.readouterr()
            code = main.main([*place, *(str(word).replace("{url}", server.url) for word in words)])
        out, err = capsys.readouterr()
        assert not server.refusals, (server.refusals, err)
        assert KEY not in out + err
        return Ran(code, out, err, server)

    return run


@pytest.fixture
def results(cli):
    """What the model is told for these steps, one a turn."""

    def run(*steps, flags=()):
        ran = cli("go", *flags, script=[*steps, say("Done.")])
        assert ran.code == 0, ran.err
        return ran.results

    return run
