"""What the user says to the model: the prompt, its attachments, and each further prompt of --chat."""

import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext, suppress

import config
from functions.secret_files import is_secret
from functions.text import with_plain_line_ends
from runtime.cli import terminal
from runtime.cli.console import Console
from runtime.cli.options import Options
from runtime.outcome import UsageError
from runtime.runs.run import Run
from runtime.settings import hide


def first_prompt(options: Options, console: Console) -> str:
    prompt = options.prompt
    if options.chat and not prompt and not options.resume and not (prompt := ask_for_prompt(console)):
        sys.exit(0)  # the user left before there was a run
    attachments = [(name, read_attachment(name)) for name in dict.fromkeys(options.attach)]
    if sum(len(text.encode()) for _, text in attachments) > config.MAX_ATTACHED_BYTES:
        raise UsageError(
            f"Together, the attachments are over {config.MAX_ATTACHED_BYTES:,} bytes. Attach less."
        )
    for name, text in attachments:
        source = "standard input" if name == "-" else name
        prompt += f'\n\n<attachment from="{source}">\n{hide(text, console.secrets)}\n</attachment>'
    return prompt


def read_attachment(name: str) -> str:
    path, label = os.path.expanduser(name), "standard input" if name == "-" else f'"{name}"'
    if is_secret(path) or is_secret(os.path.realpath(path)):
        raise UsageError(f"Cannot attach {label}, as it may hold secrets. Attach a copy without them.")
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(path, "rb") as file:
            data = file.read(config.MAX_ATTACHED_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot attach {label}: {error.strerror}. Check the path.") from None
    if len(data) > config.MAX_ATTACHED_BYTES:
        advice = "Attach only the part that matters, for example with tail."
        raise UsageError(f"Cannot attach {label}: it is over {config.MAX_ATTACHED_BYTES:,} bytes. {advice}")
    not_text = UsageError(f"Cannot attach {label}: it is binary or not UTF-8. Save it as UTF-8 text.")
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
    return terminal.CONTROL_CODES.sub("", with_plain_line_ends(text)).rstrip()


def user_prompts(run: Run, options: Options, console: Console) -> Iterator[str]:
    """The first prompt and, with --chat, each one that the user types after an answer."""
    console.is_chatting = options.chat
    yield run.first_prompt()
    while options.chat and (prompt := ask_for_prompt(console)):
        run.reopen()
        yield run.open_prompt(prompt)
    if options.chat and console.finished:
        console.is_chatting = False
        console.show_next_steps(console.finished)


def ask_for_prompt(console: Console) -> str:
    """Return "" when the user presses Ctrl-D."""
    with suppress(ImportError):
        import readline  # noqa: F401  (importing it gives input() line editing and a history)
    while True:
        try:
            if sys.stdout.isatty() and not console.json:
                line = input("> ")
            else:  # input() would write its question to stdout, which another program is reading
                terminal.write(sys.stderr, "> ", end="")
                line = input()
        except EOFError:
            console.err("")
            return ""
        except UnicodeDecodeError:
            console.err("That line is not UTF-8. Type it again.", "yellow")
            continue
        if line.strip():
            return line.strip()
