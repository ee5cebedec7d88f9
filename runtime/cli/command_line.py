"""The steps of a command, gathered here so that `main()` needs one import for them."""

from runtime.cli.actions import perform_action
from runtime.cli.chat import one_prompt, user_prompts
from runtime.cli.console import Console
from runtime.cli.options import parse_arguments
from runtime.cli.prepare import choose_folder_and_model

__all__ = [
    "Console",
    "choose_folder_and_model",
    "one_prompt",
    "parse_arguments",
    "perform_action",
    "user_prompts",
]
