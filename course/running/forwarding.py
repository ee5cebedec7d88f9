"""Lets a command with a private loopback reach one server of ours that listens outside it.

A small program opens a listening socket inside the private network and sends it to us. A socket stays in
the network where it was opened, so we can accept the command's connections and pass their bytes on.
"""

import select
import socket
from contextlib import suppress
from threading import Thread
from typing import Any

from sandbox import Sandbox
from sandbox.process import Completed

SEND_LISTENER = """
import os, socket, sys
port, channel, *command = sys.argv[1:]
with socket.socket(fileno=int(channel)) as out, socket.create_server(("127.0.0.1", int(port))) as listener:
    socket.send_fds(out, [b"."], [listener.fileno()])
os.execvp(command[0], command)
"""


def run_with_port(sandbox: Sandbox, port: int, command: list[str], timeout: float, **more: Any) -> Completed:
    """Run a command that reaches our server on this port of 127.0.0.1, and nothing else outside."""
    if not (port and sandbox.has_private_loopback):  # on the machine's own network, it reaches it anyway
        return sandbox.run(command, timeout, **more)
    ours, theirs = socket.socketpair()
    Thread(target=_accept_connections, args=(ours, port), daemon=True).start()
    with theirs:  # closing this end stops the thread
        first = [
            str(sandbox.interpreter.path),
            "-I",
            "-S",
            "-c",
            SEND_LISTENER,
            str(port),
            str(theirs.fileno()),
        ]
        return sandbox.run([*first, *command], timeout, pass_fds=[theirs.fileno()], **more)


def _accept_connections(channel: socket.socket, port: int) -> None:
    with channel, suppress(OSError):
        for descriptor in socket.recv_fds(channel, 1, 1)[1]:  # there is none if the program failed
            with socket.socket(fileno=descriptor) as listener:
                while channel not in select.select([channel, listener], [], [])[0]:
                    Thread(target=_relay, args=(listener.accept()[0], port), daemon=True).start()


def _relay(inside: socket.socket, port: int) -> None:
    with inside, suppress(OSError), socket.create_connection(("127.0.0.1", port)) as outside:
        replies = Thread(target=_copy, args=(outside, inside), daemon=True)
        replies.start()
        _copy(inside, outside)
        replies.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
