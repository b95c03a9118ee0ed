"""The oracle in this process. It computes a case's truth and limits once, and keeps them in the cache."""

from __future__ import annotations

import copy
import time
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Protocol

import torch

from kconform.contract.case import Case, Tolerance
from kconform.contract.inputs import CaseInputs, hash_tensors
from kconform.contract.op import CHOSEN, Arguments, Op
from kconform.verdict.blocks import row_width
from kconform.verdict.cache import Entry, ReferenceCache, is_worth_keeping
from kconform.verdict.compare import FINAL, Limits, Spread
from kconform.verdict.estimation import Estimator
from kconform.verdict.interface import Assessment, Expectation, Oracle, Signature, Tensors
from kconform.verdict.interface import CaseError as CaseError
from kconform.verdict.op_functions import ask, assess_call, judged_masks
from kconform.verdict.past_verdicts import PastVerdicts, hash_results
from kconform.verdict.spread import own_rounding
from kconform.verdict.truth import Truth, compute_truth, is_exact, upstream_for

# What `RecentOracles` keeps, in elements and in number. The newest is kept whatever its size.
_ROOM = 1 << 21
_MOST_ORACLES = 32


class CaseOracle(Oracle, Protocol):
    """An oracle that can also describe its case's inputs."""

    inputs: CaseInputs

    def allowing(self, reduced: tuple[str, ...]) -> CaseOracle:
        """The oracle for a kernel that declares those reduced modes."""


