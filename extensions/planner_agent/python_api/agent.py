"""Agent: it plans, acts and verifies in one folder."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partialmethod
from pathlib import Path
from typing import Any

from google.genai import types

import config
from extensions.planner_agent import templates
from extensions.planner_agent.phases import prompt_values
from extensions.planner_agent.python_api.alfredo_tool import AlfredoTool
from extensions.planner_agent.python_api.base import BaseAgent, default_model_name
from extensions.planner_agent.python_api.direct_calls import DirectCalls
from extensions.planner_agent.servers import configs
from extensions.planner_agent.session import BUDGET, MAX_TURNS, TaskOptions, open_toolset, work_on_task
from extensions.planner_agent.setups import make_setup
from extensions.planner_agent.state import State, saved_state
from extensions.planner_agent.tagged import MALFORMED, find_tagged_calls
from extensions.planner_agent.tools.catalog import choose_tools
from extensions.planner_agent.tools.custom.specs import ToolResult
from runtime.models.base import Model
from runtime.places import working_folder
from sandbox import Sandbox


class Agent(BaseAgent):
    """Each `run` is a saved run, which the command line can --diff, --undo and --resume."""

    def __init__(
        self,
        cwd: str | Path = ".",
        model_name: str | None = None,
        tools: Iterable[Any] | None = None,
        enable_planning: bool = True,
        *,
        enable_verification: bool = True,
        verbose: bool = False,
        recursion_limit: int = MAX_TURNS,
        vision_model: str | None = None,
        codeact_mcp_functions: Mapping[str, Any] | None = None,
        base_url: str | None = None,
        model: Model | None = None,
        tagged_calls: bool = False,
        context_budget: int = BUDGET,
        timeout: float = config.TIMEOUT,
        allow_network: bool = False,
        allow_hosts: Iterable[str] = (),
        sandbox: bool = True,
        parse_reasoning: bool = False,
    ) -> None:
        if min(recursion_limit, context_budget, timeout) <= 0:
            raise ValueError("recursion_limit, context_budget and timeout must each be above 0.")
        servers = configs.parse(codeact_mcp_functions or {}, "codeact_mcp_functions")
        setup = make_setup(cwd, model_name or default_model_name(base_url), base_url, model)
        tools, advice = _separate_advice(tools)
        self._templates: dict[str, str] = {}
        self._options = TaskOptions(
            choose_tools(tools, working_folder(cwd), allow_network),
            planning=enable_planning,
            verifying=enable_verification,
            max_turns=recursion_limit,
            templates=self._templates,
            tool_advice=advice,
            servers=servers,
            code_mode=bool(servers),
            tagged_calls=tagged_calls,
            context_budget=context_budget,
            vision_model=vision_model,
            allowed_hosts=[allow_hosts] if isinstance(allow_hosts, str) else list(allow_hosts),
        )
        secrets = setup.secrets + self._options.secrets
        setup = replace(setup, secrets=secrets, timeout=timeout, network=allow_network, confined=sandbox)
        super().__init__(setup, verbose, show_reasoning=parse_reasoning)
        if self._console.can_ask:
            self._options = replace(self._options, ask=self._console.ask)
        self._direct = DirectCalls(self._setup, self._options)
        self.results: dict[str, Any] | None = None  # of the latest run

    def run(self, task: str) -> dict[str, Any]:
        """Work on the task. A run that cannot start raises AgentError; one that fails says so in `status`."""
        self._check_can_start(task)
        self.results = None
        with self._open_run(task) as run:
            finished = run.finish(work_on_task(run, self._options))
        state = saved_state(run.events) or State(task, "plan")
        self.results = {
            "task": task,
            "plan": state.plan,
            "plan_iteration": state.plan_iteration,
            "final_answer": finished.answer or None,
            "is_verified": state.is_verified,
            "verification_feedback": state.feedback,
            "messages": run.history(),
            "status": finished.status,
            "problem": finished.problem,
            "changed_files": finished.changed_files,
            "run_id": run.id,
        }
        return self.results

    def execute_from_text(self, text: str) -> ToolResult:
        """Run the tagged calls in some text, in order, until one fails. It asks no model."""
        calls = find_tagged_calls(text, [tool.declaration for tool in self._options.tools])
        if not calls:
            names = ", ".join(tool.name for tool in self._options.tools)
            return ToolResult.err(f"Error: the text holds no call of a tool. The tools are: {names}.")
        if any(call.args is None for call in calls):
            return ToolResult.err(MALFORMED)
        return self._direct.run_turn([types.FunctionCall(name=call.name, args=call.args) for call in calls])

    def _set_prompt(self, node: str, template: str) -> None:
        templates.validate(node, template)
        self._templates[node] = template

    set_planner_prompt = partialmethod(_set_prompt, "planner")
    set_agent_prompt = partialmethod(_set_prompt, "agent")
    set_verifier_prompt = partialmethod(_set_prompt, "verifier")
    set_replan_prompt = partialmethod(_set_prompt, "replan")

    def get_prompt_template(self, node: str) -> str | None:
        """Return the prompt that was set for planner, agent, verifier or replan, or None if none was."""
        templates.check_node(node)
        return self._templates.get(node)

    def reset_prompts(self) -> None:
        self._templates.clear()

    def get_system_prompts(self, task: str = "<task>") -> dict[str, str]:
        """Return the four prompts. Values that only a run can give are shown like this: <plan>."""
        state = State(task, "plan", plan="<plan>", answer="<answer>", feedback="<feedback>")
        setup = self._setup
        with (
            open_toolset(self._options, setup.timeout) as toolset,
            Sandbox(str(setup.folder), setup.confined, setup.network) as sandbox,
        ):
            instructions = toolset.instructions(sandbox, setup.timeout)
        values = {node: prompt_values(state, "<trace>", text) for node, text in instructions.items()}
        return {node: templates.render(node, self._templates.get(node), values[node]) for node in values}


def _separate_advice(tools: Iterable[Any] | None) -> tuple[Iterable[Any] | None, list[tuple[str, str]]]:
    """Split each AlfredoTool into its tool and its instructions."""
    if tools is None or isinstance(tools, str):
        return tools, []
    plain, advice = [], []
    for item in tools:
        if isinstance(item, AlfredoTool):
            advice += [(node, f"{item.name}: {text}") for node, text in item.system_instructions.items()]
        plain.append(item.tool if isinstance(item, AlfredoTool) else item)
    return plain, advice


def run_agentic_task(
    task: str, cwd: str | Path = ".", model_name: str | None = None, **options: Any
) -> dict[str, Any]:
    """Make an Agent with these options, and run one task."""
    return Agent(cwd, model_name, **options).run(task)
