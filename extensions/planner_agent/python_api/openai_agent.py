"""OpenAIAgent: the plain loop on an OpenAI model, with the planner's tools but no plan and no verifier."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from extensions.common.guards import CallLog, worked
from extensions.planner_agent.providers import OPENAI, OPENAI_DEFAULT
from extensions.planner_agent.python_api.base import BaseAgent
from extensions.planner_agent.session import TaskOptions, open_agent
from extensions.planner_agent.setups import COMMAND, make_setup
from extensions.planner_agent.tools.catalog import choose_tools
from main import run_agent
from runtime.places import working_folder
from runtime.settings import Settings
from runtime.tools import Result
from runtime.turn import Call

PROMPT = "You are a coding agent. You work in one project folder, and all paths are relative to it."


class OpenAIAgent(BaseAgent):
    def __init__(
        self, cwd: str | Path = ".", api_key: str | None = None, model: str = OPENAI_DEFAULT
    ) -> None:
        settings = Settings(
            {"the api_key argument": {OPENAI.key_name: api_key or ""}} | Settings.load().sources
        )
        setup = make_setup(cwd, f"openai:{model}", base_url="", settings=settings)
        super().__init__(replace(setup, command=f"{COMMAND} OpenAIAgent"), verbose=False)
        self._tools = choose_tools(None, working_folder(cwd), network=False)

    def run(self, message: str, system_prompt: str | None = None, max_iterations: int = 10) -> dict[str, Any]:
        """If the run fails, `content` says why, and `status` is not "answered"."""
        self._check_can_start(message)
        options, log = TaskOptions(self._tools, max_turns=max_iterations), CallLog()
        with self._open_run(message) as run, open_agent(run, options) as (agent, toolset):
            instructions = toolset.instructions(run.sandbox, run.setup.timeout)["agent"]
            prompt = f"{system_prompt or PROMPT}\n\n{instructions}"
            agent = replace(agent, system_prompt=prompt, guards=[log, *agent.guards])
            end = run.finish(run_agent(agent, [], run.first_prompt()))
        results = [_describe(call, result) for call, result in log.calls]
        return {"content": end.problem or end.answer, "tool_results": results, "status": end.status}


def _describe(call: Call, result: Result) -> dict[str, Any]:
    output, error = (result.text, None) if worked(result) else ("", result.text)
    return {"tool": call.name, "args": call.args, "success": worked(result), "output": output, "error": error}
