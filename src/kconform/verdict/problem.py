"""A case's inputs and what is right for them. One serves every layout and every kernel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from kconform.contract.case import Case
from kconform.contract.inputs import hash_inputs, make_arguments, make_upstream
from kconform.contract.layouts import UPSTREAM
from kconform.contract.op import Arguments, Op
from kconform.noise import Disturbance
from kconform.suite.sizes import footprint
from kconform.verdict.cache import Entry, ReferenceCache
from kconform.verdict.evaluation import GRADIENT, Evaluation, Tensors
from kconform.verdict.spread import FINAL, FINAL_RUNS, FinalEstimate, NoisyRun, Spread, quick_spread


class CaseError(Exception):
    """No correct kernel could pass this case, so it says nothing about the kernel."""


@dataclass(frozen=True)
class Signature:
    shape: tuple[int, ...]
    dtype: torch.dtype
    differentiable: bool

    def facts(self) -> list[Any]:
        return [self.shape, str(self.dtype).removeprefix("torch."), self.differentiable]

    @classmethod
    def from_facts(cls, facts: list[Any]) -> Signature:
        return cls(tuple(facts[0]), getattr(torch, facts[1]), facts[2])


@dataclass(frozen=True)
class Truth:
    signatures: dict[str, Signature]
    """Of the outputs, as the kernel must return them."""
    expected: Tensors
    """The outputs as they are compared, then the gradients. Computed in float64."""


class Problem:
    """Everything is computed when it is first needed, so a case that a kernel refuses costs little."""

    def __init__(self, op: Op, case: Case, cache: ReferenceCache | None = None) -> None:
        self.op = op
        self._cache = cache
        self._key = case.problem_key
        self.axes = case.settings()
        self.described = op.describe(self.axes)
        self.exact = op.exact(self.axes)
        self._expanded = case.expanded
        self._declared_dtypes = op.output_dtypes(self.axes)
        self.differentiated = tuple(
            name for name in op.differentiable if case.backward and self.described.get(name) is not None
        )
        self._spreads: dict[int, dict[str, Spread]] = {}
        self._upstream: Tensors = {}

    @cached_property
    def footprint(self) -> int:
        return footprint(self.op, self.axes)

    @cached_property
    def arguments(self) -> Arguments:
        return make_arguments(self.described, self.axes, self._expanded)

    @cached_property
    def truth(self) -> Truth:
        if entry := self._load("truth"):
            return Truth({name: Signature.from_facts(each) for name, each in entry[0].items()}, entry[1])
        evaluation = Evaluation(self.op, self.arguments, self.differentiated)
        signatures = {name: self._signature(name, output) for name, output in evaluation.outputs.items()}
        results = evaluation.results(self._upstream_for(signatures))
        del evaluation
        expected = {name: self._kept(name, results.pop(name)) for name in list(results)}
        self._store("truth", {name: each.facts() for name, each in signatures.items()}, expected)
        return Truth(signatures, expected)

    @property
    def upstream(self) -> Tensors:
        """The gradient that flows into each differentiable output."""
        return self._upstream_for(self.truth.signatures)

    @cached_property
    def inputs_hash(self) -> str:
        return hash_inputs(self.upstream, self._arguments_hash)

    @cached_property
    def _arguments_hash(self) -> str:
        return hash_inputs(self.arguments)

    def dtype_of(self, result: str) -> torch.dtype:
        """The dtype whose rounding a compared result has had."""
        if result.startswith(GRADIENT):
            dtype: torch.dtype = self.arguments[result.removeprefix(GRADIENT)].dtype
            return dtype
        return self._declared_dtypes.get(result, self.axes.dtype)

    def is_exact(self, result: str) -> bool:
        """Data movement, integers and quantised codes have no noise."""
        dtype = self.dtype_of(result)
        is_float = self.truth.expected[result].is_floating_point() and dtype.is_floating_point
        return self.exact or not is_float or dtype.itemsize == 1

    def spreads(self, stage: int) -> dict[str, Spread]:
        """The limits of each inexact result, from the noisy runs of that stage."""
        if stage in self._spreads:
            return self._spreads[stage]
        if entry := self._load(f"stage {stage}"):
            spreads = {name: Spread(limit, entry[0][name]) for name, limit in entry[1].items()}
        else:
            spreads = self._estimate(stage)
            scatters = {name: spread.rms_scatter for name, spread in spreads.items()}
            self._store(f"stage {stage}", scatters, {name: spread.limit for name, spread in spreads.items()})
        self._spreads[stage] = spreads
        return spreads

    def bytes_held(self) -> int:
        """About how much memory what has been computed so far takes."""
        tensors = [
            each for each in vars(self).get("arguments", {}).values() if isinstance(each, torch.Tensor)
        ]
        tensors += self.truth.expected.values() if "truth" in vars(self) else []
        tensors += [spread.limit for spreads in self._spreads.values() for spread in spreads.values()]
        return sum(tensor.nbytes for tensor in tensors)

    def _estimate(self, stage: int) -> dict[str, Spread]:
        inexact = {
            name: expected
            for name, expected in self.truth.expected.items()
            if expected.numel() and not self.is_exact(name)
        }
        if stage < FINAL:
            earlier = self.spreads(stage - 1) if stage > 1 else {}
            # float32 arithmetic would swallow errors of half its last place: they go in larger.
            run = NoisyRun(4.0 if self.axes.dtype == torch.float32 else 1.0)
            noisy = self._noisy_results(run, stage, torch.promote_types(torch.float32, self.axes.dtype))
            return {
                name: quick_spread(
                    expected, noisy.pop(name), self.dtype_of(name), run, earlier.get(name), stage
                )
                for name, expected in inexact.items()
            }
        estimates = {name: FinalEstimate(expected, self.dtype_of(name)) for name, expected in inexact.items()}
        dtype = torch.float32 if self.axes.dtype.itemsize < 4 else torch.float64
        for seed, run in enumerate(FINAL_RUNS, FINAL):
            noisy = self._noisy_results(run, seed, dtype)
            for name, estimate in estimates.items():
                estimate.add(noisy.pop(name), run)
        return {name: estimates.pop(name).finish() for name in inexact}

    def _noisy_results(self, run: NoisyRun, seed: int, dtype: torch.dtype) -> Tensors:
        disturbance = Disturbance(self.axes.dtype, seed, run.amplitude, run.snap)
        return Evaluation(self.op, self.arguments, self.differentiated, dtype, disturbance).results(
            self.upstream
        )

    def _upstream_for(self, signatures: dict[str, Signature]) -> Tensors:
        if not self._upstream:
            self._upstream = {
                name: make_upstream(name, each.shape, each.dtype, self.axes, UPSTREAM in self._expanded)
                for name, each in signatures.items()
                if each.differentiable
            }
        return self._upstream

    def _signature(self, name: str, output: torch.Tensor) -> Signature:
        dtype = self.axes.dtype if output.is_floating_point() else output.dtype
        # An input that is handed back as it came has no gradient to check.
        return Signature(
            tuple(output.shape), self._declared_dtypes.get(name, dtype), output.grad_fn is not None
        )

    def _kept(self, name: str, result: torch.Tensor) -> torch.Tensor:
        """A true result as it is held: in float32 where that is 8,000 times finer than the kernel's."""
        dtype = self.dtype_of(name)
        if not result.is_floating_point():
            return result.contiguous()
        result = result.to(torch.float32 if dtype.itemsize < 4 else torch.float64).contiguous()
        if result.numel() and dtype.is_floating_point and not self.exact:
            least, most = result.aminmax()
            if not (peak := max(-float(least), float(most))) <= torch.finfo(dtype).max:
                raise CaseError(
                    f"the true {name} reaches {peak:.3g}, which {dtype} cannot hold: "
                    "give the case smaller values or sizes"
                )
        return result

    def _load(self, part: str) -> Entry | None:
        return self._cache.load(self._cache_key(part)) if self._cache else None

    def _store(self, part: str, facts: Mapping[str, Any], tensors: Tensors) -> None:
        if self._cache:
            self._cache.store(self._cache_key(part), facts, tensors)

    def _cache_key(self, part: str) -> str:
        return f"{self._key} {self._arguments_hash} {part}"
