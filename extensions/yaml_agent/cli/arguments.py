"""The commands and their flags."""

import argparse
from collections.abc import Callable

from extensions.common.serving import add_server_options
from extensions.yaml_agent import COMMAND
from extensions.yaml_agent.cli import commands
from extensions.yaml_agent.cli.evaluation import DATASET
from runtime import VERSION
from runtime.cli.console import Console
from runtime.cli.options import Parser

Command = Callable[[argparse.Namespace, Console], int]


def score(text: str) -> float:
    if not 0 <= float(text) <= 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not a score from 0 to 100")
    return float(text)


def demo(_: argparse.Namespace, console: Console) -> int:
    from extensions.yaml_agent.cli.demo import run_demo  # it needs MCP, which is slow to import

    return run_demo(console)


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = Parser(prog=COMMAND, description="Run an agent that is declared in YAML.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"{COMMAND} {VERSION}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: Command, about: str) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(name, help=about, description=about, allow_abbrev=False)
        sub.set_defaults(command=function)
        return sub

    def with_model(sub: argparse.ArgumentParser) -> argparse.ArgumentParser:
        sub.add_argument("--model", metavar="NAME", help="overrides AGENT_MODEL and the file")
        sub.add_argument("--base-url", metavar="URL", help="overrides AGENT_BASE_URL and the file")
        return sub

    def agent_command(name: str, function: Command, about: str) -> argparse.ArgumentParser:
        sub = command(name, function, about)
        sub.add_argument("--agent-dir", metavar="DIR", required=True, help="the folder of an agent.yaml")
        return with_model(sub)

    command("demo", demo, "ask one agent on all four channels, with a scripted model")
    add = command("wizard", commands.wizard, "write an agent.yaml from a few questions").add_argument
    add("--root", metavar="DIR", default=".", help="it goes in DIR/agents/ID/ (the current folder)")
    add = command("generate", commands.generate, "write five files that describe an agent").add_argument
    add("--path", metavar="YAML", required=True, help="an agent.yaml")
    add = command("validate", commands.validate, "check every agent and dataset in a project").add_argument
    add("--root", metavar="DIR", default=".", help="where to look (the current folder)")
    add = command("validate-agent", commands.validate_agent, "check one agent.yaml").add_argument
    add("--path", metavar="YAML", required=True, help="an agent.yaml")
    command("schema", commands.schema, "print the JSON Schema of agent.yaml, for editors")

    add = command(
        "register-tool", commands.register_tool, "test a Python function, and make it a tool"
    ).add_argument
    add("--name", required=True, help="the function's name, which becomes the tool's")
    add("--path", metavar="FILE", required=True, help="the .py file that defines it")
    add("--test-path", metavar="FILE", required=True, help="its pytest file; the tests must pass")
    add("--description", metavar="TEXT", required=True, help="what the model is told about the tool")

    add = agent_command("run", commands.run, "ask an agent once").add_argument
    add("--input", metavar="TEXT", required=True, help="what to ask")
    add("--mode", choices=("raw", "pretty"), default="raw", help="JSON or plain text (%(default)s)")
    add("--conversation", metavar="NAME", default="default", help="which one to continue (%(default)s)")
    add("--reset", action="store_true", help="forget that conversation first")

    add = agent_command("eval", commands.evaluate, "run a dataset; exit 1 if a case fails").add_argument
    add("--dataset", metavar="YAML", help=f"default: the agent's {DATASET}")
    add("--min-score", metavar="N", type=score, help="fail a case whose model-judged average is lower")

    add_server_options(agent_command("serve", commands.serve, "answer POST /run over HTTP"), port=8080)

    sub = with_model(command("mcp", commands.mcp, "offer agents and their folders as MCP tools"))
    sub.add_argument("--agent-dir", metavar="DIR", action="append", default=[], help="repeat it for more")
    sub.add_argument("--transport", choices=("stdio", "http"), default="stdio", help="default: %(default)s")
    add_server_options(sub, port=8081)

    add = agent_command("telegram", commands.telegram, "answer as a Telegram bot").add_argument
    add("--token", help="safer in TELEGRAM_BOT_TOKEN, since others can see a command line")
    add("--allow-chat", metavar="ID", type=int, action="append", default=[], help="adds to access.chats")
    return parser.parse_args(argv)
