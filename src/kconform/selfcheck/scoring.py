"""Scoring one op's cases in one dtype against its kernels."""

from __future__ import annotations

import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from kconform.contract.case import Case
from kconform.contract.inputs import footprint
from kconform.contract.op import Op
from kconform.contract.share import shares
from kconform.selfcheck.catalogue import KnownKernel
from kconform.selfcheck.local_trials import LocalTrials, why_zeros_pass
from kconform.selfcheck.rules import RULES, SUITE
from kconform.selfcheck.scores import EMPTY, Alarm, FaultScore, Score
from kconform.selfcheck.trial import Trial
from kconform.selfcheck.worker_trials import WorkerTrials
from kconform.suite.discovery import Suites
from kconform.verdict.oracle import LocalOracle

# Further seeds go to the cases of up to this many elements, where luck matters most and costs least.
_RESEEDED_ELEMENTS = 1 << 13
_SEED_STEP = 1000


@dataclass(frozen=True)
class Effort:
    seeds: int = 2
    sample: int = 1
    """The correct kernels meet one case in this many."""
    rules: tuple[str, ...] = RULES

    def samples(self, case: Case) -> bool:
        # By id, so that a new case does not change which of the others are met.
        return zlib.crc32(case.id.encode()) % self.sample == 0


class _Trials:
    """Sends each trial to where it can run."""

    def __init__(self, suites: Suites, op: Op, other_rules: bool) -> None:
        self._op, self._local, self._workers = op, LocalTrials(op, other_rules), WorkerTrials(suites)
        self.close = self._workers.close

    def run(self, known: KnownKernel, case: Case, others_only: bool = False) -> Trial:
        if known.isolated or self._op.group_size(case.shapes):
            return self._workers.run(known, case)
        return self._local.run(known, case, others_only)

    def why_zeros_pass(self, case: Case) -> str | None:
        oracles = (
            self._local.oracle(case) if op is self._op else LocalOracle(op, share)
            for op, share in shares(self._op, case)
        )
        reasons = []
        for oracle in oracles:
            if not (reason := why_zeros_pass(oracle, case.tolerance, case.copies)):
                return None
            reasons.append(reason)
        # Ranks that receive nothing say least.
        return min(reasons, key=lambda reason: reason == EMPTY)


def score_cases(
    suites: Suites, kernels: Sequence[KnownKernel], cases: Sequence[Case], effort: Effort
) -> Score:
    """The cases share one op and one dtype."""
    started = time.process_time()
    op, dtype = suites.op(cases[0].op), cases[0].dtype
    own = [each for each in kernels if each.kernel.op == op.name and dtype in each.kernel.dtypes]
    correct = sorted((each for each in own if not each.faulty), key=lambda each: not each.plain)
    faults = [(each, FaultScore(each.name, each.report)) for each in own if each.faulty]
    score = Score(op.name, dtype, len(cases), [each.name for each in correct])
    score.alarm_counts = dict.fromkeys(effort.rules, 0)
    score.faults = [fault for _, fault in faults]

    # Cheap cases first, since a fault is dropped once it is caught; and those that share inputs together.
    ordered = sorted(cases, key=lambda case: (case.cost(footprint(op, case.settings())), case.inputs_key))
    # The many drawn cases seldom catch a fault that the designed ones miss, so they would only delay those.
    ordered.sort(key=lambda case: "spread" in case.tags)
    with closing(_Trials(suites, op, effort.rules == RULES)) as trials:
        for case in ordered:
            if sampled := effort.samples(case):
                _try_correct(trials, correct, case, score)
            for known, fault in faults:
                if _is_open(known, fault, effort.rules) and known.applies(case):
                    _try_fault(trials, known, case, fault, effort.rules)
            if correct and sampled and (reason := trials.why_zeros_pass(case)):
                score.zeros_pass[case.id] = reason
        for case in _reseeded(op, list(filter(effort.samples, ordered)), effort.seeds):
            _try_correct(trials, correct, case, score)
    score.cpu_seconds = round(time.process_time() - started, 1)
    return score


def _is_open(known: KnownKernel, fault: FaultScore, rules: Sequence[str]) -> bool:
    # A worker for each case is too dear to spend on the other rules alone.
    return SUITE not in fault.caught if known.isolated else len(fault.caught) < len(rules)


def _reseeded(op: Op, cases: Sequence[Case], seeds: int) -> Iterator[Case]:
    distinct = {case.inputs_key: case for case in cases if not case.layouts and case.after is None}
    for case in distinct.values():
        if case.cost(footprint(op, case.settings())) <= _RESEEDED_ELEMENTS:
            for number in range(1, seeds):
                yield case.changed(op, seed=case.seed + number * _SEED_STEP)


def _try_correct(trials: _Trials, kernels: Sequence[KnownKernel], case: Case, score: Score) -> None:
    for known in kernels:
        if not known.applies(case):
            continue
        trial = trials.run(known, case)
        if trial.outcome["status"] == "unsupported":
            continue
        score.correct_runs += 1
        failing = set(trial.failing)
        if trial.outcome["status"] != "passed":
            failing.add(SUITE)
            score.false_alarms.append(Alarm(known.name, case.id, trial.outcome["message"]))
        for rule in failing & score.alarm_counts.keys():
            score.alarm_counts[rule] += 1


def _try_fault(
    trials: _Trials, known: KnownKernel, case: Case, fault: FaultScore, rules: Sequence[str]
) -> None:
    trial = trials.run(known, case, others_only=SUITE in fault.caught)
    fault.tried += trial.outcome["status"] != "unsupported"
    if SUITE in trial.failing and SUITE not in fault.caught:
        fault.check = trial.outcome["check"]
    for rule in trial.failing.intersection(rules):
        fault.caught.setdefault(rule, case.id)
