"""The Python API: an Agent that plans, acts and verifies in one folder."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from google.genai import types

import config
from extensions.planner_agent import templates
from extensions.planner_agent.embedding import (
    DirectCalls,
    LateModel,
    ToolResult,
    listener,
    make_console,
    make_setup,
)
from extensions.planner_agent.phases import prompt_values
from extensions.planner_agent.servers import configs
from extensions.planner_agent.session import BUDGET, MAX_TURNS, Choices, carry_out, open_kit
from extensions.planner_agent.state import State, saved_state
from extensions.planner_agent.tagged import MALFORMED, find_tagged_calls
from extensions.planner_agent.tools.catalog import choose_tools
from extensions.planner_agent.trace import story
from runtime.events import Event
from runtime.models.base import Model
from runtime.places import working_folder
from runtime.runs.run import Run


class Agent:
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
    ) -> None:
        if min(recursion_limit, context_budget, timeout) <= 0:
            raise ValueError("recursion_limit, context_budget and timeout must each be above 0.")
        setup = make_setup(cwd, model_name, base_url, model)
        servers = configs.parse(codeact_mcp_functions or {}, "codeact_mcp_functions")
        self._templates: dict[str, str] = {}
        self._choices = Choices(
            choose_tools(tools, working_folder(cwd), allow_network),
            planning=enable_planning,
            verifying=enable_verification,
            max_turns=recursion_limit,
            templates=self._templates,
            servers=servers,
            code_mode=bool(servers),
            tagged_calls=tagged_calls,
            context_budget=context_budget,
            vision_model=vision_model,
            allowed_hosts=[allow_hosts] if isinstance(allow_hosts, str) else list(allow_hosts),
        )
        secrets = setup.secrets + self._choices.secrets
        self._setup = replace(
            setup, secrets=secrets, timeout=timeout, network=allow_network, confined=sandbox
        )
        self._console = make_console(self._setup)
        if self._console.can_ask:
            self._choices = replace(self._choices, ask=self._console.ask)
        self._listener = listener(self._console, verbose)
        self._direct = DirectCalls(self._setup, self._choices)
        self._events: list[Event] = []
        self.results: dict[str, Any] | None = None  # of the latest run

    def run(self, task: str) -> dict[str, Any]:
        """Work on the task. A run that cannot start raises AgentError; one that fails says so in `status`."""
        if not isinstance(task, str) or not task.strip():
            raise ValueError("The task must be some text.")
        if isinstance(self._setup.model, LateModel):
            _ = self._setup.model.connected  # a missing key raises here, before a run is saved
        self.results = None
        with Run(replace(self._setup, prompt=task), self._listener) as run:
            self._events = run.events
            finished = run.finish(carry_out(run, self._choices))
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

    def display_trace(self) -> None:
        """Print the latest run: its plans, calls, results and verdicts."""
        self._console.out("\n".join(story(self._events)) or "Nothing has been run yet.")

    def execute_from_text(self, text: str) -> ToolResult:
        """Run the tagged calls in some text, in order, until one fails. It asks no model."""
        calls = find_tagged_calls(text, [tool.declaration for tool in self._choices.tools])
        if not calls:
            names = ", ".join(tool.name for tool in self._choices.tools)
            return ToolResult(
                False, error=f"Error: the text holds no call of a tool. The tools are: {names}."
            )
        if any(call.args is None for call in calls):
            return ToolResult(False, error=MALFORMED)
        outputs: list[str] = []
        for call in calls:
            result = self._direct.make(types.FunctionCall(name=call.name, args=call.args))
            if not result.success:
                return replace(result, output="\n".join(outputs))
            outputs.append(result.output)
        return ToolResult(True, "\n".join(outputs))

    def set_planner_prompt(self, template: str) -> None:
        self._set_prompt("planner", template)

    def set_agent_prompt(self, template: str) -> None:
        self._set_prompt("agent", template)

    def set_verifier_prompt(self, template: str) -> None:
        self._set_prompt("verifier", template)

    def set_replan_prompt(self, template: str) -> None:
        self._set_prompt("replan", template)

    def _set_prompt(self, node: str, template: str) -> None:
        templates.validate(node, template)
        self._templates[node] = template

    def get_prompt_template(self, node: str) -> str | None:
        """What was set for planner, agent, verifier or replan, or None where the default is in use."""
        templates.check_node(node)
        return self._templates.get(node)

    def reset_prompts(self) -> None:
        self._templates.clear()

    def get_system_prompts(self, task: str = "<task>") -> dict[str, str]:
        """The four prompts as the model would get them, with stand-ins for what only a run can give."""
        state = State(task, "plan", plan="<plan>", answer="<answer>", feedback="<feedback>")
        with open_kit(self._choices, self._setup.timeout) as kit:
            values = {node: prompt_values(state, "<trace>", text) for node, text in kit.instructions.items()}
        return {node: templates.render(node, self._templates.get(node), values[node]) for node in values}


def run_agentic_task(
    task: str, cwd: str | Path = ".", model_name: str | None = None, **options: Any
) -> dict[str, Any]:
    """One task on an Agent made for it. The options are Agent's."""
    return Agent(cwd, model_name, **options).run(task)
