"""python -m extensions.yaml_agent COMMAND"""

import sys

from extensions.common.extras import require_extra
from runtime.cli.console import Console


def main(argv: list[str] | None = None) -> int:
    with Console() as console:  # it turns a failure or Ctrl-C into a message and an exit code
        require_extra("yaml", "ruamel", "jsonschema", "mcp", "psutil", "pytest", "tqdm", "uvicorn")
        from extensions.yaml_agent.cli.arguments import parse_arguments

        options = parse_arguments(argv)
        code: int = options.command(options, console)
        return code
    return console.exit_code


if __name__ == "__main__":
    sys.exit(main())
