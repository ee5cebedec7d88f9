"""Makes the core's Setup, which holds the folder and the model, for the command line and for Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from extensions.planner_agent.providers import connect, provider_keys, provider_of
from runtime.cli.console import Console
from runtime.cli.options import Options
from runtime.cli.prepare import choose_folder_and_model, named_folder
from runtime.models.base import Model
from runtime.models.connect import choose
from runtime.outcome import AgentError, StopError
from runtime.places import working_folder
from runtime.runs import store
from runtime.runs.setup import Setup
from runtime.settings import Settings

COMMAND = "agent-smith-planner"


@contextmanager
def setup_from_options(options: Options, console: Console) -> Iterator[Setup]:
    """This is the core's `choose_folder_and_model`, but it also knows the names in providers.py."""
    settings = Settings.load()
    name, base_url = settings.get("AGENT_MODEL"), settings.get("AGENT_BASE_URL")
    if options.resume:
        start = store.find_run(store.runs_folder(), options.run, named_folder(options)).start
        name, base_url = start.model, start.base_url or ""
    name = options.model or name
    has_server = base_url if options.base_url is None else options.base_url
    provider = None if has_server or options.demo else provider_of(name)
    if provider:  # given an address, the core does not ask for a Gemini key
        options = replace(options, model=name, base_url=provider.url(settings))
    with choose_folder_and_model(options, console, COMMAND, ["run"]) as setup:
        setup = replace(setup, secrets=setup.secrets + provider_keys(settings))
        yield replace(setup, model=connect(settings, name), base_url=None) if provider else setup


@dataclass(frozen=True)
class NoModel:
    """It stands in for a model that has no key, so that tools and prompts can still be tried."""

    name: str
    error: AgentError

    def generate_content(self, **_: object) -> NoReturn:
        raise StopError.of(self.error.outcome)


def make_setup(
    cwd: str | Path,
    model_name: str | None = None,
    base_url: str | None = None,
    model: Model | None = None,
    settings: Settings | None = None,
) -> Setup:
    settings = settings or Settings.load()
    if model is None:
        model_name, base_url = choose(settings, model_name, base_url)
        try:
            model = connect(settings, model_name, base_url)
        except AgentError as error:
            model = NoModel(model_name, error)
    name, folder = model_name or type(model).__name__, working_folder(cwd)
    secrets = settings.secrets + provider_keys(settings)
    return Setup(model, name, folder, base_url=base_url, command=COMMAND, secrets=secrets)
