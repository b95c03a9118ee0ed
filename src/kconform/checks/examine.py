"""Checking one kernel on one case."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

from kconform.backend import PROMISES, Kernel, Unsupported, notes
from kconform.checks.capability import MemoryNeeds, refusal, untaken_options
from kconform.checks.copies import Copies
from kconform.checks.device import is_out_of_memory
from kconform.checks.plan import CallPlan, Repeat, Site
from kconform.checks.sequence import CallSequence
from kconform.checks.signature import output_bytes
from kconform.checks.stored import KeepingOracle
from kconform.contract.case import Case
from kconform.contract.distributions import NAN_ROWS
from kconform.contract.inputs import CaseInputs
from kconform.contract.layouts import FAR
from kconform.contract.op import Op
from kconform.results.records import Outcome, outcome
from kconform.verdict.interface import CaseError
from kconform.verdict.oracle import CaseOracle

# Kernels that capture a graph or tune themselves change path after a few calls at one address.
_EARLIER_CALLS, _EARLIER_CALLS_IF_LARGE = 12, 4
_LARGE_ELEMENTS = 1 << 20


def check_kernel(
    kernel: Kernel,
    oracle: CaseOracle,
    case: Case,
    site: Site | None = None,
    *,
    figures: bool = True,
    repeat: Repeat = "always",
) -> Outcome:
    site, inputs = site or Site(), oracle.inputs
    if reason := refusal(kernel, inputs.op, case, inputs.described):
        return outcome("unsupported", reason)
    plan = dataclasses.replace(
        plan_calls(kernel, inputs, case, site.promises), figures=figures, repeat=repeat
    )
    far = next((name for name, layout in case.layouts.items() if layout == FAR), None)
    memory = MemoryNeeds(inputs, plan.copies, case.backward, site.device, far)
    if reason := memory.refusal():
        return outcome("unsupported", reason)
    keeper = KeepingOracle(oracle)
    try:
        if case.copies > 1:
            memory.count_results(sum(output_bytes(oracle.expectation().signatures, plan.copies)))
        memory.make_room()
        with memory.limited():
            site = dataclasses.replace(site, too_large=memory.excuse)
            judge = (keeper if case.stored_bytes else oracle).allowing(kernel.reduced)
            result = CallSequence(kernel, plan, judge, site).run()
    except Unsupported as error:
        return outcome("unsupported", str(error))
    except CaseError as error:
        return outcome("error", str(error))
    except (MemoryError, RuntimeError) as error:
        if reason := memory.excuse(error):
            return outcome("unsupported", reason)
        if is_out_of_memory(error):
            cause = "the case is small, so its library holds the memory"
            return outcome("error", f"the device ran out of memory outside the kernel; {cause}: {error}")
        raise
    if result["status"] != "unsupported":
        adapter = f"{kernel.backend}.{getattr(kernel.function, '__name__', kernel.op)}"
        result["function"] = ", ".join(notes.functions) or kernel.calls or adapter
        if kernel.composed or notes.composed:
            result["composed"] = True
        if kernel.reduced:
            result["reduced"] = list(kernel.reduced)
        if case.backward and not kernel.backward:
            result["forward_only"] = True
        if data := keeper.stored_data(case):
            result["stored_data"] = data
    return result


def plan_calls(kernel: Kernel, inputs: CaseInputs, case: Case, promises: Collection[str] = ()) -> CallPlan:
    op, plan_others = inputs.op, case.after is not None
    is_large = plan_others and case.cost(inputs.footprint) > _LARGE_ELEMENTS
    promised = tuple(name for name in PROMISES if name in (*promises, *kernel.promises))
    other = _other_case(kernel, op, case) if plan_others else None
    return CallPlan(
        outputs=op.outputs_for(inputs.described),
        opt_in=op.opt_in,
        layouts=case.layouts,
        copies=Copies(case.copies, op.rowwise),
        overwrites=op.overwrites,
        updates=op.updates,
        differentiable=op.differentiable if inputs.differentiated else (),
        other=other,
        promises=promised,
        batch=op.batch_of(inputs.settings) if promised or case.values == NAN_ROWS else None,
        nan_rows=case.values == NAN_ROWS,
        reseeded=_reseeded(case) if promised else None,  # a graph keeps the options, whatever `after` says
        earlier_calls=_EARLIER_CALLS_IF_LARGE if is_large else _EARLIER_CALLS,
        draws=op.own_judge.draws if op.own_judge else 0,
        tolerance=case.tolerance,
    ).as_declared_by(kernel)


def _reseeded(case: Case) -> Case:
    return dataclasses.replace(case, seed=-1 - case.seed)


def _other_case(kernel: Kernel, op: Op, case: Case) -> Case:
    """Other values, with the options that `after` names where the op and the kernel can take them."""
    reseeded = _reseeded(case)
    changed = dataclasses.replace(reseeded, params={**case.params, **(case.after or {})})
    settings = changed.settings()
    return (
        reseeded if op.objection(settings) or untaken_options(kernel, op, op.describe(settings)) else changed
    )
