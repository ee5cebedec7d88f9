"""Agent Smith. A coding agent is a loop: ask the model, run the calls it makes, and ask again."""

import sys

from google.genai import types

from call_function import dispatch, make_tools
from prompts import system_prompt
from runtime import events
from runtime.agent import Agent, Turns
from runtime.cli import parse_arguments
from runtime.console import Console
from runtime.history import History, results_turn, user_turn
from runtime.models.base import ModelError, Reply, Request
from runtime.outcome import CANCELLED, Outcome
from runtime.runs.actions import perform_action
from runtime.runs.prepare import prepare
from runtime.runs.run import Run
from runtime.tools import NOT_RUN, Result


def run_agent(agent: Agent, history: History, prompt: str | types.Content = "") -> Outcome:
    """The loop. It appends to `history`, reports each step to `agent.emit`, and says how it ended."""
    agent.emit(events.Briefed(agent.system_prompt, agent.declarations))
    if prompt:
        history.append(user_turn(prompt))
        agent.emit(events.Prompted(history[-1]))

    for turn in agent.turns:
        try:
            reply = generate_content(agent, history)
        except ModelError as error:
            return error.outcome
        history.append(reply.content)  # untouched: Gemini wants its thought signatures back

        if not reply.calls:
            return CANCELLED if agent.cancel.is_set() else Outcome("answered", answer=reply.text)

        results, stop = run_calls(agent, reply.calls, turn)
        history.append(results_turn(reply.calls, results))
        if stop:
            return stop

    return Outcome("limit", problem=f"Maximum iterations ({agent.turns.limit}) reached.")


def generate_content(agent: Agent, history: History) -> Reply:
    """One request. The model remembers nothing, so it gets the whole history every time."""
    agent.emit(events.Asking())
    request = Request(agent.system_prompt, history, agent.declarations, agent.notify, agent.cancel)
    reply = agent.model.generate(request)
    agent.emit(events.Replied(reply.content, reply.tokens))
    return reply


def run_calls(
    agent: Agent, calls: list[types.FunctionCall], turn: int
) -> tuple[list[Result], Outcome | None]:
    """Every call gets a result, even after a reason to stop: Gemini refuses a call left unanswered."""
    results, stop = [], None
    for call in calls:
        if stop or agent.cancel.is_set():
            result = NOT_RUN
        else:
            agent.emit(events.Calling(call))
            result = dispatch(call, agent.tools, agent.guards, turn)
            stop = result.stop
        agent.emit(events.Returned(call.name or "", result.text, result.refused))
        results.append(result)
    return results, CANCELLED if agent.cancel.is_set() else stop


def main(argv: list[str] | None = None) -> int:
    with Console() as console:  # turns a failure or Ctrl-C into a message and an exit code
        options = parse_arguments(argv, console)
        if options.action:
            return perform_action(options, console)  # --undo, --replay, --test-model and the like

        # prepare() finds the folder, key and model. The Run saves each step and confines scripts.
        with prepare(options, console) as setup, Run(setup, console.show) as run:
            agent = Agent(
                model=setup.model,
                system_prompt=system_prompt,
                tools=make_tools(run.folder, run.sandbox, setup.timeout),
                turns=Turns(options.max_iterations),
                guards=run.guards(),
                emit=run.emit,
            )
            history = run.history()  # empty, unless this is --resume
            outcome = run.saved_answer() or run_agent(agent, history, setup.prompt)
            while outcome.answered and (failure := run.failed_check()):
                outcome = run_agent(agent, history, failure)  # "all tests pass" was not true
            run.finish(outcome)
    return console.exit_code


if __name__ == "__main__":
    sys.exit(main())
