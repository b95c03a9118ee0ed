"""Where a kernel runs and what it is given, as lines of text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from kconform.contract.case import Case
from kconform.contract.layouts import EXPANDED, GUARD, UPSTREAM, geometry
from kconform.contract.op import Arguments, Op
from kconform.contract.operands import Operand
from kconform.contract.share import calls_of, shares
from kconform.repro.runtime.result_text import table
from kconform.run.request import Request, RunnerOptions

_STEPS_SHOWN = 3


def environment(request: Request, case: Case, info: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The rows of a table. `info` is what the backend's worker said as it started."""
    options, replaced = request.options, request.suites.replaced_references().get(case.op)
    rows = [
        ("backend", f"{request.backends[0]} on {info['device']}, {info['device_name']}"),
        ("versions", ", ".join(f"{library} {version}" for library, version in info["versions"].items())),
        ("switches", ", ".join(f"{switch}={value}" for switch, value in info["precision"].items())),
        *(("emulated", each) for each in info["emulation"]),
        *(("patched", each) for each in info["patches"]),
        ("options", verdict_flags(options)),
        ("reference", replaced and f"a private suite replaced the standard one with {replaced}"),
    ]
    return [(label, text) for label, text in rows if text]


def verdict_flags(options: RunnerOptions) -> str:
    """Those that change a result, and that neither an id nor a case file holds."""
    return " ".join(
        RunnerOptions(
            seed=options.seed, no_fallback=options.no_fallback, promises=options.promises
        ).as_flags()
    )


def arguments(op: Op, case: Case, overwrites: Sequence[str] = ()) -> list[str]:
    """Strides and offsets count elements."""
    described = shares(op, case)[0][0].describe(case.settings())
    if not (size := op.group_size(case.shapes)):
        return _call(op, case, described, overwrites)
    steps = list(zip(*(calls_of(rank, described) for rank in range(size)), strict=True))
    lines = []
    for step, calls in enumerate(steps[:_STEPS_SHOWN], 1):
        alike: dict[tuple[str, ...], list[str]] = {}
        for rank, call in enumerate(calls):
            alike.setdefault(tuple(_call(op, case, call, overwrites)), []).append(str(rank))
        for rows, ranks in alike.items():
            who = f"rank {', '.join(ranks)}" if len(alike) > 1 else "every rank"
            lines += [f"  step {step}, {who}", *(f"  {row}" for row in rows)]
    return lines + ([f"  and so on, to step {len(steps)}"] if len(steps) > _STEPS_SHOWN else [])


def _call(op: Op, case: Case, described: Arguments, overwrites: Sequence[str]) -> list[str]:
    rows: list[tuple[str, ...]] = []
    for name, value in described.items():
        if not isinstance(value, Operand):
            if name not in op.optional or value != op.optional[name]:
                rows.append((name, repr(value)))
            continue
        layout = case.layouts.get(name, "contiguous")
        if layout in EXPANDED and name in overwrites:
            layout = "contiguous"
        copies = case.copies if name in op.rowwise else 1
        place = geometry([size * (1 if axis else copies) for axis, size in enumerate(value.shape)], layout)
        dtype = str(value.dtype or case.dtype).removeprefix("torch.")
        offset = f", {place.offset - GUARD} past an aligned address" if place.offset != GUARD else ""
        rows.append((name, dtype, str(list(place.shape)), f"strides {list(place.strides)}", layout + offset))
    if case.backward:
        rows.append((UPSTREAM, f"the upstream gradient, {case.layouts.get(UPSTREAM, 'contiguous')}"))
    return table(rows)
