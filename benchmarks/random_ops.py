"""The smallest errors in a sampler and in dropout that each level detects.

    python benchmarks/random_ops.py [--level LEVEL]... [--dtype DTYPE]...

Each error shrinks in steps of 1, 2 and 5 until no case fails. Cases of over 2^25 elements are left out.
"""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable

import torch
from torch import Tensor

from kconform.contract.case import Case
from kconform.contract.inputs import footprint
from kconform.contract.op import Op
from kconform.selfcheck import Catalogue
from kconform.selfcheck.local_trials import LocalTrials
from kconform.selfcheck.rules import SUITE
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

MOST_ELEMENTS = 1 << 25
ERRORS = [step * 10.0**-power for power in range(1, 8) for step in (5, 2, 1)]


def _chances(logits: Tensor, temperature: Tensor) -> Tensor:
    return (logits.double() / temperature.where(temperature > 0, 1)[:, None]).softmax(-1)


def _drawn(chances: Tensor, logits: Tensor, temperature: Tensor, seed: int) -> Tensor:
    heads = chances.cumsum(-1)
    uniform = torch.rand(len(heads), 1, dtype=heads.dtype, generator=torch.Generator().manual_seed(seed))
    return (heads <= uniform * heads[:, -1:]).sum(-1).where(temperature > 0, logits.argmax(-1))


def too_hot(error: float, logits: Tensor, temperature: Tensor, seed: int) -> Tensor:
    return _drawn(_chances(logits, temperature * (1 + error)), logits, temperature, seed)


def tail_lost(error: float, logits: Tensor, temperature: Tensor, seed: int) -> Tensor:
    ranked, tokens = _chances(logits, temperature).sort()
    chances = ranked.scatter(1, tokens, ranked * (ranked.cumsum(-1) > error))
    return _drawn(chances, logits, temperature, seed)


def tail_raised(error: float, logits: Tensor, temperature: Tensor, seed: int) -> Tensor:
    allowed = logits.isfinite()
    chances = _chances(logits, temperature) * (1 - error) + allowed * (error / allowed.sum(-1, keepdim=True))
    return _drawn(chances, logits, temperature, seed)


def drops_too_many(error: float, x: Tensor, p: float, seed: int) -> Tensor:
    kept = torch.rand(x.shape, generator=torch.Generator().manual_seed(seed)) >= p * (1 + error)
    return (x.double() * kept / (1 - p)).to(x.dtype)


FAULTS: list[tuple[str, str, Callable[..., Tensor]]] = [
    ("sample", "the temperature is too high by", too_hot),
    ("sample", "the tail is lost, with a mass of", tail_lost),
    ("sample", "the share of draws that ignore the logits is", tail_raised),
    ("dropout", "the rate is too high by", drops_too_many),
]


def smallest_detected(op: Op, cases: list[Case], fault: Callable[..., Tensor]) -> float | None:
    trials, smallest = LocalTrials(op, other_rules=False), None

    def detects(case: Case, error: float) -> bool:
        catalogue = Catalogue()
        catalogue.fault(op.name, "planted", backward=False)(functools.partial(fault, error))
        return SUITE in trials.run(catalogue.kernels[0], case).failing

    errors = list(ERRORS)
    for case in cases:
        while errors and detects(case, errors[0]):
            smallest = errors.pop(0)
    return smallest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--level", action="append", choices=["smoke", "standard", "full"])
    parser.add_argument("--dtype", action="append", choices=["float32", "float16", "bfloat16"])
    options, suites = parser.parse_args(), Suites()
    for level in options.level or ["smoke", "standard", "full"]:
        for dtype in options.dtype or ["float32", "bfloat16"]:
            for name, what, fault in FAULTS:
                op = suites.op(name)
                cases = [
                    case
                    for case in load_cases(suites, Selection((), level, (name,)))
                    if case.dtype == dtype and footprint(op, case.settings()) * case.copies <= MOST_ELEMENTS
                ]
                error = smallest_detected(op, cases, fault)
                print(f"{level} {dtype} {name}: {what} {f'{error:g}' if error else 'over 0.5'}", flush=True)


if __name__ == "__main__":
    main()
