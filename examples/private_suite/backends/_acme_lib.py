"""Plays the vendor's library. It has one bug, on purpose, which acme.expect.yaml lists."""

from __future__ import annotations

import torch
from torch import Tensor

VERSION = "1.0.0"


def norm(epsilon: float, gamma: Tensor, values: Tensor) -> Tensor:
    wide = values.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + epsilon).rsqrt() * gamma).to(values.dtype)


def squash(values: Tensor, limit: float) -> Tensor:
    whole_vectors = values.shape[-1] // 8 * 8
    body, tail = values[..., :whole_vectors], values[..., whole_vectors:]
    return torch.cat([((body.float() / limit).tanh() * limit).to(values.dtype), tail], -1)
