"""--test-model: does this key, with this model, get through a function call and back?"""

from google.genai import types

from runtime.agent import Agent
from runtime.client import Client
from runtime.events import Emit
from runtime.history import results_turn, user_turn
from runtime.models.base import Model, ModelError
from runtime.tools import Result

DECLARATION = types.FunctionDeclaration(name="get_word_of_the_day", description="Get the word of the day.")
SYSTEM_PROMPT = "Use the function that you are given."


def try_model(model: Model, emit: Emit) -> str:
    """It takes two requests, because only the second shows that the server accepts its own call back."""
    client = Client(Agent(model, SYSTEM_PROMPT, emit=emit))
    tools = types.Tool(function_declarations=[DECLARATION])
    config = types.GenerateContentConfig(system_instruction=SYSTEM_PROMPT, tools=[tools])
    history = [user_turn("Call get_word_of_the_day, then tell me the word.")]

    response = client.models.generate_content(model=model.name, contents=history, config=config)
    if not (calls := response.function_calls):
        raise ModelError("The model replied, but made no function call. Pick another with --model.")
    history += [response.candidates[0].content, results_turn(calls, [Result("lantern")] * len(calls))]

    response = client.models.generate_content(model=model.name, contents=history, config=config)
    if response.function_calls:
        raise ModelError("The model called the function, but gave no answer. Pick another with --model.")
    return response.text
