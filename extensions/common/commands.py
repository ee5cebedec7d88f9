"""What the extensions' command lines share: the flags that choose a model, and the Setup that they give."""

import argparse

from runtime import VERSION
from runtime.cli.options import Parser
from runtime.models.connect import choose, connect
from runtime.runs.setup import Setup
from runtime.runs.store import runs_folder
from runtime.settings import Settings


def versioned_parser(description: str) -> Parser:
    parser = Parser(description=description, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"agent-smith {VERSION}")
    return parser


def add_model_options(*commands: argparse.ArgumentParser) -> None:
    for command in commands:
        command.add_argument("--model", metavar="NAME", help="or AGENT_MODEL")
        command.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible server for the model")


def model_setup(settings: Settings, flags: argparse.Namespace, saved_in: str) -> Setup:
    """What every Run of a command starts from. All of them share the one model."""
    name, base_url = choose(settings, flags.model, flags.base_url)
    model = connect(settings, name, base_url)
    return Setup(model, name, base_url=base_url, saved_in=runs_folder(saved_in), secrets=settings.secrets)
