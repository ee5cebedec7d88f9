"""python -m extensions.planner_agent"""

import sys

from extensions.planner_agent import _require_libraries
from runtime.cli.console import Console


def main(argv: list[str]) -> int:
    with Console(json="--json" in argv) as console:
        _require_libraries()
        from extensions.planner_agent.cli import perform

        return perform(argv, console)
    return console.exit_code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
