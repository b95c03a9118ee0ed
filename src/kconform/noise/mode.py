"""The dispatch mode that applies the table of rules to every ATen op of a reference.

Each result is taken to be stored in the case's dtype, unless it is made inside `in_float32()`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from kconform.noise import marks
from kconform.noise.draws import Draws, Noise, Sharing
from kconform.noise.lookup import Rewrite, treatment
from kconform.noise.precision import FLOAT32, PRECISIONS


class Disturbance(TorchDispatchMode):
    """One noisy run. `amplitude` scales every error; `snap` also rounds stored values to their dtype.

    With `snap` and no amplitude, it is a plain correct kernel: only such a run keeps a sum's exact ties.
    """

    def __init__(
        self,
        dtype: torch.dtype,
        seed: int,
        amplitude: float = 1.0,
        snap: bool = False,
        reduced: frozenset[str] = frozenset(),
        sharing: Sharing = "none",
        thorough: bool = False,
        earlier_binades: int = 0,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        storage = PRECISIONS[dtype]
        wide = min(FLOAT32, storage, key=lambda precision: precision.unit)
        self._draws = Draws(seed, sharing)
        in_order = snap and not amplitude and wide is FLOAT32
        self._wide = Noise(
            self._draws, amplitude, wide, wide.unit, None, reduced, thorough, earlier_binades, in_order
        )
        grid = dtype if snap and storage is not wide else None
        self._storage = replace(self._wide, precision=storage, grid=grid)
        self._depth = 0
        self._wide_nodes: list[range] = []
        self._suspended = False
        self.reduced = reduced
        self.estimating = False
        self.unmodelled: set[str] = set()
        """The ATen ops that this run met and that have neither a rule nor a decomposition."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first dispatch imports torch._dynamo, which takes seconds.
        return False

    @contextmanager
    def running(self) -> Iterator[None]:
        marks.active = self
        try:
            with self:
                yield
        finally:
            marks.active = None

    @contextmanager
    def wide(self) -> Iterator[None]:
        first = torch._C._autograd._get_sequence_nr()
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            # The backward of what ran here is as wide as its forward.
            if nodes := range(first, torch._C._autograd._get_sequence_nr()):
                self._wide_nodes.append(nodes)

    def error(self, size: Tensor) -> Tensor:
        noise = self._noise()
        self._suspended = True
        try:
            spread = size.detach().abs().mul_(noise.precision.unit).add_(noise.precision.step)
            error = torch.zeros(size.shape, dtype=size.dtype)
            noise.add(error, spread)
            return error
        finally:
            self._suspended = False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        rule, kwargs = treatment(func), kwargs or {}
        if rule is None or self._suspended:
            return func(*args, **kwargs)
        if isinstance(rule, Rewrite):
            with self:
                return rule.function(*args, **kwargs)
        returned = func(*args, **kwargs)
        if isinstance(returned, Tensor):
            results: Sequence[Any] = (returned,)
            rounded = results if _has_floats(returned) else ()
        else:
            results = returned if isinstance(returned, (tuple, list)) else ()
            rounded = list(filter(_has_floats, results))
        if not rounded:
            if any(isinstance(each, Tensor) and each.is_complex() for each in results):
                self.unmodelled.add(func._schema.name)
            return returned
        noise = self._noise()
        if not rule.modelled:
            self.unmodelled.add(func._schema.name)
        elif rule.steps and not self.estimating:
            with self._draws.aside(), self:
                stepped = rule.steps(*args, **kwargs)
            # A decomposition may decline some arguments.
            if stepped is NotImplemented:
                self.unmodelled.add(func._schema.name)
            # Without noise, the steps would still differ from the op in their last bits.
            elif noise.amplitude or noise.in_order:
                _overwrite(results, (stepped,) if isinstance(stepped, Tensor) else stepped)
        elif rule.inner and not self.estimating:
            with self._draws.aside():
                rule.inner(noise, returned, func, *args, **kwargs)
        if rule.last is None:
            return returned
        for result in rounded:
            rule.last(noise, result, args)
            noise.store(result)
            if rule.saves_statistics:
                noise = self._wide
        return returned

    def _noise(self) -> Noise:
        if self._depth:
            return self._wide
        if self._wide_nodes and (node := torch._C._current_autograd_node()) is not None:
            number = node._sequence_nr()
            if any(number in nodes for nodes in self._wide_nodes):
                return self._wide
        return self._storage


def _has_floats(result: object) -> bool:
    return isinstance(result, Tensor) and result.is_floating_point() and result.numel() > 0


def _overwrite(results: Sequence[Any], values: Sequence[Any]) -> None:
    """Autograd counts on the strides that the op itself gave its results."""
    for result, value in zip(results, values, strict=True):
        if _has_floats(result) and value is not None:
            result.copy_(value.reshape(result.shape))
