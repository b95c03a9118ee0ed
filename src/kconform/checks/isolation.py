"""NaN in some rows of a batch must reach no other row."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch

from kconform.backend import Kernel
from kconform.checks.buffers import bits
from kconform.checks.call import Call
from kconform.checks.plan import CallPlan, Site
from kconform.verdict.interface import Tensors


def beside_nan_rows(
    kernel: Kernel, plan: CallPlan, site: Site, arguments: Mapping[str, Any]
) -> Tensors | None:
    """The outputs with NaN in every third row of the first float operand. None if the case has no such rows.

    Those rows' own results, and all that belong to no row, are from a call without NaN.
    """
    batch = plan.batch
    tensors = {name: arguments.get(name) for name in (batch.rows if batch and not batch.packed else ())}
    floats = [name for name, each in tensors.items() if each is not None and each.is_floating_point()]
    if not (batch and floats) or (count := batch.count(arguments)) < 2:
        return None
    call = Call(kernel, plan.for_other_rows(), site)
    call.load(arguments).forward()
    outputs, is_spoilt = call.outputs(), torch.arange(count) % 3 == 1

    values = arguments[floats[0]]
    # By way of float64, since torch cannot index float8.
    spoilt = values.to(torch.float64, copy=True, memory_format=torch.contiguous_format)
    batch.entries(spoilt)[is_spoilt] = math.nan
    call.load({**arguments, floats[0]: spoilt.to(values.dtype)}).forward()
    for name, each in call.outputs().items():
        if name in batch.rows:
            outputs[name] = outputs[name].contiguous()
            batch.entries(bits(outputs[name]))[~is_spoilt] = batch.entries(bits(each))[~is_spoilt]
    return outputs
