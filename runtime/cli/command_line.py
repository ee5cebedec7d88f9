"""The steps of a command, gathered here so that `main()` needs one import for them."""

from runtime.cli.actions import perform_action
from runtime.cli.console import Console
from runtime.cli.options import parse_arguments
from runtime.cli.prepare import choose_folder_and_model
from runtime.cli.user_input import user_prompts

__all__ = ["Console", "choose_folder_and_model", "parse_arguments", "perform_action", "user_prompts"]
