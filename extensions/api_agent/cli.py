"""The command line. `ask` takes as flags what a client of `serve` sends as headers."""

import argparse
import json
import threading
from contextlib import closing

from extensions.api_agent.network.target import read_target
from extensions.api_agent.options import PREFIX, Options
from extensions.api_agent.service import Service
from extensions.api_agent.sql.views import show_report
from extensions.common.commands import add_model_options, model_setup, versioned_parser
from extensions.common.serving import add_server_options, is_local, listen, require_key_beyond_loopback, serve
from extensions.common.workers import Workers
from functions.errors import ToolError
from runtime.cli.console import Console
from runtime.cli.options import Parser
from runtime.outcome import AgentError, UsageError
from runtime.runs.setup import Setup
from runtime.settings import Settings
from sandbox.own_files import state_folder

FLAGS = {
    "X-Target-URL": "--url",
    "X-API-Type": "--type",
    "X-Target-Headers": "--header",
    "X-Allow-Unsafe-Paths": "--allow-unsafe",
    "X-Poll-Paths": "--poll",
    "X-Base-URL": "--api-base-url",
}


def make_parser() -> Parser:
    parser = versioned_parser("Ask any REST or GraphQL API a question.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="a question and its recipe, with a scripted model; needs no key")
    server = commands.add_parser("serve", help="the MCP server, at /mcp", allow_abbrev=False)
    add_server_options(server, port=3000)

    ask = commands.add_parser("ask", help="ask one question", allow_abbrev=False)
    add = ask.add_argument
    add("question", nargs="+", help="in plain words")
    add("--url", required=True, help="the OpenAPI document, or the GraphQL endpoint")
    add("--type", type=str.lower, choices=["rest", "graphql"], default="rest", help="(%(default)s)")
    add("--header", metavar='"NAME: VALUE"', action="append", default=[], help="for the API; may be repeated")
    add("--allow-unsafe", metavar="GLOB", action="append", default=[], help="paths that may be written to")
    add("--poll", metavar="GLOB", action="append", default=[], help="paths that may be polled")
    add("--api-base-url", metavar="URL", default="", help="if the document names the wrong server")
    add("--verbose", action="store_true", help="show token counts, arguments and results")
    add("--json", action="store_true", help="print one JSON event per line")
    add_model_options(server, ask)
    return parser


def run_command(argv: list[str], console: Console) -> None:
    parsed = make_parser().parse_args(argv)
    if parsed.command == "demo":
        from extensions.api_agent.demo.script import run_demo

        return run_demo(console)
    settings = Settings.load()
    options = Options.read(settings)
    console.secrets = (*settings.secrets, options.key)
    with closing(Service(options, state_folder() / "api-recipes", console.err)) as service:
        return (_ask if parsed.command == "ask" else _serve)(parsed, settings, service, console)


def _serve(parsed: argparse.Namespace, settings: Settings, service: Service, console: Console) -> None:
    options = service.options
    require_key_beyond_loopback(parsed.host, [options.key], f"{PREFIX}KEY")
    if not is_local(parsed.host) and not options.allowed_targets:
        raise UsageError(
            f"Serving on {parsed.host} would let callers reach every host that this machine can. "
            f"List the APIs that they may name in {PREFIX}ALLOWED_TARGETS, or leave out --host."
        )
    setup: Setup | AgentError
    try:
        setup = model_setup(settings, parsed, "api")
    except UsageError:
        raise
    except AgentError as error:
        console.err(f"{error}\nUntil there is a model, only direct calls and recipes will work.", "yellow")
        setup = AgentError("Its operator must set GEMINI_API_KEY, or name another model's server.")
    from extensions.api_agent.server import ApiServer  # MCP is slow to import, and `ask` does not need it

    workers = Workers(options.max_workers)
    serve(ApiServer(service, workers, setup).gate(parsed.host), listen(parsed.host, parsed.port), workers)


def _ask(parsed: argparse.Namespace, settings: Settings, service: Service, console: Console) -> None:
    console.verbose = parsed.verbose
    headers = {
        "X-Target-URL": parsed.url,
        "X-API-Type": parsed.type,
        "X-Target-Headers": _target_headers(parsed.header),
        "X-Allow-Unsafe-Paths": json.dumps(parsed.allow_unsafe),
        "X-Poll-Paths": json.dumps(parsed.poll),
        "X-Base-URL": parsed.api_base_url,
    }
    try:
        target = read_target(headers, service.options)
    except ToolError as error:
        raise UsageError(_with_flags(error)) from None
    setup = model_setup(settings, parsed, "cli")
    try:
        answer = service.query(target, " ".join(parsed.question), setup, threading.Event(), console.show)
    except ToolError as error:
        raise AgentError(_with_flags(error)) from None
    if not console.json:
        show_report(answer, console)


def _target_headers(lines: list[str]) -> str:
    if not all(":" in line for line in lines):
        raise UsageError('Each --header must have the form "Name: value".')
    pairs = (line.partition(":") for line in lines)
    return json.dumps({name.strip(): value for name, _, value in pairs})


def _with_flags(error: ToolError) -> str:
    message = str(error)
    for header, flag in FLAGS.items():
        message = message.replace(header, flag)
    return message
