"""Function calling for a model that has none: it writes <tool><argument>value</argument></tool> as text.

This wrapper teaches the model the tags. The core reads them, as it reads any call that comes as text.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from google.genai import types

from runtime.arguments import json_schema
from runtime.history import History, text_in
from runtime.models.base import Model, declarations_of, system_prompt_in
from runtime.models.call_formats import UNPAIRED_TAGS, WrittenCall, find_calls
from runtime.models.responses import checked_reply
from runtime.models.text_calls import as_parts, calls_as_text, not_run

HOW_TO_CALL = """\
# Calling a tool
Write the tool's name as a tag, with one tag inside it for each argument, and then stop:
<tool_name>
<argument_name>value</argument_name>
</tool_name>
Write text as it is, with nothing escaped. Write numbers, true, false, lists and objects as JSON.
The result comes in the next message. A reply without a call is your final answer."""
MALFORMED = f"Error: the call was not run, because {UNPAIRED_TAGS}."
THOUGHTS = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)


@dataclass(frozen=True)
class Tagged:
    model: Model

    @property
    def name(self) -> str:
        return self.model.name

    def generate_content(
        self, *, model: str, contents: History, config: types.GenerateContentConfig
    ) -> types.GenerateContentResponse:
        declarations = declarations_of(config)
        manual = [HOW_TO_CALL, *map(_describe, declarations)] if declarations else []
        system_prompt = "\n\n".join([system_prompt_in(config), *manual])
        config = config.model_copy(update={"system_instruction": system_prompt, "tools": None})
        response = self.model.generate_content(
            model=model, contents=calls_as_text(contents, _tags), config=config
        )

        # This model was told to write tags, so we need not ask whether it meant them.
        text = text_in(checked_reply(response))
        if calls := find_tagged_calls(text, declarations):
            if any(call.args is None for call in calls):
                raise not_run(text, UNPAIRED_TAGS)
            (response.candidates or [])[0].content = types.Content(role="model", parts=as_parts(text, calls))
        return response


def find_tagged_calls(text: str, declarations: Sequence[types.FunctionDeclaration]) -> list[WrittenCall]:
    """A call whose tags do not pair up has no `args`. Calls in a first <think> block are left out."""
    schemas = {str(declaration.name): json_schema(declaration) for declaration in declarations}
    thoughts = THOUGHTS.match(text)
    calls = (call for call in find_calls(text, schemas) if text.startswith(f"<{call.name}>", call.start))
    return [call for call in calls if not thoughts or call.start >= thoughts.end()]


def _describe(declaration: types.FunctionDeclaration) -> str:
    schema = json.dumps(json_schema(declaration), ensure_ascii=False)
    return f"## {declaration.name}\n{declaration.description or ''}\nArguments: {schema}"


def _tags(call: types.FunctionCall) -> str:
    args = call.args or {}
    values = {name: value if isinstance(value, str) else json.dumps(value) for name, value in args.items()}
    lines = [f"<{name}>{value}</{name}>" for name, value in values.items()]
    return "\n".join([f"<{call.name}>", *lines, f"</{call.name}>"])
