"""Puts a run together: its servers, tools and model wrappers, around the phases."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from extensions.planner_agent.phases import VERDICT_FORMAT, Phases
from extensions.planner_agent.servers.configs import ServerConfig
from extensions.planner_agent.tagged import Tagged
from extensions.planner_agent.tools.base import Bench, Builtin
from extensions.planner_agent.tools.catalog import AnyTool
from runtime.agent import Agent, Turns
from runtime.models.base import Model
from runtime.outcome import Outcome, UsageError
from runtime.runs.run import Run

if TYPE_CHECKING:
    from extensions.planner_agent.servers.code_mode import CodeMode

COMMAND = "agent-smith-planner"
BUDGET = 200_000  # characters of history, or about 50,000 tokens
MAX_TURNS = 50


@dataclass(frozen=True)
class Choices:
    """What the user chose, beyond the core's Setup."""

    tools: Sequence[AnyTool]
    planning: bool = True
    verifying: bool = True
    max_turns: int = MAX_TURNS
    templates: Mapping[str, str] = field(default_factory=dict)
    servers: Sequence[ServerConfig] = ()
    code_mode: bool = False  # the servers' tools come as modules, and not as functions to call
    tagged_calls: bool = False
    context_budget: int = BUDGET
    vision_model: str | None = None
    allowed_hosts: Sequence[str] = ()
    ask: Callable[[str, str], str] | None = None

    def __post_init__(self) -> None:
        if self.code_mode and "execute_command" not in (tool.name for tool in self.tools):
            raise UsageError("Code mode runs scripts, so it needs execute_command among the tools.")

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(secret for server in self.servers for secret in server.secrets)


@dataclass(frozen=True)
class Kit:
    """The tools of a run, once its servers have said what they offer."""

    tools: Sequence[AnyTool]
    code_mode: "CodeMode | None" = None

    @property
    def instructions(self) -> dict[str, str]:
        """What each prompt gets as {tool_instructions}."""
        modules = [self.code_mode.instructions] if self.code_mode else []
        advice = [tool.advice for tool in self.tools if isinstance(tool, Builtin) and tool.advice]
        summaries = [f"- {tool.name}: {_first_line(tool.declaration.description)}" for tool in self.tools]
        for_planning = "\n".join(["# The agent's tools (you cannot call them)", *summaries, *modules])
        for_acting = "\n".join([*advice, *modules])
        return {
            "planner": for_planning,
            "replan": for_planning,
            "agent": for_acting,
            "verifier": VERDICT_FORMAT,
        }


def _first_line(text: str | None) -> str:
    return (text or "").strip().partition("\n")[0]


@contextmanager
def open_kit(choices: Choices, timeout: float) -> Iterator[Kit]:
    if not choices.servers:
        yield Kit(choices.tools)
        return
    # The SDK is slow to import, so only a run with servers pays for it.
    from extensions.planner_agent.servers.as_tools import server_tools
    from extensions.planner_agent.servers.code_mode import CodeMode
    from extensions.planner_agent.servers.connection import Servers

    with Servers(choices.servers, timeout) as servers:
        if choices.code_mode:
            yield Kit(choices.tools, CodeMode(servers.connections))
        else:
            yield Kit([*choices.tools, *server_tools(servers.connections)])


@contextmanager
def equip(run: Run, choices: Choices) -> Iterator[tuple[Agent, Kit]]:
    """The acting agent, still without a prompt. On the way out, every server is stopped."""
    if choices.servers:
        names = ", ".join(server.name for server in choices.servers)
        run.notify(f"MCP servers run outside the sandbox, and can do all that you can: {names}.")
    with ExitStack() as held:
        kit = held.enter_context(open_kit(choices, run.setup.timeout))
        environment = held.enter_context(kit.code_mode.serve(run)) if kit.code_mode else {}
        turns = Turns(choices.max_turns)
        bench = Bench(run, turns, choices.ask, choices.vision_model, choices.allowed_hosts, environment)
        tools = [tool.at(bench) if isinstance(tool, Builtin) else tool for tool in kit.tools]
        model: Model = Tagged(run.setup.model) if choices.tagged_calls else run.setup.model
        yield Agent(model, "", tools, turns, run.guards(), run.emit, run.cancel, choices.context_budget), kit


def carry_out(run: Run, choices: Choices) -> Outcome:
    with equip(run, choices) as (actor, kit):
        return Phases(
            run, actor, choices.templates, kit.instructions, choices.planning, choices.verifying
        ).work()
