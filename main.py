"""Agent Smith. A coding agent is a loop: ask the model, run the calls that it makes, and ask again."""

import sys

from google.genai import types

from call_function import call_function, make_tools
from prompts import system_prompt
from runtime.agent import Agent, Turns
from runtime.cli import command_line
from runtime.client import Client
from runtime.outcome import Outcome, StopError
from runtime.project import describe_project
from runtime.runs.run import Run


def run_agent(agent: Agent, history: list[types.Content], prompt: str | types.Content = "") -> Outcome:
    """Ask the model and run its calls until it answers. Every step is appended to `history`."""
    client = Client(agent)  # it stands in for genai.Client, and adds retries and progress reports
    agent.append_prompt(history, prompt)
    for number in agent.turns:
        turn = agent.start_turn(number)
        config = types.GenerateContentConfig(system_instruction=agent.system_prompt, tools=turn.declarations)
        try:
            # The model remembers nothing, so every request carries the whole history.
            response = client.models.generate_content(model=agent.model.name, contents=history, config=config)
        except StopError as error:  # for example, the quota is used up
            return error.outcome
        history.append(response.candidates[0].content)  # Gemini refuses a reply that we have edited

        if not response.function_calls:
            return Outcome("answered", answer=response.text)

        results = [call_function(call, turn=turn) for call in response.function_calls]
        parts = [part for result in results for part in result.parts or []]
        history.append(types.Content(role="user", parts=parts))  # all the results go in one message
        if turn.stop:  # for example, the model keeps repeating a call
            return turn.stop
    return Outcome("limit", problem=f"Maximum iterations ({agent.turns.limit}) reached.")


def answer(prompt: str | types.Content, run: Run, instructions: str) -> Outcome:
    """Make an agent, and run the loop on one prompt. While --check fails, the model tries again."""
    agent = Agent(
        model=run.setup.model,
        system_prompt=instructions,
        tools=make_tools(run.folder, run.sandbox, run.setup.timeout, run.setup.read_only),
        turns=Turns(run.setup.max_iterations),
        guards=run.guards(),  # rules that can refuse a call, or record it for --undo
        emit=run.emit,  # it saves each step, and shows it on the console
    )
    history = run.history()  # empty, unless this is a follow-up or --resume
    outcome = run.saved_answer(prompt) or run_agent(agent, history, prompt)
    while outcome.answered and (failure := run.failed_check()):
        outcome = run_agent(agent, history, failure)
    return outcome


def main(argv: list[str] | None = None) -> int:
    with command_line.Console() as console:  # it turns a failure or Ctrl-C into a message and an exit code
        options = command_line.parse_arguments(argv, console)
        if options.action:  # --diff, --undo and the other flags that start no run
            return command_line.perform_action(options, console)

        # A Run saves every step, so that it can be resumed or undone.
        with command_line.choose_folder_and_model(options, console) as setup, Run(setup, console.show) as run:
            instructions = system_prompt + describe_project(run)
            for prompt in command_line.user_prompts(run, console):  # only --chat has more than one
                with command_line.one_prompt(run, console):  # in a chat, Ctrl-C stops only this prompt
                    run.finish(answer(prompt, run, instructions))
    return console.exit_code


if __name__ == "__main__":
    sys.exit(main())
