"""The commands: serve, worker, run, dream and demo."""

import argparse
import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Event

from extensions.browser_agent.cli import one_task
from extensions.browser_agent.learning import revisions
from extensions.browser_agent.learning.dream import dream
from extensions.browser_agent.learning.schedule import start_dreaming
from extensions.browser_agent.options import Options, browser_setup, check_tenant, tenants_by_key
from extensions.browser_agent.runner import JobRunner, Libraries
from extensions.browser_agent.service.dispatch import MAX_TASKS, Dispatcher, InProcess
from extensions.common.commands import add_model_options, versioned_parser
from extensions.common.serving import add_server_options, listen, serve, url_of
from extensions.common.workers import Workers
from runtime.cli.console import Console
from runtime.cli.options import Parser, count
from runtime.outcome import AgentError, UsageError
from runtime.settings import Settings

PORT = 5210

log = logging.getLogger(__name__)


def make_parser() -> Parser:
    parser = versioned_parser("A browser worker that other agents call over A2A.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if name != "demo":
            add_model_options(sub)
        if name in ("serve", "worker"):
            sub.add_argument("--max-tasks", metavar="N", type=count, default=MAX_TASKS, help="(%(default)s)")
        return sub

    command("demo", "log in, learn a form and submit a batch on a local site; needs no key")
    one_task.add_options(command("run", "do one task"))
    add_server_options(command("serve", "take tasks over A2A"), PORT)
    command("worker", "take tasks from RabbitMQ")
    dream_parser = command("dream", "let a model tidy the skills and memories")
    dream_parser.add_argument("--tenant", type=check_tenant, help="only this one")
    add = dream_parser.add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="list what the passes have changed")
    add("--undo", metavar="ID", nargs="?", const="", help="undo a pass or a whole dream (the latest pass)")
    return parser


def run_command(argv: list[str], console: Console) -> int:
    args = make_parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("extensions.browser_agent").setLevel(logging.INFO)
    settings = Settings.load()
    console.secrets = settings.secrets
    options = Options.load(settings)
    if args.command == "run":
        return one_task.run(args, settings, options, console)
    if args.command == "demo":
        from extensions.browser_agent.cli.demo import demo

        demo(options, console)
    elif args.command == "dream":
        _dream(args, settings, options, console)
    elif args.command == "serve":
        _serve(args, settings, options)
    else:
        _work(args, settings, options)
    return 0


@contextmanager
def _in_process(args: argparse.Namespace, settings: Settings, options: Options) -> Iterator[InProcess]:
    """Sets up all that tasks need, so that a wrong setting is reported now and not at the first task."""
    setup = browser_setup(settings, args)
    options.credentials.read_all()
    with options.browser() as chromium, ExitStack() as held:
        runner = JobRunner(options, chromium, setup)
        if options.dream_cron:
            held.callback(start_dreaming(options.dream_cron, runner.libraries.all, setup).set)
        chromium.start()
        if options.embeddings is None:
            log.warning("Searching by words alone: BROWSER_AGENT_EMBEDDINGS_URL and _MODEL are not both set.")
        yield InProcess(runner, Workers(args.max_tasks))


def _serve(args: argparse.Namespace, settings: Settings, options: Options) -> None:
    # Imported here, since the other commands need not wait for the A2A and AMQP libraries to load.
    from extensions.browser_agent.service.gateway import Gateway
    from extensions.browser_agent.service.server import agent_card, make_app

    tenants = tenants_by_key(settings)
    with listen(args.host, args.port) as listener, ExitStack() as held:
        dispatcher: Dispatcher
        if options.amqp_url:
            asyncio.run(Gateway(options.amqp_url, options.name).check())
            dispatcher, workers = Gateway(options.amqp_url, options.name), Workers()
        else:
            dispatcher = held.enter_context(_in_process(args, settings, options))
            workers = dispatcher.workers
        url = url_of(listener)
        if args.host in ("0.0.0.0", "::"):  # which is no address to call
            url = f"http://{socket.gethostname()}:{listener.getsockname()[1]}"
        card = agent_card(options.name, options.public_url or f"{url}/")
        serve(make_app(dispatcher, tenants, card, args.host), listener, workers)


def _work(args: argparse.Namespace, settings: Settings, options: Options) -> None:
    from extensions.browser_agent.service.worker import Worker

    if not options.amqp_url:
        raise UsageError("A worker needs BROWSER_AGENT_AMQP_URL. Without a broker, serve does all the work.")
    with _in_process(args, settings, options) as local:
        asyncio.run(Worker(options.amqp_url, options.name, local).work())


def _dream(args: argparse.Namespace, settings: Settings, options: Options, console: Console) -> None:
    libraries = Libraries(options).all()
    tenants = [library.folder.name for library in libraries]
    libraries = [library for library in libraries if args.tenant in (None, library.folder.name)]
    if not libraries:
        known = f"The tenants are: {', '.join(tenants)}." if tenants else "Run a task first."
        raise AgentError(f"There is nothing to dream about in {options.data}. {known}")
    if args.undo is not None and len(libraries) > 1:
        raise UsageError(f"Say whose pass with --tenant: {', '.join(tenants)}.")
    for library in libraries:
        if args.list:
            lines = iter([str(revision) for revision in revisions.revisions(library)] or ["no changes yet"])
        elif args.undo is not None:
            lines = revisions.undo(library, args.undo)
        else:
            lines = dream(library, browser_setup(settings, args), Event())
        for line in lines:
            console.out(f"{library.folder.name}: {line}")
