"""Puts a run together: it starts the servers, binds the tools, and hands them to the phases."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from extensions.common.guards import MaskGuard
from extensions.planner_agent.phases import Phases
from extensions.planner_agent.servers.changing_tools import McpAgent, McpTool
from extensions.planner_agent.servers.configs import ServerConfig
from extensions.planner_agent.tagged import with_tagged_calls
from extensions.planner_agent.tools.base import AnyTool, ToolContext, ToolDefinition
from extensions.planner_agent.tools.command import command_rules
from extensions.planner_agent.tools.vision import save_image
from runtime.agent import Agent, Turns
from runtime.outcome import Outcome, UsageError
from runtime.project import list_files
from runtime.runs.run import Run
from sandbox import Sandbox

if TYPE_CHECKING:
    from extensions.planner_agent.servers.code_mode import CodeMode

BUDGET = 200_000  # characters of history, or about 50,000 tokens
MAX_TURNS = 50
LOOKS_AT_FILES = ("list_files", "read_file", "execute_command")
SCHEMA_ADVICE = 'If the schema of an MCP tool is the cause, name that tool in its server\'s "excludeTools".'


@dataclass(frozen=True)
class TaskOptions:
    """What the user chose, in addition to the core's Setup."""

    tools: Sequence[AnyTool]
    planning: bool = True
    verifying: bool = True
    max_turns: int = MAX_TURNS
    templates: Mapping[str, str] = field(default_factory=dict)
    tool_advice: Sequence[tuple[str, str]] = ()  # (the prompt's name, what to add to it)
    servers: Sequence[ServerConfig] = ()
    code_mode: bool = False  # the servers' tools come as modules, and not as functions to call
    tagged_calls: bool = False
    context_budget: int = BUDGET
    vision_model: str | None = None
    allowed_hosts: Sequence[str] = ()
    ask: Callable[[str, str], str] | None = None

    def __post_init__(self) -> None:
        if self.code_mode and not self.has_tool("execute_command"):
            raise UsageError("Code mode runs scripts, so it needs execute_command among the tools.")

    def has_tool(self, name: str) -> bool:
        return any(isinstance(tool, ToolDefinition) and tool.name == name for tool in self.tools)

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(secret for server in self.servers for secret in server.secrets)


@dataclass(frozen=True)
class Toolset:
    """The tools of a run, after its servers have said what they offer."""

    options: TaskOptions
    tools: Sequence[AnyTool]
    code_mode: "CodeMode | None" = None
    notices: Sequence[str] = ()

    def instructions(self, sandbox: Sandbox, timeout: float) -> dict[str, str]:
        """The value of {tool_instructions} in each of the four prompts."""
        shared = [command_rules(sandbox, timeout)] if self.options.has_tool("execute_command") else []
        shared += [self.code_mode.instructions] if self.code_mode else []
        # Without the list, a plan names files that do not exist.
        if any(map(self.options.has_tool, LOOKS_AT_FILES)) and (files := list_files(sandbox.folder)):
            shared.append(f"# The project folder, as this run found it\n{files}")
        advice = [tool.advice for tool in self.tools if isinstance(tool, ToolDefinition) and tool.advice]
        summaries = [f"- {tool.name}: {_first_line(tool.declaration.description)}" for tool in self.tools]
        for_planning = ["# The agent's tools (you cannot call them)", *summaries, *shared]
        lines: dict[str, list[str]] = {
            "planner": [*for_planning],
            "replan": [*for_planning],
            "agent": [*advice, *shared],
            "verifier": [],
        }
        for node, text in self.options.tool_advice:
            lines[node].append(text)
        return {node: "\n".join(lines[node]) for node in lines}


def _first_line(text: str | None) -> str:
    return (text or "").strip().partition("\n")[0]


@contextmanager
def open_toolset(options: TaskOptions, timeout: float) -> Iterator[Toolset]:
    if not options.servers:
        yield Toolset(options, options.tools)
        return
    # The MCP SDK is slow to import, so we import it only for a run that has servers.
    from extensions.planner_agent.servers.as_tools import ServerTools
    from extensions.planner_agent.servers.code_mode import CodeMode
    from extensions.planner_agent.servers.connection import Servers

    with closing(Servers(options.servers, timeout)) as servers:
        if options.code_mode:
            yield Toolset(options, options.tools, CodeMode(servers.connections), servers.notices)
        else:
            tools = [*options.tools, *ServerTools(servers.connections).at_start]
            yield Toolset(options, tools, None, servers.notices)


@contextmanager
def open_agent(run: Run, options: TaskOptions) -> Iterator[tuple[Agent, Toolset]]:
    """Yield the acting agent, which has no prompt yet, and its tools. At the end, stop every server."""
    if options.servers:
        names = ", ".join(server.name for server in options.servers)
        run.notify(f"MCP servers run outside the sandbox, and can do all that you can: {names}.")
    with ExitStack() as held:
        toolset = held.enter_context(open_toolset(options, run.setup.timeout))
        for notice in toolset.notices:
            run.notify(notice)
        guards, environment = [MaskGuard(), *run.guards()], {}
        if toolset.code_mode:
            environment = held.enter_context(toolset.code_mode.serve(run))
            guards.insert(0, toolset.code_mode.updater(run))
        turns = Turns(options.max_turns)
        context = ToolContext(
            run, turns, options.ask, options.vision_model, options.allowed_hosts, environment
        )
        tools = [tool.bind(context) if isinstance(tool, ToolDefinition) else tool for tool in toolset.tools]
        model = with_tagged_calls(run.setup.model) if options.tagged_calls else run.setup.model
        save = partial(save_image, run) if options.has_tool("analyze_image") else None
        agent = McpAgent(
            model, "", tools, turns, guards, run.emit, run.cancel, options.context_budget, save_image=save
        )
        yield agent, toolset


def work_on_task(run: Run, options: TaskOptions) -> Outcome:
    with open_agent(run, options) as (actor, toolset):
        instructions = toolset.instructions(run.sandbox, run.setup.timeout)
        phases = Phases(run, actor, options.templates, instructions, options.planning, options.verifying)
        outcome = phases.work()
    # A model's server often refuses a schema without saying which one.
    if "(400)" in outcome.problem and any(isinstance(tool, McpTool) for tool in actor.tools):
        return replace(outcome, problem=f"{outcome.problem} {SCHEMA_ADVICE}")
    return outcome
