"""Tensors and dtypes as plain Python literals, which run no code when they are read."""

from __future__ import annotations

import base64
import zlib
from typing import Any

import torch

from kconform.raw import raw_bytes
from kconform.verdict.interface import CaseError

# No argument or result can have this name.
_DTYPE = "torch.dtype"
# Up to this many elements are written as numbers, for people to read.
_MOST_NUMBERS = 128


def encoded(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return {_DTYPE: str(value).removeprefix("torch.")}
    if isinstance(value, torch.Tensor):
        tensor, flat = encoded(value.dtype) | {"shape": list(value.shape)}, value.contiguous().view(-1)
        if len(flat) <= _MOST_NUMBERS:
            return tensor | {"values": flat.tolist()}
        return tensor | {"packed": base64.b64encode(zlib.compress(raw_bytes(flat), 1))}
    if isinstance(value, dict):
        return {key: encoded(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(encoded, value))
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise CaseError(f"an argument of the type {type(value).__name__} cannot be written as a literal")


def decoded(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(map(decoded, value))
    if not isinstance(value, dict):
        return value
    if _DTYPE not in value:
        return {key: decoded(each) for key, each in value.items()}
    dtype = getattr(torch, value[_DTYPE])
    if "packed" in value:
        raw = bytearray(zlib.decompress(base64.b64decode(value["packed"])))
        return torch.frombuffer(raw, dtype=torch.uint8).view(dtype).view(value["shape"])
    return torch.tensor(value["values"], dtype=dtype).view(value["shape"]) if "values" in value else dtype
