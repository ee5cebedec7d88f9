"""Runs in the sandbox, on the build's Python: start_build.py PORT SCRIPT ARGUMENT...

It runs the script so that each request from an SDK goes to our server on 127.0.0.1, whatever address the
build names. The SDKs send their requests with httpx or httpx2, so that is where the address is replaced.
"""

import atexit
import gc
import os
import runpy
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


def redirect(client_class: Any, port: int) -> None:
    real_send = client_class.send

    def send(client: Any, request: Any, **options: Any) -> Any:
        request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=port)
        return real_send(client, request, **options)

    client_class.send = send


class RedirectOnImport:
    """An import hook. It leaves the import itself to the build, which may need only one of the libraries."""

    def __init__(self, port: int) -> None:
        self.port = port

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name in ("httpx", "httpx2") else None
        if spec is None:
            return None
        loader: Any = spec.loader
        real_exec_module = loader.exec_module

        def exec_module(module: Any) -> None:
            real_exec_module(module)
            redirect(module.Client, self.port)
            redirect(module.AsyncClient, self.port)

        loader.exec_module = exec_module
        return spec


if __name__ == "__main__":
    # Most of a run is the import of an SDK, and the garbage collector would spend much time on its objects.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.meta_path.insert(0, RedirectOnImport(int(sys.argv[1])))
    sys.argv = sys.argv[2:]
    sys.path[0] = os.getcwd()
    runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")
