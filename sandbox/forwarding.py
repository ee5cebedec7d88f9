"""Lets a command with a private loopback reach one server of ours that listens outside it.

The launcher opens a listening socket inside the private network and sends it to us. A socket stays in
the network where it was opened, so we can accept the command's connections and pass their bytes on.
"""

import select
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread


@contextmanager
def forwarding(port: int) -> Iterator[int]:
    """Yield the file descriptor on which the launcher must send its listening socket."""
    ours, launchers = socket.socketpair()
    Thread(target=_accept_connections, args=(ours, port), daemon=True).start()
    with launchers:  # closing this end stops the thread
        yield launchers.fileno()


def _accept_connections(channel: socket.socket, port: int) -> None:
    with channel, suppress(OSError):
        for descriptor in socket.recv_fds(channel, 1, 1)[1]:  # there is none if the launcher failed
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
