"""From a case to its input tensors, on the CPU and rounded to their dtypes."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import torch

from kconform.contract.case import Case
from kconform.contract.layouts import GRADIENT, UPSTREAM, expanded_axes
from kconform.contract.op import Arguments, CaseSettings, Op
from kconform.contract.operands import Built, Operand
from kconform.raw import raw_bytes
from kconform.stream import Stream

# What float16 gradients may reach before their random factors, which stay below 64.
_FLOAT16_GRADIENT_ROOM = 1024
# The spread of an integer operand whose float twin has a spread of 1.
_INTEGER_SPREAD = 8
# A sum of this many random signs, and each part of it, stays far below the 256 up to which bfloat16 counts.
_SPARSE_TERMS = 512


def operands(op: Op, settings: CaseSettings) -> dict[str, Operand]:
    return operands_among(op.describe(settings))


def operands_among(described: Arguments) -> dict[str, Operand]:
    return {name: value for name, value in described.items() if isinstance(value, Operand)}


def footprint(op: Op, settings: CaseSettings) -> int:
    """The elements of the inputs and of the reference's largest intermediate: a measure of cost."""
    return sum(operand.elements for operand in operands(op, settings).values()) + op.scratch(settings)


class CaseInputs:
    """No tensor is made until it is asked for, so a case that a kernel refuses costs little."""

    def __init__(self, op: Op, case: Case) -> None:
        self.op = op
        self.settings = case.settings()
        self.described = op.describe(self.settings)
        self.differentiated = tuple(
            name for name in op.differentiable if case.backward and self._is_float(self.described.get(name))
        )
        self.float_dtype = self.settings.dtype if self.settings.dtype.is_floating_point else torch.float32
        """Of a float result, unless the op declares another."""
        self.declared_dtypes = op.output_dtypes(self.settings)
        self._expanded = {name: case.layouts[name] for name in case.expanded}

    @property
    def has_like_terms(self) -> bool:
        """Whether expanded operands make sums of equal terms, whose errors add up and do not cancel."""
        floats = [name for name in self._expanded if self._is_float(self.described.get(name))]
        return len(floats) + (UPSTREAM in self._expanded) > 1 or any(map(self._has_constant_rows, floats))

    @property
    def is_degenerate(self) -> bool:
        """Whether expanding has widened its limits, or may have spoilt a mask or a list of distinct ids."""
        return self.has_like_terms or any(map(self._has_constant_rows, self._expanded.keys() - {UPSTREAM}))

    def _has_constant_rows(self, name: str) -> bool:
        shape = self.described[name].shape
        return len(shape) - 1 in expanded_axes(shape, self._expanded[name])

    def _is_float(self, value: object) -> bool:
        return value is not None and self.dtype_of_operand(value).is_floating_point

    def dtype_of_operand(self, operand: object) -> torch.dtype:
        return getattr(operand, "dtype", None) or self.settings.dtype

    def dtype_of_result(self, name: str) -> torch.dtype:
        """The dtype whose rounding a float output or gradient has had."""
        if name.startswith(GRADIENT):
            return self.dtype_of_operand(self.described[name.removeprefix(GRADIENT)])
        return self.declared_dtypes.get(name, self.float_dtype)

    @cached_property
    def footprint(self) -> int:
        return footprint(self.op, self.settings)

    @cached_property
    def arguments(self) -> Arguments:
        """The described arguments, with a tensor for each operand."""
        return {
            name: self._tensor(name, value) if isinstance(value, Operand) else value
            for name, value in self.described.items()
        }

    def _tensor(self, name: str, operand: Operand) -> torch.Tensor:
        stream, dtype = self.settings.stream(name), self.dtype_of_operand(operand)
        values = operand.make(stream, self.settings.profile)
        if not (operand.dtype or dtype.is_floating_point or isinstance(operand, Built)):
            values = _as_integers(values, stream, dtype)
        if operand.edit:
            values = operand.edit(values, stream)
        if self.settings.profile.is_sparse and dtype.is_floating_point and not isinstance(operand, Built):
            values = _sparse(values, stream) if name == self.op.arguments[0] else _signs(values)
        if values.shape != operand.shape:
            raise ValueError(f"{name} is declared as {operand.shape} but built as {tuple(values.shape)}")
        values = values.to(dtype)
        return self._as_expanded(name, values).contiguous()

    def upstream(self, name: str, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        """The upstream gradient of the output `name`."""
        distribution, expanded = self.settings.profile, UPSTREAM in self._expanded
        exponent = distribution.upstream_exponent
        if self.settings.dtype == torch.float16:
            # A weight's gradient sums over every row, and must stay in range. Equal rows add up faster.
            rows = max(1, math.prod(shape[:-1]))
            growth = distribution.peak() * (rows if expanded else math.sqrt(rows))
            exponent = min(exponent, math.frexp(_FLOAT16_GRADIENT_ROOM / growth)[1] - 1)
        values = self.settings.stream(GRADIENT + name).normal(shape).mul_(2.0**exponent)
        if distribution.is_sparse:
            values = _sparse(values, self.settings.stream(f"zeros of {GRADIENT}{name}"))
        if shape and shape[-1] < max(shape):
            # For the sums over rows that make a weight's gradient.
            distribution.weigh_end(values)
        values = values.to(dtype)
        return self._as_expanded(UPSTREAM, values).contiguous()

    def _as_expanded(self, operand: str, values: torch.Tensor) -> torch.Tensor:
        """With the first slice repeated along each axis whose stride will be 0."""
        for axis in expanded_axes(values.shape, self._expanded.get(operand, "contiguous")):
            values = values.narrow(axis, 0, 1).expand_as(values)
        return values


def _signs(values: torch.Tensor) -> torch.Tensor:
    return torch.ones_like(values).copysign(values)


def _sparse(values: torch.Tensor, stream: Stream) -> torch.Tensor:
    """0 and ±1. The ends of the longest axis, which loops lose, have no zeros."""
    longest = max(values.shape, default=1)
    kept = stream.chance(min(0.75, _SPARSE_TERMS / max(1, longest)), values.shape)
    if values.dim() and values.numel():
        kept.movedim(values.shape.index(longest), 0)[[0, -1]] = True
    return _signs(values) * kept


def _as_integers(values: torch.Tensor, stream: Stream, dtype: torch.dtype) -> torch.Tensor:
    if dtype == torch.bool:
        return values > 0
    limits = torch.iinfo(dtype)
    scaled = (values if limits.min else values.abs()).double() * _INTEGER_SPREAD
    whole = scaled.round().clamp(-(2.0**62), 2.0**62).long()
    # Low bits that no float of this size holds, so that a detour through one shows.
    whole += stream.integers(256, whole.shape) * (whole.abs() >= 1 << 24)
    return whole.clamp(limits.min, limits.max)


def hash_tensors(values: Mapping[str, object], earlier: str = "") -> str:
    digest = hashlib.sha256(earlier.encode())
    for name, value in values.items():
        if isinstance(value, torch.Tensor):
            digest.update(f"{name}{tuple(value.shape)}{value.dtype}".encode())
            digest.update(raw_bytes(value))
    return digest.hexdigest()[:16]
