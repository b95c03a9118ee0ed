"""The noisy runs of a case's reference, stage by stage, and the limits that they give."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

import torch

from kconform.contract.inputs import CaseInputs
from kconform.contract.op import Arguments
from kconform.noise import PRECISIONS, Disturbance
from kconform.noise.draws import Sharing
from kconform.noise.reduced import in_effect
from kconform.verdict.compare import FINAL, Spread
from kconform.verdict.evaluation import Evaluation
from kconform.verdict.interface import CaseError, Tensors
from kconform.verdict.spread import FINAL_RUNS, TAIL_RUNS, FinalEstimate, NoisyRun, quick_spread

# A noisy run is looked into if it is this far from the truth, relatively, and this many unit roundoffs.
_FAR, _FAR_IN_ROUNDINGS = 2.0**-10, 6
# float32 arithmetic cannot itself be off by this many times the noise that models it.
_BEYOND_ARITHMETIC = 50
_SAMPLE = 1 << 12
_MOST_TAIL_ELEMENTS = 1 << 17
# Odd, so that each meets the runs with and without `snap`.
_BINADES = 5
_QUIET = NoisyRun(0.0)


class Estimator:
    def __init__(
        self,
        inputs: CaseInputs,
        arguments: Arguments,
        upstream: Tensors,
        inexact: Tensors,
        reduced: Collection[str] = (),
    ) -> None:
        """`inexact` holds the expected values of the results that need limits."""
        self._reduced = in_effect(reduced, arguments.values())
        self._inputs = inputs
        self._arguments = arguments
        self._upstream = upstream
        self._expected = inexact
        self._unmodelled: set[str] = set()

    def spreads(self, stage: int, earlier: dict[str, Spread]) -> dict[str, Spread]:
        spreads = self._quick(stage, earlier) if stage < FINAL else self._final()
        if self._unmodelled and self._inputs.op.is_standard:
            raise CaseError(f"the noise model has no rule for {', '.join(sorted(self._unmodelled))}")
        unmodelled = tuple(sorted(self._unmodelled))
        return {name: dataclasses.replace(each, unmodelled=unmodelled) for name, each in spreads.items()}

    def _quick(self, stage: int, earlier: dict[str, Spread]) -> dict[str, Spread]:
        # float32 arithmetic would swallow errors of half its last place: they go in larger.
        run = NoisyRun(4.0 if self._inputs.float_dtype == torch.float32 else 1.0)
        dtype = torch.promote_types(torch.float32, self._inputs.float_dtype)
        noisy = self._run(run, stage, dtype)
        self._refuse_bias(noisy, run, dtype)
        dtype_of = self._inputs.dtype_of_result
        return {
            name: quick_spread(expected, noisy.pop(name), dtype_of(name), run, earlier.get(name), stage)
            for name, expected in self._expected.items()
        }

    def _final(self) -> dict[str, Spread]:
        dtype_of = self._inputs.dtype_of_result
        estimates = {name: FinalEstimate(each, dtype_of(name)) for name, each in self._expected.items()}
        dtype = torch.float32 if self._inputs.float_dtype.itemsize < 4 else torch.float64
        for seed, run in enumerate(FINAL_RUNS, FINAL):
            noisy = self._run(run, seed, dtype)
            for name, estimate in estimates.items():
                estimate.add(noisy.pop(name), run)
        tailed = [name for name, estimate in estimates.items() if estimate.has_large_noise]
        is_affordable = self._inputs.footprint <= _MOST_TAIL_ELEMENTS
        for seed, run in enumerate(TAIL_RUNS if tailed and is_affordable else (), FINAL + len(FINAL_RUNS)):
            noisy = self._run(run, seed, dtype)
            for name in tailed:
                estimates[name].add_to_envelope(noisy.pop(name))
        return {name: estimates.pop(name).finish() for name in self._expected}

    def _run(self, run: NoisyRun, seed: int, dtype: torch.dtype) -> Tensors:
        inputs = self._inputs
        thorough = seed > FINAL
        sharings: tuple[Sharing, ...] = ("all" if inputs.has_like_terms else "none", "equal", "none")
        sharing = sharings[seed % 3] if thorough else "none"
        binades = seed % _BINADES if thorough else 0
        disturbance = Disturbance(
            inputs.float_dtype, seed, run.amplitude, run.snap, self._reduced, sharing, thorough, binades
        )
        evaluation = Evaluation(inputs.op, self._arguments, inputs.differentiated, dtype, disturbance)
        results = evaluation.results(self._upstream)
        self._unmodelled |= disturbance.unmodelled
        return results

    def _refuse_bias(self, noisy: Tensors, run: NoisyRun, dtype: torch.dtype) -> None:
        """A noisy run that computes something else would widen the limits until wrong kernels pass.

        Rounding alone can move a result any distance. So what counts is the distance that stays when
        the noise is off.
        """
        far = max(_FAR, _FAR_IN_ROUNDINGS * PRECISIONS[self._inputs.float_dtype].unit)
        quiet: Tensors = {}
        for name, expected in self._expected.items():
            moved, size = _distance(noisy[name], expected), _distance(expected)
            if moved <= far * size:
                continue
            quiet = quiet or self._run(_QUIET, 0, dtype)
            if (bias := _distance(quiet[name], expected)) < moved / 2:
                continue
            in_float64 = _distance(self._run(_QUIET, 0, torch.float64)[name], expected)
            noise = max(_distance(self._run(run, seed, dtype)[name], quiet[name]) for seed in range(FINAL))
            always = dtype != torch.float64 and in_float64 > bias / 2
            if always or bias > _BEYOND_ARITHMETIC * noise:
                cause = (
                    "computes something else in a noisy run"
                    if always
                    else f"overflows, or computes something else, in {dtype}"
                )
                share = f"{bias / size:.2%} of its size" if size else f"{bias:.3g}"
                raise CaseError(
                    f"a noisy run lies implausibly far from the truth: with the noise off, {name} is still "
                    f"off by {share}. The reference, or its rounding model, {cause}"
                )


def _distance(values: torch.Tensor, origin: torch.Tensor | None = None) -> float:
    """Euclidean, over a sample of the finite elements."""
    step = values.numel() // _SAMPLE | 1
    sample = values.reshape(-1)[::step].double()
    if origin is not None:
        sample = sample - origin.reshape(-1)[::step]
    return float(sample.nan_to_num(0, 0, 0).norm())
