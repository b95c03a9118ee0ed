"""The noise model: run a reference with every intermediate off by one rounding error.

Each result is taken to be stored in the case's dtype, unless it is made inside `in_float32()`.
Sums, products of matrices and library functions get the further errors that they have on real devices.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from kconform.stream import Stream


@dataclass(frozen=True)
class Precision:
    unit: float
    """The unit roundoff."""
    step: float
    """The error that underflow may add."""


# Devices flush float32 subnormals, and approximate exp gives up a little earlier still.
_FLUSHED = 2.0**-100
FLOAT32 = Precision(2.0**-24, _FLUSHED)
PRECISIONS = {
    torch.float16: Precision(2.0**-11, 2.0**-24),
    torch.bfloat16: Precision(2.0**-8, _FLUSHED),
    torch.float32: FLOAT32,
    # Twice the unit roundoff, since here the reference errs as much as the kernel.
    torch.float64: Precision(2.0**-52, _FLUSHED),
}

# These move, select or negate values, and so round nothing.
_EXACT = frozenset(
    """_to_copy _unsafe_view abs amax amin arange cat clamp clamp_max clamp_min clone constant_pad_nd copy
    empty empty_like eq fill flip full full_like gather index index_put index_select lift_fresh masked_fill
    max maximum min minimum neg new_empty new_empty_strided new_full new_ones new_zeros ones ones_like relu
    repeat repeat_interleave roll round scalar_tensor scatter select_backward sgn sign slice_backward sort
    split_with_sizes stack threshold_backward topk tril triu where zero zeros zeros_like""".split()  # noqa: SIM905
)
_PRODUCTS = frozenset({"mm", "bmm", "addmm", "baddbmm", "mv", "dot"})
_SUMS = frozenset({"sum", "mean"})

# The error of a device's library function in float32 unit roundoffs, from its argument and result.
# Fast versions are good to a few units of 1 rather than of the result, and lose more as the argument grows.
_LIBRARY: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor | float]] = {
    "exp": lambda x, y: y * (3 + x.abs().clamp_max(1e3)),
    "exp2": lambda x, y: y * 3,
    "log": lambda x, y: 4 + 3 * y.abs().clamp_max(1e3),
    "erf": lambda x, y: 6.0,
    "tanh": lambda x, y: 4.0,
    "sigmoid": lambda x, y: 3.0,
    # Each hides a sigmoid or an erf, times its first argument.
    **dict.fromkeys(("silu", "silu_backward", "gelu", "gelu_backward"), lambda x, y: x.abs() * 4),
    "sin": lambda x, y: 6 + x.abs(),
    "cos": lambda x, y: 6 + x.abs(),
    "rsqrt": lambda x, y: y * 3,
    "sqrt": lambda x, y: y * 3,
    "reciprocal": lambda x, y: y * 3,
    "div": lambda x, y: y * 2,
}

# A sum of K terms, added one by one, is off by about this many unit roundoffs times the root of K.
_SUM_GROWTH = 0.5
# From this many terms on, roundings that all go one way can outgrow that.
_ABSORBING_LENGTH = 64
# Past this many multiplications, the size of a product's terms is estimated from norms.
_EXACT_TERMS_WORK = 1 << 27

_POOL = 131_071  # A prime, so that the pool's period never lines up with a row.


@lru_cache(maxsize=24)
def _pool(dtype: torch.dtype, unit: float | None) -> torch.Tensor:
    """Uniform values in (-1, 1) or, given a unit, factors within that of 1. It holds two periods."""
    if dtype != torch.float64:
        return _pool(torch.float64, unit).to(dtype)
    if unit is not None:
        return 1 + unit * _pool(dtype, None)
    return ((Stream("noise").integers(1 << 24, (_POOL,)).double() + 0.5) / (1 << 23) - 1).repeat(2)


@lru_cache(maxsize=256)
def _dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _squared_norms(matrix: torch.Tensor, axis: int) -> torch.Tensor:
    if matrix.stride(axis) == 1:
        norms: torch.Tensor = torch.linalg.vector_norm(matrix, dim=axis, keepdim=True)
        return norms.square_()
    # Across rows, torch's norm is slow, and squaring all at once would double the memory.
    step = max(1, _POOL * matrix.shape[axis] // matrix.numel())
    return torch.stack([part.square().sum(axis, keepdim=True) for part in matrix.split(step, axis)]).sum(0)


_active: Disturbance | None = None


class Disturbance(TorchDispatchMode):
    """One noisy run. `amplitude` scales every error; `snap` also rounds stored values to their dtype."""

    def __init__(self, dtype: torch.dtype, seed: int, amplitude: float = 1.0, snap: bool = False) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._storage = PRECISIONS[dtype]
        self._wide = min(FLOAT32, self._storage, key=lambda precision: precision.unit)
        self._snap_to = dtype if snap else None
        self._amplitude = amplitude
        self._position = seed * 7919
        self._depth = 0
        self._wide_nodes: list[range] = []
        self._suspended = False
        self.unmodelled: set[str] = set()
        """The ATen ops that this run met and that have neither a rule nor a decomposition."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first dispatch imports torch._dynamo, which takes seconds.
        return False

    @contextmanager
    def running(self) -> Iterator[None]:
        global _active
        _active = self
        try:
            with self:
                yield
        finally:
            _active = None

    @contextmanager
    def wide(self) -> Iterator[None]:
        first = torch._C._autograd._get_sequence_nr()
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            # The backward of what ran here is as wide as its forward.
            self._wide_nodes.append(range(first, torch._C._autograd._get_sequence_nr()))

    def error(self, size: torch.Tensor) -> torch.Tensor:
        precision = self._precision()
        self._suspended = True
        try:
            spread = size.detach().abs().mul_(precision.unit).add_(precision.step)
            error = torch.zeros(size.shape, dtype=size.dtype)
            self._add(error, spread)
            return error
        finally:
            self._suspended = False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = _rounding_name(func)
        if name is None or self._suspended:
            return func(*args, **(kwargs or {}))
        result = func(*args, **(kwargs or {}))
        if not isinstance(result, torch.Tensor) or not result.is_floating_point() or not result.numel():
            return result
        precision = self._precision()
        if name in _PRODUCTS:
            self._disturb_product(args[-2], args[-1], result, precision)
        elif name in _SUMS:
            self._add(result, self._sum_spread(name, args, result, precision))
        else:
            if name in _LIBRARY:
                self._add(result, _LIBRARY[name](args[0], result), self._wide.unit)
            for factors, part in self._draw(precision.unit * self._amplitude, result):
                part.mul_(factors)
        if precision.step > _FLUSHED:
            self._add(result, 1.0, precision.step)
        if self._snap_to and precision is not self._wide:
            stored = result.to(self._snap_to).to(result.dtype)
            # A value beyond the dtype's range is one that a correct kernel keeps in float32.
            torch.where(stored.abs() < math.inf, stored, result, out=result)
        return result

    def _precision(self) -> Precision:
        if self._depth:
            return self._wide
        if self._wide_nodes and (node := torch._C._current_autograd_node()) is not None:
            number = node._sequence_nr()
            if any(number in nodes for nodes in self._wide_nodes):
                return self._wide
        return self._storage

    def _draw(self, unit: float | None, *tensors: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
        """Random values from `_pool`, and the tensors that they go with. Large ones come in pieces."""
        like = tensors[0]
        pool, count = _pool(like.dtype, unit), like.numel()
        self._position = start = (self._position * 48271 + 11) % _POOL
        if count <= _POOL:
            yield pool.as_strided(like.shape, _dense_strides(like.shape), start), *tensors
        elif all(each.is_contiguous() for each in tensors):
            for pieces in zip(*(each.view(-1).split(_POOL) for each in tensors), strict=True):
                yield pool[start : start + len(pieces[0])], *pieces
        else:
            yield pool[start : start + _POOL].repeat(count // _POOL + 1)[:count].view(like.shape), *tensors

    def _add(self, result: torch.Tensor, spread: torch.Tensor | float, unit: float = 1.0) -> None:
        if isinstance(spread, torch.Tensor):
            for uniform, part, spreads in self._draw(None, result, spread.nan_to_num_(0, 0, 0)):
                part.addcmul_(spreads, uniform, value=unit * self._amplitude)
        else:
            for uniform, part in self._draw(None, result):
                part.add_(uniform, alpha=spread * unit * self._amplitude)

    def _summing_unit(self, terms: int, precision: Precision) -> float:
        return math.hypot(precision.unit, _SUM_GROWTH * math.sqrt(terms) * self._wide.unit)

    def _disturb_product(
        self, left: torch.Tensor, right: torch.Tensor, result: torch.Tensor, precision: Precision
    ) -> None:
        # Where terms cancel, the error follows their size and not the result's.
        terms = left.shape[-1]
        unit = self._summing_unit(terms, precision)
        if result.numel() * terms <= _EXACT_TERMS_WORK or right.dim() < 2:
            self._add(result, (left.square() @ right.square()).addcmul_(result, result).sqrt_(), unit)
            return
        rows, columns = _squared_norms(left, -1) / terms, _squared_norms(right, -2)
        step = max(1, _POOL * result.shape[-2] // result.numel())
        for part, part_rows in zip(result.split(step, -2), rows.split(step, -2), strict=True):
            self._add(part, (part_rows * columns).addcmul_(part, part).sqrt_(), unit)

    def _sum_spread(
        self, name: str, args: Sequence[Any], result: torch.Tensor, precision: Precision
    ) -> torch.Tensor:
        source: torch.Tensor = args[0].to(result.dtype)
        axes = args[1] if len(args) > 1 and args[1] else tuple(range(source.dim()))
        terms = source.numel() // result.numel()
        share = 1 / max(terms, 1) if name == "mean" else 1.0
        size = source.square().sum(axes).view(result.shape).sqrt_().mul_(share).hypot_(result)
        spread = size.mul_(self._summing_unit(terms, precision))
        if terms >= _ABSORBING_LENGTH:
            # Each term is rounded to the running sum's last place, and like terms all round the same way.
            total = source.sum(axes, keepdim=True).abs_().clamp_min_(_FLUSHED)
            place = total.log2_().floor_().exp2_().mul_(2 * self._wide.unit)
            lost = (source / place).round_().mul_(place).sub_(source).sum(axes).view(result.shape)
            spread.hypot_(lost.mul_(share))
        return spread


@cache
def _rounding_name(func: Any) -> str | None:
    name: str = func.overloadpacket.__name__.removesuffix("_")
    return None if func.is_view or name in _EXACT else name


@contextmanager
def in_float32() -> Iterator[None]:
    """Marks what a kernel must keep in float32, forward and backward, whatever the case's dtype."""
    if _active is None:
        yield
    else:
        with _active.wide():
            yield


def in_noisy_run() -> bool:
    """For leaving out, in the exact run, steps that only serve `rounding_error`."""
    return _active is not None


def rounding_error(size: torch.Tensor) -> torch.Tensor:
    """Zeros; in a noisy run, one rounding error of a value as large as `size`.

    Use it for a rounding that correct kernels make and the reference's own steps do not show.
    """
    return torch.zeros_like(size) if _active is None else _active.error(size)


def gradient_error(x: torch.Tensor) -> torch.Tensor:
    """`x` unchanged, at a point where a correct kernel may round its gradient to the case's dtype."""
    if _active is None or not x.requires_grad:
        return x
    run = _active
    marked = x.view_as(x)
    marked.register_hook(lambda gradient: gradient + run.error(gradient))
    return marked
