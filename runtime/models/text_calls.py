"""Some servers return a model's call as ordinary text. This turns it into a real call, and back again."""

import json
import re
from collections.abc import Callable, Sequence

from google.genai import types

from runtime.arguments import json_schema
from runtime.history import History, calls_in, new_call_id, result_text, results_in, text_in
from runtime.models.base import UnusableReplyError
from runtime.models.call_formats import WrittenCall, find_calls

AS_TEXT = "as_text"  # in a part's metadata: how the model wrote this call
# What models put around a call: a code fence, tags of their own, or a heading. It does not count as words.
WRAPPER = re.compile(
    r"```\w*|</?(tools?|functions?|call|json|xml|response)>|^[#* ]*(tool|function)[ _]calls?[:* ]*$",
    re.IGNORECASE | re.MULTILINE,
)
# The words just before a call show whether the model is making it, or only talking about it.
ONLY_SHOWS = re.compile(
    r"\b(examples?|e\.g|for instance|looks? like|format|syntax|show you|illustrat\w+|demonstrat\w+"
    r"|(not|cannot|never|\w+n['\u2019]t) (run|call|make|execute|send))\b",
    re.IGNORECASE,
)
INTENDS = re.compile(r"\b((I|we)( will|'ll| need| am going|'m going| should)|let me|let's|let us)\b", re.I)
EXPLAINS = re.compile(r"\b(explain|describe|show|quote|print)", re.IGNORECASE)
MAY_QUOTE = re.compile(
    r"\b(would|could|you can|you may|such as|how|contains?|holds|says|shows|called|used|made|sent|wrote)\b",
    re.IGNORECASE,
)
CLAIMS_A_RESULT = re.compile(r"\b(the (result|output)|results of|exit code|tests? pass|I found)", re.I)
UNCLEAR = (
    "it is unclear whether you meant it. To make a call, send it with no other text. "
    "To only show one, say that it is an example"
)


def make_calls_real(
    reply: types.Content, declarations: Sequence[types.FunctionDeclaration], history: History
) -> types.Content:
    """If the reply's evident purpose is a call, return it with a real call in it. Otherwise leave it."""
    text = text_in(reply)
    schemas = {str(declaration.name): json_schema(declaration) for declaration in declarations}
    calls = _first_group(text, [call for call in find_calls(text, schemas) if not _is_inline(text, call)])
    if not calls or not _is_meant(text, calls, history):
        return reply
    for call in calls:
        if call.args is None:
            raise not_run(text, call.problem)
        if call.name not in schemas:
            advice = f"Use one of: {', '.join(schemas)}" if schemas else "There are none now: answer in words"
            raise not_run(text, f"there is no function {call.name}. {advice}")
    thoughts = [part for part in reply.parts or [] if part.thought]
    return types.Content(role="model", parts=[*thoughts, *as_parts(text, calls)])


def not_run(text: str, reason: str) -> UnusableReplyError:
    problem = "The model wrote a call as text, and it could not be run."
    return UnusableReplyError(
        problem, reply=text, feedback=f"Error: your call was not run, because {reason}."
    )


def as_parts(text: str, calls: Sequence[WrittenCall]) -> list[types.Part]:
    """The words before the first call, then the calls. Text after them can only guess at their results."""
    introduction = re.sub(r"(```\w*|<\w+>)\s*$", "", text[: calls[0].start]).strip()
    parts = [types.Part(text=introduction)] if introduction else []
    for number, call in enumerate(calls):
        is_new_text = number == 0 or call.start != calls[number - 1].start  # a JSON list holds several calls
        written = {AS_TEXT: text[call.start : call.end] if is_new_text else ""}
        function_call = types.FunctionCall(id=new_call_id(), name=call.name, args=call.args)
        parts.append(types.Part(function_call=function_call, part_metadata=written))
    return parts


def _is_inline(text: str, call: WrittenCall) -> bool:
    """Whether the call is inside `backticks` or quotes, or in the middle of a sentence."""
    before = WRAPPER.sub("", text[: call.start].rpartition("\n")[2])
    if before.count("`") % 2 == 1 or re.match(r"\s*>|.*[\"']$", before):
        return True
    if not before.strip() or before.rstrip().endswith((">", "}")):  # it starts its line, or follows a call
        return False
    is_only_a_marker = call.args is None and re.match(r"\S+([.,]| \w)", text[call.start :])
    return bool(is_only_a_marker or re.match(r" *[\w.,]", text[call.end :]))


