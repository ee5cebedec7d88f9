"""python -m extensions.api_agent: serve, ask or demo."""

import sys

from extensions.common.extras import require_extra
from runtime.cli.console import Console


def main() -> int:
    with Console() as console:
        console.json = "--json" in sys.argv  # set early, so that bad usage is reported as JSON too
        require_extra("api", "duckdb", "graphql", "mcp", "opentelemetry", "ruamel", "starlette", "uvicorn")
        from extensions.api_agent.cli import run_command

        run_command(sys.argv[1:], console)
    return console.exit_code


if __name__ == "__main__":
    sys.exit(main())
