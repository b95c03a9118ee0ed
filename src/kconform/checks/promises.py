"""What serving depends on beyond right numbers. Each check runs on a case that has passed the others."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from kconform.backend import Kernel, Unsupported
from kconform.checks.buffers import bits
from kconform.checks.call import Call
from kconform.checks.copies import Results
from kconform.checks.plan import CallPlan, Site
from kconform.checks.signature import Finding, mismatches
from kconform.results.records import PromiseOutcome
from kconform.verdict.interface import Oracle, Tensors

_QUIET_CALLS, _CALLS_UNDER_LOAD = 2, 6
# On both sides of the sizes at which kernels split their work otherwise.
_BATCH_SIZES = (2, 5, 16, 33, 130, 520)
_MOST_BATCH_ELEMENTS = 1 << 22
_WARM_UPS, _REPLAYS = 3, 2
_FROZEN = (
    "A graph keeps what the host knew at the capture, such as a length, "
    "and leaves out launches on other streams."
)


class Broken(Exception):
    pass


class Promises:
    def __init__(self, kernel: Kernel, plan: CallPlan, oracle: Oracle, site: Site) -> None:
        self._kernel, self._oracle, self._site = kernel, oracle, site
        self._plan = dataclasses.replace(plan, other=None)
        self._arguments, self._masks = oracle.arguments(), oracle.judged()

    def check(self, name: str, has_backward: bool) -> tuple[PromiseOutcome, str]:
        """With a message, unless the promise was kept."""
        checks: dict[str, Callable[[], PromiseOutcome]] = {
            "deterministic": lambda: self._deterministic(has_backward),
            "batch_invariant": self._batch_invariant,
            "graph_safe": self._graph_safe,
        }
        try:
            return checks[name](), ""
        except Broken as broken:
            return "broken", str(broken)
        except Finding as finding:
            return "broken", finding.message
        except Unsupported as error:
            return "unsupported", f"{name}: {error}"

    def _deterministic(self, has_backward: bool) -> PromiseOutcome:
        plan = self._plan if has_backward else dataclasses.replace(self._plan, differentiable=())
        call, expectation = Call(self._kernel, plan, self._site), self._oracle.expectation()
        masks = {} if plan.copies.count > 1 else self._masks

        def results() -> Results:
            call.load(self._arguments).forward()
            outputs = call.outputs()
            if not plan.differentiable:
                return outputs
            call.backward(expectation.upstream)
            return outputs | call.gradients(expectation.differentiated)

        first = results()
        for number in range(2, 2 + _QUIET_CALLS + _CALLS_UNDER_LOAD):
            is_loaded = number >= 2 + _QUIET_CALLS
            with self._site.device.under_load() if is_loaded else nullcontext():
                again = results()
            if difference := _difference(first, again, masks):
                load = ", under load," * is_loaded
                raise Broken(f"call {number}{load} gave other bits than the first: {difference}")
        return "kept"

    def _batch_invariant(self) -> PromiseOutcome:
        batch, arguments = self._plan.batch, self._arguments
        if batch is None or not (count := batch.count(arguments)):
            return "not_applicable"
        plan = self._plan.for_other_rows()

        def outputs(given: Mapping[str, Any]) -> Tensors:
            (call := Call(self._kernel, plan, self._site)).load(given).forward()
            return call.outputs()

        whole, compared = outputs(arguments), False
        masks = {name: mask.expand_as(whole[name]) for name, mask in self._masks.items() if name in whole}
        for picks, what in self._batches(count):
            picks = batch.ordered(picks)
            try:
                got = outputs(batch.arguments(arguments, picks))
            except Unsupported:
                continue
            compared = True
            expected, judged = (batch.taken(each, picks, arguments) for each in (whole, masks))
            if difference := _difference(expected, got, judged):
                raise Broken(f"the bits of a batch of {count} change {what}: {difference}")
        if not compared:
            raise Unsupported("the kernel takes no other batch")
        return "kept"

    def _batches(self, count: int) -> Iterator[tuple[torch.Tensor, str]]:
        batch, every = self._plan.batch, torch.arange(count)
        assert batch
        for entry in dict.fromkeys([count - 1, 0, count // 2]):
            yield every[entry : entry + 1], f"when entry {entry} is alone"
        yield every.flip(0), "when its order is reversed"
        elements = sum(each.numel() for each in batch.taken(self._arguments, every, self._arguments).values())
        for size in _BATCH_SIZES:
            if (size < count or not batch.distinct) and elements * size <= _MOST_BATCH_ELEMENTS * count:
                yield (
                    (torch.arange(size) + 1) % count,
                    f"when its entries, from entry {1 % count} on, form a batch of {size}",
                )

    def _graph_safe(self) -> PromiseOutcome:
        device, kernel = self._site.device, self._kernel
        if not device.has_graphs:
            raise Unsupported(f"{device.type} has no graphs")
        if self._plan.draws:
            # The seed is a number on the host, which a graph would keep.
            return "not_applicable"
        capture = _Switch()
        plan = dataclasses.replace(self._plan, differentiable=())
        call = Call(
            dataclasses.replace(kernel, function=kernel.launch or kernel.function), plan, self._site, capture
        )

        def prepared(arguments: Mapping[str, Any]) -> Call:
            call.load(arguments).beside(kernel.prepare or (lambda **_: None))
            return call

        other = self._other_values()
        with device.side_stream(is_default_busy=False):
            for _ in range(_WARM_UPS):
                prepared(other).forward()
        graph, capture.inner = device.new_graph()
        try:
            prepared(other).forward()
        except Finding as finding:
            raise Broken(f"while it was captured, {finding.message}") from finding
        for _ in range(_REPLAYS):
            prepared(self._arguments).beside(lambda **_: graph.replay())
            outputs = call.outputs()
            misfits = mismatches(outputs, self._oracle.expectation().signatures, plan.copies)
            wrong = [each.message for each in (*misfits, *call.damage(outputs))]
            for prefix, results in plan.copies.to_judge(outputs):
                failed = self._oracle.assess(results, (), plan.tolerance, False).failed
                wrong += [prefix + each["message"] for each in failed]
            if wrong:
                raise Broken(f"captured on other values, and replayed on the case's: {wrong[0]}\n{_FROZEN}")
        return "kept"

    def _other_values(self) -> dict[str, Any]:
        """Of the same shapes. Reversed, a batch has its lengths and its padding in other places."""
        own = {name: each for name, each in self._arguments.items() if isinstance(each, torch.Tensor)}
        drawn = self._oracle.arguments(self._plan.reseeded)
        other = {name: each for name, each in drawn.items() if isinstance(each, torch.Tensor)}
        if _shapes(other) != _shapes(own):
            other = {
                name: each / 2 if each.element_size() > 1 and each.is_floating_point() else each
                for name, each in own.items()
            }
        arguments, batch = self._arguments | other, self._plan.batch
        if batch is None or self._plan.layouts or not (count := batch.count(arguments)):
            return arguments
        turned = batch.arguments(arguments, batch.ordered(torch.arange(count).flip(0)))
        # Picking merges the axes that count entries. In another shape, an operand would get other memory.
        return turned | {name: turned[name].reshape(each.shape) for name, each in own.items()}


class _Switch(AbstractContextManager[None]):
    """Enters `inner`, once there is one."""

    inner: AbstractContextManager[Any] | None = None

    def __enter__(self) -> None:
        if self.inner:
            self.inner.__enter__()

    def __exit__(self, *error: Any) -> None:
        if self.inner:
            self.inner.__exit__(*error)


def _shapes(tensors: Tensors) -> dict[str, object]:
    return {name: (each.shape, each.dtype) for name, each in tensors.items()}


def _difference(expected: Results, got: Results, masks: Tensors) -> str | None:
    for name, one in expected.items():
        other = got.get(name)
        if one is None or other is None or _shapes({name: one}) != _shapes({name: other}):
            if one is not other:
                return f"{name} is missing, or has another shape or dtype"
            continue
        differs = bits(one) != bits(other)
        if one.is_floating_point():
            # A NaN's payload is no part of a result.
            differs &= ~(one.isnan() & other.isnan())
        if name in masks:
            differs &= masks[name].bool()
        if differs.any():
            at = tuple(differs.nonzero()[0].tolist())
            counted = f"{int(differs.sum()):,} of {differs.numel():,} elements differ"
            now, before = other[at].item(), one[at].item()
            return f"{name}: {counted}; at {list(at)} got {now:.9g}, and before {before:.9g}"
    return None
