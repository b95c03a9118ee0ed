"""From a case to its input tensors, on the CPU and rounded to their dtypes."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence

import torch

from kconform.contract.layouts import expanded_axis
from kconform.contract.op import Arguments, CaseSettings
from kconform.contract.operands import Operand

# What float16 gradients may reach before their random factors, which stay below 64.
_FLOAT16_GRADIENT_ROOM = 1024


def make_arguments(described: Arguments, axes: CaseSettings, expanded: Iterable[str]) -> Arguments:
    """The described arguments with a tensor for each operand."""
    arguments = dict(described)
    for name, operand in described.items():
        if isinstance(operand, Operand):
            stream = axes.stream(name)
            values = operand.make(stream, axes.profile)
            if operand.edit:
                values = operand.edit(values, stream)
            if values.shape != operand.shape:
                raise ValueError(f"{name} is declared as {operand.shape} but built as {tuple(values.shape)}")
            values = values.to(operand.dtype or axes.dtype)
            arguments[name] = _repeat_first_slice(values) if name in expanded else values.contiguous()
    return arguments


def make_upstream(
    name: str, shape: Sequence[int], dtype: torch.dtype, axes: CaseSettings, expanded: bool
) -> torch.Tensor:
    """The upstream gradient of the output `name`."""
    exponent = axes.profile.upstream_exponent
    if axes.dtype == torch.float16:
        # A weight's gradient sums over every row, and must stay in range. Equal rows add up faster.
        rows = max(1, math.prod(shape[:-1]))
        growth = axes.profile.peak() * (rows if expanded else math.sqrt(rows))
        exponent = min(exponent, math.frexp(_FLOAT16_GRADIENT_ROOM / growth)[1] - 1)
    values = axes.stream(f"grad {name}").normal(shape).mul_(2.0**exponent)
    if shape and shape[-1] < max(shape):
        # For the sums over rows that make a weight's gradient.
        axes.profile.weigh_end(values)
    values = values.to(dtype)
    return _repeat_first_slice(values) if expanded else values


def _repeat_first_slice(values: torch.Tensor) -> torch.Tensor:
    axis = expanded_axis(values.shape)
    return values if axis is None else values.narrow(axis, 0, 1).expand_as(values).contiguous()


def hash_inputs(values: Mapping[str, object], earlier: str = "") -> str:
    digest = hashlib.sha256(earlier.encode())
    for name, value in values.items():
        if isinstance(value, torch.Tensor):
            digest.update(f"{name}{tuple(value.shape)}{value.dtype}".encode())
            if value.numel():
                digest.update(value.view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]
