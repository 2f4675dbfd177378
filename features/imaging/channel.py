"""Pickled messages over a socket, between the decoder pool and one of its processes."""

import pickle
import socket
from types import SimpleNamespace
from typing import Any


def pack(message: object) -> list[bytes]:
    """The whole message, so that one that cannot be pickled is never half sent.

    pickle hands large bytes and arrays to ``write`` as they are, so they are not copied.
    """
    pieces: list[bytes] = []
    pickle.dump(message, SimpleNamespace(write=pieces.append), pickle.HIGHEST_PROTOCOL)
    return pieces


class Channel:
    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)
        # Room for a whole request, so that the two ends need not take turns to pass it.
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 << 20)
        self._socket = end
        self._reader = end.makefile("rb")

    def send(self, pieces: list[bytes]) -> None:
        for piece in pieces:
            self._socket.sendall(pickle.PickleBuffer(piece).raw())

    def receive(self) -> Any:
        return pickle.load(self._reader)

    def close(self) -> None:
        self._reader.close()
        self._socket.close()
