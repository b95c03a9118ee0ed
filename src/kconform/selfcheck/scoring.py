"""Scoring one op's cases in one dtype against its specimens."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import closing

from kconform.contract.case import Case
from kconform.contract.group import GroupOp
from kconform.contract.op import Op
from kconform.selfcheck.catalogue import KnownKernel
from kconform.selfcheck.isolated import GroupBench
from kconform.selfcheck.local import Bench, LocalBench
from kconform.selfcheck.rules import RULES, SUITE
from kconform.selfcheck.scores import Alarm, FaultScore, Score
from kconform.suite.discovery import Suites
from kconform.suite.sizes import footprint

# Further seeds go to the cases of up to this many elements, where luck matters most and costs least.
_RESEEDED_ELEMENTS = 1 << 13
_SEED_STEP = 1000


def score_cases(suites: Suites, specimens: Sequence[KnownKernel], cases: Sequence[Case], seeds: int) -> Score:
    """The cases share one op and one dtype."""
    started = time.process_time()
    op, dtype = suites.op(cases[0].op), cases[0].dtype
    own = [each for each in specimens if each.kernel.op == op.name and dtype in each.kernel.dtypes]
    correct = sorted((each for each in own if not each.faulty), key=lambda each: not each.plain)
    faults = [(each, FaultScore(each.name, each.report)) for each in own if each.faulty]
    score = Score(op.name, dtype, len(cases), [each.name for each in correct])
    score.faults = [fault for _, fault in faults]

    # Cheap cases first, since a fault is dropped once it is caught; and those that share inputs together.
    ordered = sorted(cases, key=lambda case: (footprint(op, case.settings()) * case.copies, case.problem_key))
    bench: Bench = GroupBench(suites, op) if isinstance(op, GroupOp) else LocalBench(op)
    with closing(bench):
        for case in ordered:
            _try_correct(bench, correct, case, score)
            for specimen, fault in faults:
                if len(fault.caught) < len(RULES) and specimen.applies(case):
                    _try_fault(bench, specimen, case, fault)
            if correct and (reason := bench.why_zeros_pass(case)):
                score.zeros_pass[case.id] = reason
        for case in _reseeded(op, ordered, seeds):
            _try_correct(bench, correct, case, score)
    score.cpu_seconds = round(time.process_time() - started, 1)
    return score


def _reseeded(op: Op, cases: Sequence[Case], seeds: int) -> Iterator[Case]:
    distinct = {case.problem_key: case for case in cases if not case.layouts and case.after is None}
    for case in distinct.values():
        if footprint(op, case.settings()) * case.copies <= _RESEEDED_ELEMENTS:
            for number in range(1, seeds):
                yield case.changed(op, seed=case.seed + number * _SEED_STEP)


def _try_correct(bench: Bench, specimens: Sequence[KnownKernel], case: Case, score: Score) -> None:
    for specimen in specimens:
        if not specimen.applies(case):
            continue
        trial = bench.run(specimen, case)
        if trial.outcome["status"] == "unsupported":
            continue
        score.correct_runs += 1
        failing = set(trial.failing)
        if trial.outcome["status"] != "passed":
            failing.add(SUITE)
            score.false_alarms.append(Alarm(specimen.name, case.id, trial.outcome["message"]))
        for rule in failing:
            score.alarm_counts[rule] += 1


def _try_fault(bench: Bench, specimen: KnownKernel, case: Case, fault: FaultScore) -> None:
    trial = bench.run(specimen, case, rivals_only=SUITE in fault.caught)
    fault.tried += trial.outcome["status"] != "unsupported"
    if SUITE in trial.failing and SUITE not in fault.caught:
        fault.check = trial.outcome["check"]
    for rule in trial.failing:
        fault.caught.setdefault(rule, case.id)
