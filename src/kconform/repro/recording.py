"""A case's inputs, expected values and limits, as the literals that a reproducer holds."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from kconform.backend import Kernel
from kconform.checks.examine import other_arguments
from kconform.contract.case import Case
from kconform.errors import InputError
from kconform.verdict.blocks import flat, magnitude
from kconform.verdict.compare import Limits
from kconform.verdict.judge import limits_at
from kconform.verdict.problem import Problem
from kconform.verdict.spread import SIGMAS

# Up to this many elements are written as numbers, for people to read.
_MOST_NUMBERS = 128
_WIDTH = 110


def record(kernel: Kernel, problem: Problem, case: Case) -> dict[str, Any]:
    """What one process needs."""
    op = problem.op
    return {
        # An op's `restate` gets every argument, also those that the kernel does not take.
        "arguments": _arguments(None if op.restate else kernel, problem.arguments),
        "layouts": dict(case.layouts),
        "copies": case.copies,
        "other_arguments": None
        if case.after is None
        else _arguments(kernel, other_arguments(kernel, op, case)),
        "outputs": {
            name: (_name(each.dtype), list(each.shape)) for name, each in problem.truth.signatures.items()
        },
        "differentiated": problem.differentiated,
        "upstream": {name: _encoded(each) for name, each in problem.upstream.items()},
        "expected": {name: _expected(problem, case, name) for name in problem.truth.expected},
        "op": {name: tuple(getattr(op, name)) for name in ("differentiable", "overwrites", "rowwise")},
    }


def _arguments(kernel: Kernel | None, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _encoded(value) for name, value in arguments.items() if not kernel or kernel.takes(name)}


def _expected(problem: Problem, case: Case, name: str) -> dict[str, Any]:
    expected = problem.truth.expected[name]
    if not expected.numel():
        return {"values": _encoded(expected)}
    automatic = not (case.tolerance or problem.is_exact(name))
    explicit = case.tolerance and not problem.is_exact(name)
    limits = Limits(tolerance=case.tolerance) if explicit else limits_at(problem, name)
    limit = torch.tensor(limits.of(magnitude(flat(expected)), slice(None))).view(expected.shape)
    return {
        "values": _encoded(expected),
        "limit": _encoded(limit),
        "rms": limits.rms(expected.numel()) / SIGMAS,
        "rounded_to": _encoded(problem.dtype_of(name)) if automatic else None,
    }


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _encoded(value: object) -> object:
    if isinstance(value, torch.dtype):
        return {"dtype": _name(value)}
    if isinstance(value, torch.Tensor):
        tensor: dict[str, object] = {"dtype": _name(value.dtype), "shape": list(value.shape)}
        if value.numel() <= _MOST_NUMBERS:
            return tensor | {
                "values": (value.double() if value.is_floating_point() else value).flatten().tolist()
            }
        raw = value.contiguous().view(-1).view(torch.uint8).numpy().tobytes()
        return tensor | {"packed": base64.b64encode(zlib.compress(raw, 1))}
    return _plain(value)


def _plain(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise InputError(f"an argument of the type {type(value).__name__} cannot be written as a literal")


def literal(value: object, indent: str = "") -> str:
    """Python source for nested literals. It needs the names `nan` and `inf`."""
    inner = indent + "    "
    if isinstance(value, bytes):
        lines = (f"{inner}{value[at : at + _WIDTH]!r}\n" for at in range(0, len(value), _WIDTH))
        return f"(\n{''.join(lines)}{indent})"
    if isinstance(value, dict):
        items = [f"{key!a}: {literal(each, inner)}" for key, each in value.items()]
        opening, closing = "{}"
    elif isinstance(value, list):
        items = [literal(each, inner) for each in value]
        opening, closing = "[]"
    else:
        return ascii(value)
    if sum(len(item) + 2 for item in items) < _WIDTH - len(inner) - 16 and not any(
        "\n" in item for item in items
    ):
        return opening + ", ".join(items) + closing
    rows = items if isinstance(value, dict) else _filled(items, _WIDTH - len(inner))
    return f"{opening}\n{''.join(f'{inner}{row},{chr(10)}' for row in rows)}{indent}{closing}"


def _filled(items: list[str], width: int) -> Iterator[str]:
    row = items[0]
    for item in items[1:]:
        if len(row) + len(item) + 3 > width:
            yield row
            row = item
        else:
            row += f", {item}"
    yield row
