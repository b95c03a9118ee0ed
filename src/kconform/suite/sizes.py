"""An op's sizes: completing them, checking their constraints, and changing one while keeping them."""

from __future__ import annotations

from collections.abc import Mapping

from kconform.contract.inputs import footprint as footprint
from kconform.contract.inputs import operands as operands
from kconform.contract.op import Op

MAX_ELEMENTS = 1 << 36
"""In one tensor."""

Sizes = dict[str, int]


def completed(op: Op, given: Mapping[str, int]) -> Sizes:
    sizes: Sizes = {}
    for name, size in op.shapes.items():
        if name in given:
            sizes[name] = given[name]
        elif size.default is None:
            raise ValueError(f"{op.name} needs the size {name!r} under shapes")
        else:
            sizes[name] = sizes[size.default] if isinstance(size.default, str) else size.default
    return sizes


def broken_constraint(op: Op, sizes: Mapping[str, int]) -> str | None:
    for name, size in op.shapes.items():
        value = sizes[name]
        if value < size.minimum:
            return f"{name} must be at least {size.minimum}, not {value}"
        if size.maximum is not None and value > size.maximum:
            return f"{name} must be at most {size.maximum}, not {value}"
        if value % size.multiple:
            return f"{name} must be a multiple of {size.multiple}, not {value}"
        if size.divides and sizes[size.divides] % value:
            return f"{name} ({value}) must divide {size.divides} ({sizes[size.divides]})"
        if size.at_most and value > sizes[size.at_most]:
            return f"{name} ({value}) must be at most {size.at_most} ({sizes[size.at_most]})"
    return None


def resized(op: Op, sizes: Mapping[str, int], changes: Mapping[str, int]) -> Sizes | None:
    """`sizes` with those changes, and the sizes tied to them moved to fit. None if nothing fits."""
    new = dict(sizes)
    for name, value in changes.items():
        new[name] = value + -value % op.shapes[name].multiple
    for name, size in op.shapes.items():
        if (whole := size.divides) and new[name] and new[whole] % new[name]:
            if name in changes and whole not in changes:
                new[whole] = new[name] * (sizes[whole] // sizes[name])
            else:
                new[name] = max(part for part in range(1, new[name] + 1) if new[whole] % part == 0)
        if bound := size.at_most:
            if name in changes and bound not in changes:
                new[bound] = max(new[bound], new[name])
            elif new[name] > new[bound] or (name not in changes and sizes[name] == sizes[bound]):
                new[name] = new[bound] - new[bound] % size.multiple
    return None if broken_constraint(op, new) else new