class LocalOracle:
    """Right only in a process in which no backend's code has run: a library may patch torch."""

    def __init__(self, op: Op, case: Case, cache: ReferenceCache | None = None) -> None:
        self.inputs = CaseInputs(op, case)
        self._case = case
        self._cache = cache
        self._choice: Tensors = {}
        self._reduced: tuple[str, ...] = ()
        self._unreduced: LocalOracle | None = None
        self._spreads: dict[tuple[int, tuple[str, ...]], dict[str, Spread]] = {}

    def allowing(self, reduced: tuple[str, ...]) -> LocalOracle:
        if reduced == self._reduced:
            return self
        oracle = copy.copy(self)
        oracle._reduced, oracle._unreduced = reduced, self
        return oracle

    def arguments(self, other: Case | None = None) -> Arguments:
        return CaseInputs(self.inputs.op, other).arguments if other else self.inputs.arguments | self._choice

    def expectation(self) -> Expectation:
        return Expectation(self._signatures, self.upstream, self.inputs.differentiated, self._inputs_hash)

    def judged(self) -> Tensors:
        return dict(judged_masks(self.inputs.op, self.arguments(), gradients=True))

    def assess(
        self,
        results: Mapping[str, torch.Tensor | None],
        draws: Sequence[Tensors] = (),
        tolerance: Tolerance | None = None,
        figures: bool = True,
    ) -> Assessment:
        call = (results, draws, tolerance, figures, self._reduced)
        judge = partial(assess_call, self.inputs.op, self.arguments(), self.following, *call)
        if (past := self._past) is None:
            return judge()
        results_hash = hash_results([results, *draws], (tolerance, figures, self._reduced))
        if (assessment := past.find(results_hash)) is None:
            past.add(results_hash, assessment := judge(), self._signatures)
        return assessment

    @property
    def was_judged(self) -> bool:
        """Whether the cache held a verdict on some kernel's results for these inputs."""
        return bool(self._past and self._past.signatures is not None)

    @property
    def has_truth(self) -> bool:
        return "truth" in vars(self)

    @cached_property
    def _past(self) -> PastVerdicts | None:
        if self._unreduced:
            return self._unreduced._past
        return PastVerdicts(self._cache, self._key("verdicts")) if self._cache else None

    @property
    def _signatures(self) -> dict[str, Signature]:
        known = self._past.signatures if self._past else None
        return self.truth.signatures if known is None else known

    def following(self, results: Tensors) -> LocalOracle:
        """The oracle for what follows from the choice that a kernel made, where its op leaves it one."""
        op = self.inputs.op
        if op.read_choice is None:
            return self
        outputs = {name: results[name] for name in op.outputs_for(self.inputs.described)}
        if (choice := ask(op.read_choice, self.arguments(), outputs)) is None:
            return self
        oracle = LocalOracle(op, self._case, self._cache)
        oracle.inputs, oracle._choice = self.inputs, {CHOSEN: choice.contiguous()}
        oracle._reduced = self._reduced
        return oracle

    @cached_property
    def truth(self) -> Truth:
        if self._unreduced:
            return self._unreduced.truth
        if entry := self._load("truth"):
            return Truth.from_facts(*entry)
        started = time.process_time()
        truth, vars(self)["upstream"] = compute_truth(self.inputs, self.arguments())
        self._store("truth", (truth.facts(), truth.expected), started)
        return truth

    @cached_property
    def upstream(self) -> Tensors:
        return self._unreduced.upstream if self._unreduced else upstream_for(self.inputs, self._signatures)

    @property
    def expected(self) -> Tensors:
        return self.truth.expected

    @property
    def footprint(self) -> int:
        return self.inputs.footprint

    def limits(self, name: str, stage: int = FINAL) -> Limits:
        if is_exact(self.inputs, name, self.expected[name]):
            return Limits()
        dtype, width = self.inputs.dtype_of_result(name), row_width(self.expected[name])
        share, at_stage_0 = (
            self.truth.judged_shares.get(name, 1.0),
            partial(own_rounding, width=width, dtype=dtype),
        )
        stage = FINAL if self._case.final_limits else stage
        return Limits(dtype, self.spreads(stage).get(name), at_stage_0, True, width, share)

    def spreads(self, stage: int) -> dict[str, Spread]:
        """The limits of each inexact result, from the noisy runs of that stage."""
        key, part = (stage, self._reduced), f"stage {stage} {self._reduced}"
        if stage and key not in self._spreads:
            if entry := self._load(part):
                spreads = {name: Spread(limit, **entry[0][name]) for name, limit in entry[1].items()}
            else:
                started = time.process_time()
                spreads = self._estimate(stage)
                facts = {
                    name: {key: fact for key, fact in vars(each).items() if key != "limit"}
                    for name, each in spreads.items()
                }
                self._store(part, (facts, {name: each.limit for name, each in spreads.items()}), started)
            self._spreads[key] = spreads
        return self._spreads.get(key, {})

    def _estimate(self, stage: int) -> dict[str, Spread]:
        inexact = {
            name: each
            for name, each in self.expected.items()
            if each.numel() and not is_exact(self.inputs, name, each)
        }
        if not inexact:
            return {}
        earlier = self.spreads(stage - 1) if stage < FINAL else {}
        estimator = Estimator(self.inputs, self.arguments(), self.upstream, inexact, self._reduced)
        return estimator.spreads(stage, earlier)

    @cached_property
    def _arguments_hash(self) -> str:
        return hash_tensors(self.arguments())

    @cached_property
    def _inputs_hash(self) -> str:
        return hash_tensors(self.upstream, self._arguments_hash)

    def _load(self, part: str) -> Entry | None:
        return self._cache.load(self._key(part)) if self._cache else None

    def _store(self, part: str, entry: Entry, started: float) -> None:
        size = sum(each.nbytes for each in entry[1].values())
        if self._cache and is_worth_keeping(size, time.process_time() - started):
            self._cache.store(self._key(part), *entry)

    def _key(self, part: str) -> str:
        return f"{self._case.inputs_key} {self._arguments_hash} {part}"


class RecentOracles:
    """Those of the last few cases, kept in memory for the cases that differ only in layout."""

    def __init__(self, cache: ReferenceCache | None = None) -> None:
        self._cache = cache
        self._oracles: dict[str, LocalOracle] = {}

    def get(self, op: Op, case: Case) -> LocalOracle:
        key = case.inputs_key
        oracle = self._oracles.pop(key, None) or LocalOracle(op, case, self._cache)
        held = oracle.footprint + sum(each.footprint for each in self._oracles.values())
        while self._oracles and (held > _ROOM or len(self._oracles) >= _MOST_ORACLES):
            held -= self._oracles.pop(next(iter(self._oracles))).footprint
        self._oracles[key] = oracle
        return oracle
