"""What the user says to the model: a prompt and its attachments."""

import os
import re
import select
import stat
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress

from google.genai import types

import config
from functions.secret_files import has_private_key, has_secret_name
from functions.text import with_plain_line_ends
from runtime.cli import keyboard, terminal
from runtime.cli.console import Console
from runtime.cli.options import Options
from runtime.outcome import UsageError
from runtime.settings import hide

IMAGE_STARTS = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/webp": rb"(?s)RIFF....WEBP",
}
HELP = """\
Type a prompt, or paste several lines. Ctrl-C stops the agent, and the chat goes on.
/diff  shows what the last prompt changed
/undo  takes that back
/exit  leaves the chat, as Ctrl-D does"""


def first_prompt(options: Options, console: Console) -> tuple[str, list[types.Part]]:
    """The prompt's text, and the images that are attached to it."""
    prompt, images, size = options.prompt, [], 0
    if options.chat and not prompt and not options.resume and not (prompt := ask_for_prompt(console, {})):
        sys.exit(0)  # the user left before there was a run
    if "-" not in options.attach and _has_piped_input():
        console.err("The model does not get standard input. To send it, add: --attach -", "yellow")
    for name in dict.fromkeys(options.attach):
        part, source = read_attachment(name), "standard input" if name == "-" else name
        if part.text is None:
            images.append(part)
        else:
            size += len(part.text.encode())
            prompt += f'\n\n<attachment from="{source}">\n{part.text}\n</attachment>'
    if size > config.MAX_ATTACHED_BYTES:
        raise UsageError(
            f"Together, the attachments are over {config.MAX_ATTACHED_BYTES:,} bytes. Attach less."
        )
    return hide(prompt, console.secrets), images


def _has_piped_input() -> bool:
    """We do not read it, because a shell script may need it for its next command."""
    with suppress(OSError):
        status = os.fstat(0)
        if stat.S_ISFIFO(status.st_mode) and hasattr(select, "poll"):
            (pipe := select.poll()).register(0, select.POLLIN)
            return pipe.poll(0) != [(0, select.POLLHUP)]  # that would be an empty pipe that is closed
        return stat.S_ISFIFO(status.st_mode) or status.st_size > 0
    return False


def read_attachment(name: str) -> types.Part:
    path, label = os.path.expanduser(name), "standard input" if name == "-" else f'"{name}"'
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(path, "rb") as file:
            data = file.read(config.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot attach {label}: {error.strerror}. Check the path.") from None
    if has_secret_name(path) or has_secret_name(os.path.realpath(path)) or has_private_key(data):
        raise UsageError(f"Cannot attach {label}, as it may hold secrets. Attach a copy without them.")
    image_type = next((kind for kind, start in IMAGE_STARTS.items() if re.match(start, data)), None)
    if len(data) > (limit := config.MAX_FILE_BYTES if image_type else config.MAX_ATTACHED_BYTES):
        raise UsageError(
            f"Cannot attach {label}: it is over {limit:,} bytes. Attach only the part that matters."
        )
    return (
        types.Part.from_bytes(data=data, mime_type=image_type) if image_type else _as_text(data, name, label)
    )


def _as_text(data: bytes, name: str, label: str) -> types.Part:
    advice = "Save it as UTF-8 text, or as a PNG, JPEG or WebP image."
    not_text = UsageError(f"Cannot attach {label}: it is binary or not UTF-8. {advice}")
    try:
        # A program's output cannot be saved again, so a stray byte in it is replaced.
        text = data.decode("utf-8-sig", "replace" if name == "-" else "strict")
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    if not text.strip():
        advice = "To attach what a program prints as errors, add 2>&1." if name == "-" else "Check the file."
        raise UsageError(f"Cannot attach {label}: it is empty. {advice}")
    return types.Part(text=terminal.CONTROL_CODES.sub("", with_plain_line_ends(text)).rstrip())


def ask_for_prompt(console: Console, commands: Mapping[str, Callable[[], None]]) -> str:
    """Obey each command until the user types a prompt. Return "" when they leave."""
    while True:
        try:
            text = keyboard.read_prompt(can_use_stdout=not console.json)
            if text.lower() in ("/exit", "/quit", "exit", "quit"):
                return ""
            if keyboard.COMMAND.fullmatch(text):
                commands.get(text.lower(), lambda: console.err(HELP))()
            elif text:
                return text
        except EOFError:
            console.err("")
            return ""
        except KeyboardInterrupt:
            if not console.is_chatting:
                raise
            console.err("\nTo leave, type /exit or press Ctrl-D.", "dim")
            console.listen_for_signals()
