"""The command line: run, explore and demo."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from extensions.planner_agent.demo import demo_model
from extensions.planner_agent.explore import command as explore
from extensions.planner_agent.servers import configs
from extensions.planner_agent.session import BUDGET, MAX_TURNS, TaskOptions, work_on_task
from extensions.planner_agent.setups import COMMAND, setup_from_options
from extensions.planner_agent.state import latest, save
from extensions.planner_agent.tools.catalog import choose_tools
from extensions.planner_agent.tools.workflow import BLIND_TOOLS
from runtime import VERSION
from runtime.cli.actions import perform_action
from runtime.cli.console import Console
from runtime.cli.options import Parser, add_options, count, read_options
from runtime.outcome import UsageError
from runtime.runs.run import Run

OPTIONS = "planner.options"
# --resume keeps these options. It never keeps one that gives the agent more access, such as --mcp-config.
KEPT_ON_RESUME = ("no_plan", "no_verify", "tools", "tagged_calls", "vision_model", "context_budget")
COMMANDS = """\
run PROMPT      plan, act, verify and replan; also --resume, --diff, --undo and the like
explore FOLDER  write a Markdown report on a folder
demo            watch a scripted model fail verification, replan and pass; needs no key"""


def perform(argv: list[str], console: Console) -> int:
    parser = Parser(
        prog=COMMAND,
        description="An agent that plans, verifies, and uses any MCP tool.",
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"{COMMAND} {VERSION}")
    parser.add_argument("command", choices=["run", "explore", "demo"], help=COMMANDS)
    command = parser.parse_args(argv[:1]).command
    if command == "explore":
        return explore.perform(argv[1:], console)
    return run_task([*argv[1:], "--demo"] if command == "demo" else argv[1:], console)


def run_parser() -> Parser:
    parser = Parser(prog=f"{COMMAND} run", description="Plan, act, verify and replan.", allow_abbrev=False)
    add_options(parser, MAX_TURNS)
    add = parser.add_argument_group("planning and tools").add_argument
    add("--no-plan", action="store_true", help="act without a plan, and stop after the first verdict")
    add("--no-verify", action="store_true", help="take the model's answer as it is")
    add("--tools", metavar="ID,ID", help="offer only these of the built-in tools")
    add("--mcp-config", metavar="FILE", help="an mcpServers file; its servers run outside the sandbox")
    add("--code-mode", action="store_true", help="offer the servers' tools as Python modules")
    add("--allow-host", metavar="NAME", action="append", default=[], help="a private host for web_fetch")
    add("--vision-model", metavar="NAME", help="the model for analyze_image (the main one)")
    add("--tagged-calls", action="store_true", help="for a model that has no function calling")
    add("--context-budget", metavar="CHARS", type=count, help=f"shorten old results past this ({BUDGET})")
    return parser


def run_task(argv: list[str], console: Console) -> int:
    given = run_parser().parse_intermixed_args(argv)
    options = read_options(given, console)
    if options.action:
        return perform_action(options, console)
    if given.code_mode and not given.mcp_config:
        raise UsageError("--code-mode needs servers. Name their file with --mcp-config.")
    if given.allow_host and not options.allow_network:
        raise UsageError("--allow-host is for web_fetch, which is off. Add --allow-network.")
    if options.demo and (given.mcp_config or any(getattr(given, name) for name in KEPT_ON_RESUME)):
        raise UsageError(
            "The demo follows a script, so its phases and tools cannot be chosen. Use run PROMPT."
        )
    # We read these first, so that a mistake in them is reported even when the key is missing.
    servers = configs.read_file(given.mcp_config) if given.mcp_config is not None else []
    choose_tools(_tool_ids(given.tools), Path(), options.allow_network)

    with setup_from_options(options, console) as setup:
        assert setup.folder
        earlier = latest(setup.resumed.events, OPTIONS) if setup.resumed else {}
        kept = {name: getattr(given, name) or earlier.get(name) for name in KEPT_ON_RESUME}
        task_options = TaskOptions(
            choose_tools(_tool_ids(kept["tools"]), setup.folder, options.allow_network),
            planning=not kept["no_plan"],
            verifying=not kept["no_verify"],
            max_turns=options.max_iterations,
            servers=servers,
            code_mode=given.code_mode,
            tagged_calls=bool(kept["tagged_calls"]),
            context_budget=kept["context_budget"] or BUDGET,
            vision_model=kept["vision_model"],
            allowed_hosts=given.allow_host,
            ask=console.ask if console.can_ask else None,
        )
        console.secrets = setup.secrets + task_options.secrets
        resume_flags = (*setup.resume_flags, *_flags_to_repeat(given))
        setup = replace(setup, secrets=console.secrets, resume_flags=resume_flags, blind_tools=BLIND_TOOLS)
        with Run(replace(setup, model=demo_model()) if options.demo else setup, console.show) as run:
            save(run, OPTIONS, {**kept, "had_servers": bool(servers)})
            if earlier.get("had_servers") and not servers:
                run.notify("This run had MCP servers. It goes on without them, unless you pass --mcp-config.")
            if servers and Path(given.mcp_config).expanduser().resolve().is_relative_to(run.folder):
                run.notify(
                    "The model can read and change the MCP file. Keep it outside the working directory."
                )
            run.finish(work_on_task(run, task_options))
    return console.exit_code


def _tool_ids(listed: str | None) -> list[str] | None:
    return None if listed is None else list(dict.fromkeys(listed.replace(",", " ").split()))


def _flags_to_repeat(given: argparse.Namespace) -> list[str]:
    flags = (
        ["--mcp-config", os.path.abspath(os.path.expanduser(given.mcp_config))] if given.mcp_config else []
    )
    flags += ["--code-mode"] * given.code_mode
    return flags + [word for host in given.allow_host for word in ("--allow-host", host)]
