"""A case's calls, inputs, expected values and limits, as the literals that a reproducer holds."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict, replace
from typing import Any, cast

from kconform.backend import Kernel
from kconform.checks.examine import plan_calls
from kconform.contract.case import Case
from kconform.contract.group import GroupOp
from kconform.contract.op import Op
from kconform.contract.share import shares
from kconform.repro.runtime.literals import encoded
from kconform.repro.runtime.ranks import all_steps
from kconform.repro.runtime.recorded_oracle import Recording
from kconform.verdict.compare import FINAL, Limits
from kconform.verdict.oracle import LocalOracle
from kconform.worker.oracle_process import RemoteOracle


def record(
    kernel: Kernel, op: Op, case: Case, rank: int, oracle: RemoteOracle, promises: Collection[str] = ()
) -> Recording:
    """What one process needs. All its numbers come from the oracle's process."""
    share, share_case = shares(op, case)[rank]
    needs_reference = share.has_own_functions
    recording: Recording = {"needs_reference": needs_reference, "reduced": list(kernel.reduced)}
    oracle = oracle.allowing(kernel.reduced)
    if needs_reference or op.group_size(case.shapes):
        recording["case"] = replace(case, place=None, tags=()).to_wire()
    if op.group_size(case.shapes):
        recording["group"] = {"outputs": op.outputs, "received": cast(GroupOp, op).received}
        kernel = all_steps(kernel, rank, recording, promises)
    # The reproducer reads these two from the adapter, so that edits to them take effect.
    plan = plan_calls(
        replace(kernel, backward=True, overwrites=()),
        oracle.inputs,
        share_case,
        () if "group" in recording else promises,
    )
    recording["plan"] = vars(plan) | {
        "opt_in": sorted(plan.opt_in),
        "copies": vars(plan.copies),
        "other": plan.other is not None or None,
        "reseeded": plan.reseeded is not None or None,
        "batch": plan.batch and asdict(plan.batch),
        "tolerance": plan.tolerance and asdict(plan.tolerance),
        "figures": False,
        "repeat": "after a pass" if "group" in recording else plan.repeat,
    }
    # An op's own functions get every argument, also those that the kernel does not take.
    names = [name for name in oracle.inputs.described if needs_reference or kernel.takes(name, plan.opt_in)]
    return recording | dict(oracle.ask(_numbers, names, plan.other or plan.reseeded, bool(plan.tolerance)))


def limits_of(limits: Limits) -> dict[str, Any]:
    fields = {key: each for key, each in vars(limits).items() if key != "formula"}
    return fields | {"spread": limits.spread and vars(limits.spread)}


def _numbers(oracle: LocalOracle, names: Collection[str], other: Case | None, has_tolerance: bool) -> Any:
    def arguments(case: Case | None) -> dict[str, Any]:
        return {name: each for name, each in oracle.arguments(case).items() if name in names}

    expectation = oracle.expectation()
    signatures = {name: vars(each) for name, each in expectation.signatures.items()}
    expected = {} if oracle.inputs.op.read_choice else oracle.expected
    inputs = {
        "arguments": arguments(None),
        "other_arguments": other and arguments(other),
        "judged": oracle.judged() if other else {},
        "expectation": vars(expectation) | {"signatures": signatures},
    }
    bounds = {name: limits_of(oracle.limits(name, 0 if has_tolerance else FINAL)) for name in expected}
    return encoded({"footprint": oracle.footprint, "inputs": inputs, "expected": expected, "limits": bounds})