def _first_group(text: str, calls: list[WrittenCall]) -> list[WrittenCall]:
    """The first call, and those that follow it with no words between them."""
    for number in range(1, len(calls)):
        if WRAPPER.sub("", text[calls[number - 1].end : calls[number].start]).strip():
            return calls[:number]
    return calls


def _is_meant(text: str, calls: list[WrittenCall], history: History) -> bool:
    first = calls[0]
    written = text[first.start : first.end].strip()
    if any(written in result_text(result) for turn in history for result in results_in(turn)):
        return False  # the model repeats what a file or a script said
    before, after = (WRAPPER.sub("", words).strip() for words in (text[: first.start], text[calls[-1].end :]))
    if not before and not after:
        return True
    last_sentence = re.split(r"(?<=[.!?])\s+(?=[A-Z])|\n\s*\n", before)[-1]
    is_fenced = text.count("```", 0, first.start) % 2 == 1
    # A call for a reader has a fence or an introduction. One for the server has a marker, or comes first.
    is_raw = not is_fenced and (first.is_marked or not before)
    if ONLY_SHOWS.search(last_sentence):
        return False
    if INTENDS.search(last_sentence):
        return True
    if not (is_fenced or after or MAY_QUOTE.search(last_sentence)) and _states_a_plan(before):
        return True
    signs_of_a_quotation = sum([not is_raw, bool(after), bool(MAY_QUOTE.search(last_sentence))])
    # Small models show a call, and then invent its result.
    nothing_has_run = not any(map(results_in, history))
    if signs_of_a_quotation == 1 or (nothing_has_run and CLAIMS_A_RESULT.search(f"{last_sentence} {after}")):
        raise not_run(text, UNCLEAR)
    return signs_of_a_quotation == 0


def _states_a_plan(words: str) -> bool:
    """The model says what it will do, and that is not to explain or to show something."""
    return bool(INTENDS.search(words)) and not (ONLY_SHOWS.search(words) or EXPLAINS.search(words))


def calls_as_text(history: History, write: Callable[[types.FunctionCall], str] | None = None) -> History:
    """The history with the calls that came as text, and their results, as text again.

    Such a server usually hides real calls from its model. With `write`, the other calls become text too.
    """
    view: History = []
    were_text = False
    for turn in history:
        if turn.role == "model":
            written = [_written(part, write) for part in turn.parts or [] if part.function_call]
            were_text = bool(written) and None not in written
            turn = _text_turn("model", [text_in(turn), *map(str, written)]) if were_text else turn
        elif were_text and results_in(turn):
            turn = _text_turn("user", _results_as_text(turn), turn)
        view.append(turn)
    return view


def retell_calls(history: History) -> History:
    """The history with no call, id or signature in it: a user turn tells of each call and its result.

    A server may refuse the calls of another model or key. Every server accepts this.
    """
    view: History = []
    for turn in history:
        if calls := calls_in(turn):
            told = [f"[You called {call.name} with {json.dumps(call.args or {})}.]" for call in calls]
            said = [f"[You said: {text_in(turn)}]"] if text_in(turn).strip() else []
            view.append(_text_turn("user", [*said, *told]))
        elif turn.role == "model":
            view.append(_text_turn("model", [text_in(turn)]))
        else:
            view.append(_text_turn("user", _results_as_text(turn), turn) if results_in(turn) else turn)
    return view


def _written(part: types.Part, write: Callable[[types.FunctionCall], str] | None) -> str | None:
    written: str | None = (part.part_metadata or {}).get(AS_TEXT)
    return write(part.function_call) if written is None and write and part.function_call else written


def _results_as_text(turn: types.Content) -> list[str]:
    return [f"Result of {result.name}:\n{result_text(result)}" for result in results_in(turn)]


def _text_turn(role: str, pieces: list[str], images_from: types.Content | None = None) -> types.Content:
    images = [part for part in (images_from and images_from.parts) or [] if part.inline_data]
    return types.Content(role=role, parts=[types.Part(text="\n\n".join(filter(None, pieces))), *images])
