"""Messages with tensors in them, between a worker and an oracle."""

from __future__ import annotations

import io
import pickle
import socket
import struct
from typing import Any

import torch

from kconform.raw import raw_bytes

_LENGTH = struct.Struct("Q")


class _Pickler(pickle.Pickler):
    """Tensors go beside the pickle, as bare memory, so that nothing of a kernel's travels with them."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.tensors: list[torch.Tensor] = []

    def persistent_id(self, value: object) -> object:
        if not isinstance(value, torch.Tensor):
            return None
        self.tensors.append(value)
        return tuple(value.shape), value.dtype


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytearray, peer: socket.socket) -> None:
        super().__init__(io.BytesIO(data))
        self._peer = peer

    def persistent_load(self, description: Any) -> torch.Tensor:
        tensor = torch.empty(description[0], dtype=description[1])
        _fill(self._peer, raw_bytes(tensor))
        return tensor


def send_tensors(peer: socket.socket, message: object) -> None:
    pickler = _Pickler(data := io.BytesIO())
    pickler.dump(message)
    peer.sendall(_LENGTH.pack(data.tell()) + data.getvalue())
    for tensor in pickler.tensors:
        peer.sendall(raw_bytes(tensor))


def receive_tensors(peer: socket.socket) -> Any:
    _fill(peer, memoryview(length := bytearray(_LENGTH.size)))
    _fill(peer, memoryview(data := bytearray(*_LENGTH.unpack(length))))
    return _Unpickler(data, peer).load()


def _fill(peer: socket.socket, memory: memoryview) -> None:
    while len(memory):
        if not (received := peer.recv_into(memory, 0, socket.MSG_WAITALL)):
            raise EOFError
        memory = memory[received:]
