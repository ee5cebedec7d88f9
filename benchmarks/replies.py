"""The time to read a model's reply must grow in line with its length, whatever is in it."""

from functools import partial

from benchmarks.timing import medians
from runtime.history import text_in
from runtime.models.chat_format import from_chat
from runtime.models.reply_schema import read_choice
from runtime.models.responses import checked_reply
from runtime.models.text_calls import may_hold_a_call, read_bare_calls

REPEATED = {
    "prose": "The function adds two numbers. ",
    "names of functions": "write_file ",
    "calls": '<tool_call>{"name": "write_file", "arguments": {"content": "x"}}</tool_call>\n',
    "tags that never close": "<tool_call>",
    "code fences": "```json\n",
    "channels": "<|channel|>analysis ",
    "spaces": " ",
}


def read(content: str) -> None:
    """Every step that a reply from a --base-url server can go through."""
    text = text_in(checked_reply(from_chat("m", {"choices": [{"message": {"content": content}}]})))
    may_hold_a_call(text, ["get_files_info", "get_file_content", "write_file", "run_python_file"])
    read_choice(text)
    read_bare_calls(text)


def main() -> None:
    for kind, piece in REPEATED.items():
        texts = [piece * (size // len(piece)) + "." for size in (100_000, 1_000_000)]
        small, large = medians(9, *(partial(read, text) for text in texts))
        print(f"{kind}: 1 MB takes {large / small:.1f} times as long as 100 kB ({large * 1000:.0f} ms)")


if __name__ == "__main__":
    main()
