"""One function for each command. Each returns the exit code."""

import json
import shlex
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from threading import Event, Thread

from extensions.common import serving
from extensions.common.workers import Workers
from extensions.yaml_agent.agent.access import home_folder
from extensions.yaml_agent.agent.loading import FILE_NAME, Definition, agent_file, load, read_definition
from extensions.yaml_agent.agent.service import SERVER_KEY, Caller, Service, secrets_in
from extensions.yaml_agent.channels import http
from extensions.yaml_agent.channels.telegram import Bot, require_chats
from extensions.yaml_agent.cli import artifacts
from extensions.yaml_agent.cli.evaluation import DATASET, Evaluation, read_cases
from extensions.yaml_agent.cli.wizard import Wizard
from extensions.yaml_agent.spec.agent_file import schema_text
from extensions.yaml_agent.spec.documents import FileMistakes
from extensions.yaml_agent.storage.memory import OWNER
from extensions.yaml_agent.storage.registry import Registry
from extensions.yaml_agent.tools import custom_tools
from extensions.yaml_agent.tools.telegram_api import TOKEN, BotApi
from functions.errors import ToolError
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


def _warn(messages: Iterable[str], console: Console) -> None:
    for message in dict.fromkeys(messages):  # two agents may share a worker, and its messages
        console.err(f"Warning: {message}", "yellow")


def _start(folder: str, settings: Settings, console: Console, *, undoable: bool = False) -> Service:
    service = Service(folder, settings, runs_folder() if undoable else None, undoable=undoable)
    _warn((notice for agent in service.agent.with_workers() for notice in agent.notices), console)
    return service


def _read_one(path: Path, settings: Settings, console: Console) -> Definition:
    """A file can be correct before its folders and workers exist, so here a missing one is a warning."""
    definition = read_definition(path, settings)
    _warn([*definition.missing, *definition.notices], console)
    return definition


def wizard(options: Namespace, console: Console) -> int:
    settings = _settings(options, console)
    path = Wizard(Path(options.root) / "agents", settings, console).create()
    console.out(f"Wrote {path}")
    _read_one(path, settings, console)
    ask = ["run", "--agent-dir", str(path.parent), "--mode", "pretty", "--input", "Hello"]
    console.out(f"Try it with:\n{shlex.join([*own_command(), *ask])}")
    return 0


def generate(options: Namespace, console: Console) -> int:
    settings = _settings(options, console)
    agent = _read_one(agent_file(options.path), settings, console)
    for line in artifacts.generate(agent, Registry(home_folder(settings))):
        console.out(line)
    return 0


def validate_agent(options: Namespace, console: Console) -> int:
    path = agent_file(options.path)
    _read_one(path, _settings(options, console), console)
    console.out(f"{path} is valid.", "green")
    return 0


def validate(options: Namespace, console: Console) -> int:
    settings = _settings(options, console)
    registry = Registry(home_folder(settings))
    readers: dict[str, Callable[[Path], Iterable[str]]] = {  # each returns the file's notices
        FILE_NAME: lambda path: load(path, settings).notices,
        DATASET: lambda path: read_cases(path, registry)[1],
    }
    paths = [path for path in project_files(Path(options.root)) if path.name in readers]
    if not paths:
        raise AgentError(f'There is no {FILE_NAME} under "{options.root}". Check --root, or run the wizard.')
    valid = 0
    for path in paths:
        try:
            _warn(readers[path.name](path), console)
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


def register_tool(options: Namespace, console: Console) -> int:
    registry = Registry(home_folder(_settings(options, console)))
    source, tests = Path(options.path), Path(options.test_path)
    try:
        custom_tools.register(registry, options.name, options.description, source, tests, Event())
    except ToolError as error:
        raise AgentError(str(error)) from None
    console.out(
        f"The tests passed, and {options.name} is registered. An agent can list it under tools.", "green"
    )
    return 0


def run(options: Namespace, console: Console) -> int:
    if not options.input.strip():
        raise UsageError("--input is empty. Say what the agent should do.")
    service = _start(options.agent_dir, _settings(options, console), console, undoable=True)
    conversation = f"cli:{encodable(options.conversation)}"
    if options.reset:
        service.forget(conversation)
    return print_answer(service, options.input, conversation, options.mode, console)


def print_answer(service: Service, text: str, conversation: str, mode: str, console: Console) -> int:
    def show(event: events.Event) -> None:
        is_always_shown = isinstance(event, events.Notice | events.Asking)
        if is_always_shown or (mode == "pretty" and isinstance(event, events.Calling)):
            console.show(event)
        else:
            console.spinner.stop()

    answer = service.ask(text, Caller(conversation, OWNER, is_owner=True), show=show)
    if mode == "raw":
        console.json_line(json.dumps(answer.as_json() | answer.agentforge_fields, indent=2))
    elif answer.answered:
        console.out(answer.output)
    for notice in answer.metadata["notices"]:
        console.err(notice, "yellow")
    if not answer.answered:
        console.err(answer.metadata["problem"], "red")
    return 0 if answer.answered else 1


def evaluate(options: Namespace, console: Console) -> int:
    service = _start(options.agent_dir, _settings(options, console), console)
    cases, notices = read_cases(
        Path(options.dataset or service.agent.folder / DATASET), service.shared.registry
    )
    _warn(notices, console)
    return 0 if Evaluation(service, console, options.min_score).run(cases) else 1


def serve(options: Namespace, console: Console) -> int:
    settings, workers = _settings(options, console), Workers()
    app = http.make_app(_start(options.agent_dir, settings, console), workers)
    gate = http.AgentGate(app, options.host, _server_keys(options, settings))
    serving.serve(gate, serving.listen(options.host, options.port), workers)
    return 0


def mcp(options: Namespace, console: Console) -> int:
    from extensions.yaml_agent.channels import mcp_server  # importing MCP takes half a second

    settings, workers = _settings(options, console), Workers()
    services = [_start(folder, settings, console) for folder in options.agent_dir]
    server = mcp_server.make_server(services, workers)
    if options.transport == "http":
        gate = serving.Gate(mcp_server.make_app(server), options.host, _server_keys(options, settings))
        serving.serve(gate, serving.listen(options.host, options.port), workers)
    else:
        # SIGTERM cannot interrupt a read of stdin, so the server runs in a daemon thread.
        thread = Thread(target=server.run, args=("stdio",), daemon=True)
        with suppress(KeyboardInterrupt):
            thread.start()
            thread.join()
        workers.close(wait_seconds=1)
    return 0


def _server_keys(options: Namespace, settings: Settings) -> list[str]:
    keys = [key] if (key := settings.key(SERVER_KEY)) else []
    serving.require_key_beyond_loopback(options.host, keys, SERVER_KEY)
    return keys


def telegram(options: Namespace, console: Console) -> int:
    settings = _settings(options, console)
    service = _start(options.agent_dir, settings, console)
    chats = [*service.agent.spec.access.chats, *options.allow_chat]
    require_chats(chats)
    with closing(BotApi(settings)) as api, suppress(KeyboardInterrupt):  # Ctrl-C is how a bot is stopped
        Bot(service, api, chats, console.err).run()
    return 0
