"""This program runs DuckDB. It reads one JSON request from each line, and writes one reply.

DuckDB's own limits do not apply inside a function: repeat('x', 2000000000) exceeds the memory limit, and
ignores an interrupt. The limits of a process always apply, so DuckDB gets a process of its own.
This file is run by its path, and imports nothing from the project.
"""

import json
import resource
import signal
import sys
from contextlib import suppress
from typing import Any

import duckdb


def connect(folder: str, megabytes: int) -> duckdb.DuckDBPyConnection:
    """Open an empty database that can read one folder, and whose settings can no longer be changed."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": f"{megabytes * 3 // 4}MB",
            "threads": 1,
        }
    )
    database.execute("SET allowed_directories = ?", [[folder]])
    database.execute(
        "SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET temp_directory = '';"
        "SET enable_external_access = false; SET lock_configuration = true"
    )
    return database


def shape_of(kind: Any) -> Any:
    """Return a type as JSON: an object for a struct, a list of one for a list, and otherwise its name."""
    if kind.id == "struct":
        return {name: shape_of(child) for name, child in kind.children}
    return [shape_of(kind.children[0][1])] if kind.id == "list" else str(kind)


def run(database: duckdb.DuckDBPyConnection, sql: str, values: list[Any]) -> dict[str, Any]:
    try:
        result = database.execute(sql, values)
        columns = {column[0]: shape_of(column[1]) for column in result.description or []}
        return {"columns": columns, "rows": result.fetchall()}
    except (duckdb.OutOfMemoryException, MemoryError):
        sys.exit(1)
    except duckdb.Error as error:
        return {"error": str(error)}


def main(megabytes: int, seconds: float) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS refuses this, so only DuckDB's own limit applies there
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes * 1_000_000,) * 2)
    database = None
    for line in sys.stdin:
        request = json.loads(line)
        reply = {}
        if "open" in request:
            database = connect(request["open"], megabytes)
        elif "sql" in request and database:
            signal.setitimer(signal.ITIMER_REAL, seconds)  # the signal has no handler, so it ends the process
            reply = run(database, request["sql"], request["values"])
            signal.setitimer(signal.ITIMER_REAL, 0)
        else:
            database = None
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
