"""Entry points of the installed commands. A clone does not use this file."""

import runpy
import sys
from functools import partial
from pathlib import Path


def launch(module: str) -> None:
    # Installed modules are inside agent_smith/, so that our `main` and `config` hide no other package's.
    sys.path.insert(0, str(Path(__file__).parent))
    runpy.run_module(module, run_name="__main__")


core = partial(launch, "main")
planner = partial(launch, "extensions.planner_agent")
yaml = partial(launch, "extensions.yaml_agent")
api = partial(launch, "extensions.api_agent")
browser = partial(launch, "extensions.browser_agent")
