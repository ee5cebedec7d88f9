"""--test-model: does this key, with this model, get through a function call and back?"""

from collections.abc import Callable

from google.genai import types

from runtime.history import results_turn, user_turn
from runtime.models.base import Model, ModelError, Request
from runtime.tools import Result

DECLARATION = types.FunctionDeclaration(name="get_word_of_the_day", description="Get the word of the day.")


def try_model(model: Model, notify: Callable[[str], None]) -> str:
    """Two requests, since only the second shows that the server accepts its own call back."""
    history = [user_turn("Call get_word_of_the_day, then tell me the word.")]
    request = Request("Use the function that you are given.", history, [DECLARATION], notify)
    reply = model.generate(request)
    if not reply.calls:
        raise ModelError("The model replied, but made no function call. Pick another with --model.")
    history += [reply.content, results_turn(reply.calls, [Result("lantern")] * len(reply.calls))]
    reply = model.generate(request)
    if reply.calls:
        raise ModelError("The model called the function, but gave no answer. Pick another with --model.")
    return reply.text
