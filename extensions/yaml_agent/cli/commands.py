"""One function for each command. Each returns the exit code."""

import json
import shlex
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread

from starlette.types import ASGIApp

from extensions.common import serving
from extensions.common.workers import Workers
from extensions.yaml_agent.agent.loading import (
    FILE_NAME,
    Definition,
    agent_file,
    home_folder,
    load,
    read_definition,
)
from extensions.yaml_agent.agent.service import SERVER_KEY, Service, secrets_in
from extensions.yaml_agent.channels import http
from extensions.yaml_agent.channels.telegram import Bot, require_chats
from extensions.yaml_agent.cli import artifacts
from extensions.yaml_agent.cli.evaluation import DATASET, Evaluation, read_cases
from extensions.yaml_agent.cli.wizard import Wizard
from extensions.yaml_agent.spec.agent_file import schema_text
from extensions.yaml_agent.spec.documents import FileMistakes
from extensions.yaml_agent.storage.registry import Registry
from extensions.yaml_agent.tools.telegram_api import TOKEN, BotApi
from functions.paths import project_files
from functions.text import encodable
from runtime import events
from runtime.cli.console import Console
from runtime.cli.options import own_command
from runtime.outcome import AgentError, UsageError
from runtime.runs.store import runs_folder
from runtime.settings import Settings

FLAGS = {"model": "AGENT_MODEL", "base_url": "AGENT_BASE_URL", "token": TOKEN}


def _settings(options: Namespace, console: Console) -> Settings:
    flags = {name: value for flag, name in FLAGS.items() if (value := getattr(options, flag, None))}
    settings = Settings({"the command line": flags, **Settings.load().sources})
    console.secrets = secrets_in(settings)
    return settings


def wizard(options: Namespace, console: Console) -> int:
    home = home_folder(_settings(options, console))
    path = Wizard(Path(options.root) / "agents", Registry(home).tools(), console).create()
    console.out(f"Wrote {path}")
    _read_one(path, home, console)
    ask = ["run", "--agent-dir", str(path.parent), "--mode", "pretty", "--input", "Hello"]
    console.out(f"Try it with:\n{shlex.join([*own_command(), *ask])}")
    return 0


def generate(options: Namespace, console: Console) -> int:
    home = home_folder(_settings(options, console))
    for line in artifacts.generate(_read_one(agent_file(options.path), home, console), Registry(home)):
        console.out(line)
    return 0


def validate_agent(options: Namespace, console: Console) -> int:
    path = agent_file(options.path)
    _read_one(path, home_folder(_settings(options, console)), console)
    console.out(f"{path} is valid.", "green")
    return 0


def _read_one(path: Path, home: Path, console: Console) -> Definition:
    """A file can be right before its folders and workers exist, so their absence is only a warning here."""
    definition = read_definition(path, home)
    for mistake in definition.absent:
        console.err(f"Warning: {mistake}", "yellow")
    return definition


def validate(options: Namespace, console: Console) -> int:
    home = home_folder(_settings(options, console))
    registry = Registry(home)
    readers: dict[str, Callable[[Path], object]] = {
        FILE_NAME: lambda path: load(path, home),
        DATASET: lambda path: read_cases(path, registry),
    }
    paths = [path for path in project_files(Path(options.root)) if path.name in readers]
    if not paths:
        raise AgentError(f'There is no {FILE_NAME} under "{options.root}". Check --root, or run the wizard.')
    valid = 0
    for path in paths:
        try:
            readers[path.name](path)
        except FileMistakes as error:
            console.err(str(error), "red")
        else:
            console.out(f"{path} is valid.")
            valid += 1
    console.out(f"{valid} of {len(paths)} files are valid.", "bold")
    return 0 if valid == len(paths) else 1


def schema(_: Namespace, console: Console) -> int:
    console.out(schema_text().rstrip())
    return 0


def run(options: Namespace, console: Console) -> int:
    if not options.input.strip():
        raise UsageError("--input is empty. Say what the agent should do.")
    service = Service(options.agent_dir, _settings(options, console), runs_folder(), undoable=True)
    conversation = f"cli:{encodable(options.conversation)}"
    if options.reset:
        service.forget(conversation)
    return print_answer(service, options.input, conversation, options.mode, console)


def print_answer(service: Service, text: str, conversation: str, mode: str, console: Console) -> int:
    def show(event: events.Event) -> None:
        is_news = isinstance(event, events.Notice | events.Asking)
        if is_news or (mode == "pretty" and isinstance(event, events.Calling)):
            console.show(event)
        else:
            console.spinner.stop()

    answer = service.ask(text, conversation, show=show)
    if mode == "raw":
        console.json_line(json.dumps(answer.as_json(), indent=2))
    elif answer.answered:
        console.out(answer.output)
    for notice in answer.metadata["notices"]:
        console.err(notice, "yellow")
    if not answer.answered:
        console.err(answer.metadata["problem"], "red")
    return 0 if answer.answered else 1


def evaluate(options: Namespace, console: Console) -> int:
    service = Service(options.agent_dir, _settings(options, console))
    cases = read_cases(Path(options.dataset or service.agent.folder / DATASET), service.shared.registry)
    return 0 if Evaluation(service, console, options.min_score).run(cases) else 1


def serve(options: Namespace, console: Console) -> int:
    settings, workers = _settings(options, console), Workers()
    _serve(http.make_app(Service(options.agent_dir, settings), workers), workers, options, settings)
    return 0


def mcp(options: Namespace, console: Console) -> int:
    from extensions.yaml_agent.channels import mcp_server  # half a second that other commands are spared

    settings, workers = _settings(options, console), Workers()
    server = mcp_server.make_server([Service(folder, settings) for folder in options.agent_dir], workers)
    if options.transport == "http":
        _serve(mcp_server.make_app(server), workers, options, settings)
    else:
        # In a daemon, since a read of stdin cannot be interrupted and would outlast SIGTERM.
        thread = Thread(target=server.run, args=("stdio",), daemon=True)
        with suppress(KeyboardInterrupt):
            thread.start()
            thread.join()
        workers.close(wait_seconds=1)
    return 0


def _serve(app: ASGIApp, workers: Workers, options: Namespace, settings: Settings) -> None:
    keys = [key] if (key := settings.key(SERVER_KEY)) else []
    serving.require_key_beyond_loopback(options.host, keys, SERVER_KEY)
    serving.serve(serving.Gate(app, options.host, keys), serving.listen(options.host, options.port), workers)


def telegram(options: Namespace, console: Console) -> int:
    settings = _settings(options, console)
    service = Service(options.agent_dir, settings)
    chats = [*service.agent.spec.access.chats, *options.allow_chat]
    require_chats(chats)
    with BotApi(settings) as api, suppress(KeyboardInterrupt):  # that is how a bot ends well
        Bot(service, api, chats, console.err).run()
    return 0
