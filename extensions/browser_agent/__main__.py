"""python -m extensions.browser_agent"""

import sys

from extensions.common.extras import require_extra
from runtime.cli.console import Console


def main() -> int:
    with Console() as console:
        console.json = "--json" in sys.argv
        require_extra("browser", "playwright", "a2a", "aio_pika", "clevercsv", "cronsim", "uvicorn")
        from extensions.browser_agent.cli.commands import run_command

        return run_command(sys.argv[1:], console)
    return console.exit_code


if __name__ == "__main__":
    sys.exit(main())
