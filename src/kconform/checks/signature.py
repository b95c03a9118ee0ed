"""The count, type, shape, dtype and device of what a kernel returns."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from kconform.checks.copies import Copies
from kconform.checks.device import Device
from kconform.verdict.interface import Signature, Tensors

if TYPE_CHECKING:
    from kconform.results.records import Check


@dataclass(eq=False)
class Finding(Exception):
    check: Check
    message: str


def counted(returned: Any, names: Sequence[str], where: str = "") -> dict[str, Any]:
    """The results by name, if there are as many as there should be."""
    several = isinstance(returned, (tuple, list))
    results = list(returned) if several else [returned]
    if len(results) != len(names) or (several and len(names) == 1):
        wanted = "one tensor" if len(names) == 1 else f"{len(names)} tensors ({', '.join(names)})"
        got = f"a {type(returned).__name__} of {len(results)}" if several else type(returned).__name__
        raise Finding("signature", f"{where}expected {wanted}, got {got}")
    return dict(zip(names, results, strict=True))


def unpacked(returned: Any, names: Sequence[str], device: Device) -> Tensors:
    results = counted(returned, names)
    for name, result in results.items():
        require_plain(name, result)
        if result.layout != torch.strided or result.is_nested:
            raise Finding("signature", f"{name}: expected a dense tensor")
        if not device.holds(result):
            raise Finding("signature", f"{name}: expected on {device.name}, got on {result.device}")
    return results


def require_plain(name: str, result: object) -> None:
    """A subclass could compute only when it is read, or show us other values than a model would get."""
    if type(result) not in (torch.Tensor, torch.nn.Parameter):
        wanted = "a plain tensor, not a subclass" if isinstance(result, torch.Tensor) else "a tensor"
        raise Finding("signature", f"{name}: expected {wanted}, got {type(result).__name__}")


def output_bytes(signatures: Mapping[str, Signature], copies: Copies) -> tuple[int, ...]:
    return tuple(
        math.prod(copies.output_shape(each.shape)) * each.dtype.itemsize for each in signatures.values()
    )


def mismatches(outputs: Tensors, signatures: Mapping[str, Signature], copies: Copies) -> list[Finding]:
    """Those that leave the values fit to be judged: a float dtype that is too wide. Raises the others."""
    found = []
    for name, signature in signatures.items():
        shape, dtype = list(outputs[name].shape), outputs[name].dtype
        if shape != (wanted := copies.output_shape(signature.shape)):
            raise Finding("signature", f"{name}: expected shape {wanted}, got {shape}")
        if dtype != signature.dtype and not (signature.any_integer and "int" in str(dtype)):
            found.append(Finding("signature", f"{name}: expected dtype {signature.dtype}, got {dtype}"))
            both_float = dtype.is_floating_point and signature.dtype.is_floating_point
            if not both_float or dtype.itemsize <= signature.dtype.itemsize:
                raise found[-1]
    return found
