from __future__ import annotations

import math

from torch import Tensor

from kconform.contract import Choice

ACTIVATIONS = Choice(("relu", "silu", "gelu", "gelu_tanh"))


def activate(x: Tensor, kind: str) -> Tensor:
    if kind == "relu":
        return x.relu()
    if kind == "silu":
        return x * x.sigmoid()
    if kind == "gelu":
        return x / 2 * (1 + (x * math.sqrt(0.5)).erf())
    return x / 2 * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())
