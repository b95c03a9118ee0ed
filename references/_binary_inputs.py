"""The operands of `binary`: their shapes, their dtypes and their values."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, partial

import torch
from torch import Tensor

from kconform.contract import CaseSettings, Choice, Data, Flag, Operand, Param, Real, Stream

from . import _numbers, _tensors

_ALONG = Choice((*_tensors.DIMS.choices, "one", "scalar"), "all")
_DTYPE = Choice(("same", *_tensors.DTYPES), "same")
PARAMS: dict[str, Param] = {
    # The axes along which an operand varies. `one` has a size of 1 on all, and `scalar` is 0-d.
    "a_along": _ALONG,
    "b_along": _ALONG,
    # Leaves out an operand's leading axes along which it does not vary.
    "trimmed": Flag(),
    # The case's dtype is the one that these promote to.
    "a_dtype": _DTYPE,
    "b_dtype": _DTYPE,
    "numbers": Choice(("data", "whole", "wide", "close", "special"), "data"),
    # All of b is this number.
    "b_value": Real(None),
}
_SPECIAL = (0.1, 0.5, 1, 2, 3, 7, 49, 1e-3, 2.0**-24, 1e-30, 255, 6e4, 1e30)
# The largest bases and exponents whose powers fit.
_POWERS = {torch.int64: (28, 13), torch.int32: (21, 7), torch.int8: (5, 3), torch.uint8: (6, 3)}


def shape(case: CaseSettings, name: str) -> tuple[int, ...]:
    along, sizes = getattr(case, f"{name}_along"), _tensors.shape(case)
    if along in ("all", "scalar") or not sizes:
        return sizes if along == "all" else ()
    named = _tensors.AXES[len(sizes) - 1 :] if along == "last" else along.split("_")
    spans = [axis in named for axis in _tensors.AXES[: len(sizes)]]
    first = [*spans[:-1], True].index(True) if case.trimmed else 0
    return tuple(size if span else 1 for size, span in zip(sizes, spans, strict=True))[first:]


def dtype(case: CaseSettings, name: str) -> torch.dtype:
    named = getattr(case, f"{name}_dtype")
    return case.dtype if named == "same" else getattr(torch, named)


@cache
def _promoted(*operands: tuple[torch.dtype, bool]) -> torch.dtype:
    a, b = (torch.empty((1,) * has_axes, dtype=each) for each, has_axes in operands)
    return torch.result_type(a, b)


def promoted(dtypes: Iterable[torch.dtype], ranks: Iterable[int]) -> torch.dtype:
    """A 0-d operand counts only if it is of a higher kind: bool, integer, float."""
    return _promoted(*zip(dtypes, map(bool, ranks), strict=True))


def common_dtype(case: CaseSettings) -> torch.dtype:
    return promoted([dtype(case, name) for name in "ab"], [len(shape(case, name)) for name in "ab"])


def operand(case: CaseSettings, name: str) -> Operand:
    power = 0.5 if case.fn in ("mul", "pow") else 1.0
    return Data(shape(case, name), power, dtype=dtype(case, name), edit=partial(_values, case, name))


def _values(case: CaseSettings, name: str, data: Tensor, stream: Stream) -> Tensor:
    own, common = dtype(case, name), common_dtype(case)
    if case.fn == "div" and not common.is_floating_point:
        common = torch.float32
    if own.is_floating_point:
        x = _floats(case, name, data.double(), stream)
        # float32's subnormals are left out, since devices differ on them.
        x = x.where(~((x.abs() < _numbers.SMALLEST_NORMAL) & (x != 0)), 1.0)
        top = min(_numbers.largest(own), _numbers.largest(common))
        # Exact in both dtypes, so that it does not matter whether a kernel converts an operand first.
        return x.where(x.isinf(), x.clamp(-top, top)).to(own).to(common).to(own)
    x = _integers(case, name, data.double(), stream).clamp(*_numbers.integer_range(own))
    if common.is_floating_point:
        return _numbers.exact_in(x, common)
    least, most = _numbers.integer_range(common)
    x = x.clamp(least, most)
    if case.fn not in ("remainder", "floor_divide"):
        return x
    # C defines neither a division by zero nor that of the least integer by -1.
    if name == "b":
        return x.where((x != 0) & ((x != -1) | (case.numbers != "special")), 1)
    return x if case.numbers == "special" or not least else x.clamp_min(least + 1)


def _signs(shape: torch.Size, stream: Stream) -> Tensor:
    return stream.integers(2, shape) * 2 - 1


def _drawn(values: Tensor, shape: torch.Size, stream: Stream) -> Tensor:
    return values[stream.integers(len(values), (shape.numel(),))].view(shape)


def _floats(case: CaseSettings, name: str, data: Tensor, stream: Stream) -> Tensor:
    own, size = dtype(case, name), data.shape
    if name == "b" and case.b_value is not None:
        return torch.full_like(data, case.b_value)
    if case.numbers == "special":
        return _drawn(_numbers.special_floats(own, (*_SPECIAL, _numbers.largest(own))), size, stream).double()
    if case.fn == "pow":
        return _exponents(case, data, stream) if name == "b" else _bases(case, data, stream)
    if case.numbers == "whole":
        # Exact multiples and ties. Dividends reach the last whole numbers that the dtype tells apart.
        divides = name == "a" and case.fn in ("remainder", "floor_divide")
        most = round(min(2 / torch.finfo(own).eps * 4, 2**23)) if divides else 64
        whole = stream.integers(most, size) >> stream.integers(most.bit_length() - 2, size)
        return (whole * _signs(size, stream)).double()
    if case.numbers == "wide":
        return _spread(data, 14 if own == torch.float16 else 60, stream)
    if case.numbers == "close":
        centres = _drawn(torch.tensor([1, -1, 1e-4, -300.0], dtype=own), size, stream)
        return _numbers.stepped(centres, stream.integers(3, size) - 1).double()
    return _few(case, data) if case.fn == "eq" else data


def _few(case: CaseSettings, data: Tensor) -> Tensor:
    """Few distinct values, so that some pairs are equal."""
    return (data / case.profile.magnitude()).round() * case.profile.magnitude()


def _spread(data: Tensor, exponent: int, stream: Stream) -> Tensor:
    scales = torch.tensor([2.0**each for each in range(-exponent, exponent + 1)], dtype=torch.float64)
    return data * _drawn(scales, data.shape, stream)


def _bases(case: CaseSettings, data: Tensor, stream: Stream) -> Tensor:
    if case.numbers == "whole":
        return (data * 4).round() / 2
    if case.numbers == "close":
        return 1 + stream.normal(data.shape).double() / 256
    return (_spread(data, 12, stream) if case.numbers == "wide" else data).abs()


def _exponents(case: CaseSettings, data: Tensor, stream: Stream) -> Tensor:
    normal = stream.normal(data.shape).double()
    if case.numbers in ("whole", "close"):
        return (normal * (2 if case.numbers == "whole" else 64)).round()
    # The backward subtracts 1 in the exponent's own dtype, which must be exact where that is the narrower.
    return normal if dtype(case, "b") == case.dtype else (normal * 16).round() / 16


def _integers(case: CaseSettings, name: str, data: Tensor, stream: Stream) -> Tensor:
    own, size = dtype(case, name), data.shape
    if own == torch.bool:
        return (data > 0).long()
    if case.fn == "pow":
        x = _integer_powers(case, name, size, stream)
    elif case.numbers == "special":
        return _drawn(_numbers.special_integers(own), size, stream).long()
    elif case.numbers == "wide":
        count = size.numel()
        return _numbers.whole_range(own, count, stream)[stream.permutation(count)].view(size).long()
    elif case.numbers == "close":
        # Alike in their high bits, or in their low ones.
        top = _numbers.integer_range(own)[1] // 2 + 1
        return _drawn(torch.tensor([0, top, top // 2, -top]), size, stream) + stream.integers(3, size)
    elif case.numbers == "whole" or case.fn == "eq":
        x = stream.integers(7, size) - 3
    else:
        x = (data * 8).round().clamp(-(2.0**62), 2.0**62).long()
        x = x + stream.integers(256, size) * (x.abs() >= 1 << 24)
    return x.abs() if own == torch.uint8 else x


def _integer_powers(case: CaseSettings, name: str, size: torch.Size, stream: Stream) -> Tensor:
    base, exponent = _POWERS.get(case.dtype, (4, 4))
    if case.numbers == "wide" and case.dtype in _POWERS:
        base, exponent = 2, 8 * case.dtype.itemsize - 2
    # A negative power of an integer is cut toward zero, and that of zero is not defined.
    inverts = case.numbers == "special" or case.dtype.is_floating_point
    if name == "b":
        return stream.integers(exponent + 1, size) * (_signs(size, stream) if inverts else 1)
    return (stream.integers(base + 1 - inverts, size) + inverts) * _signs(size, stream)
