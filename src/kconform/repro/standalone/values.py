"""Tensors and dtypes as they are written in a reproducer: plain literals, which run no code."""

from __future__ import annotations

import base64
import zlib
from typing import Any

import torch


def decoded(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    dtype = getattr(torch, value["dtype"])
    if "shape" not in value:
        return dtype
    if "packed" not in value:
        wide = torch.tensor(value["values"], dtype=torch.float64 if dtype.is_floating_point else dtype)
        return wide.to(dtype).view(value["shape"])
    raw = bytearray(zlib.decompress(base64.b64decode(value["packed"])))
    return torch.frombuffer(raw, dtype=torch.uint8).view(dtype).view(value["shape"])


def all_decoded(values: dict[str, Any]) -> dict[str, Any]:
    return {name: decoded(value) for name, value in values.items()}
