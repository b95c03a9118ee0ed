"""The scan as serving engines run it: chunks cut the packed tokens wherever they fall."""

from itertools import pairwise

import torch
from torch import Tensor

from .._shared.types import Pair
from .chunked import Chunked, narrow_product
from .steps import first_states, for_each_head

_STYLE = Chunked(chunk=128)


def packed_scan(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    cu_seqlens: Tensor,
    d: Tensor | None,
    dt_bias: Tensor | None,
    softplus: bool,
    initial_state: Tensor | None,
) -> Pair:
    """A chunk's running sum goes on through the sequences that share it."""
    dtype, chunk = x.dtype, _STYLE.chunk
    states = list(first_states(x, b, cu_seqlens, initial_state))
    step = _STYLE.step_sizes(dt, dt_bias, softplus)[..., None]
    values, step, b, c = (
        each.transpose(0, 1) for each in (x.float(), step, for_each_head(b, len(a)), for_each_head(c, len(a)))
    )
    log_decays = (step * a[:, None, None]).split(chunk, 1)
    totals = torch.cat([_STYLE.running_sum(each, dtype) for each in log_decays], 1)
    # With no token, every operand must still get a gradient.
    outputs = [(values * totals * (b * c).sum(-1, keepdim=True))[:, :0]]
    for index, (first, end) in enumerate(pairwise(cu_seqlens.tolist())):
        cuts = sorted({first, end, *range(first + -first % chunk, end, chunk)})
        for start, stop in pairwise(cuts):
            total, own_x, own_step, own_b, own_c = (
                each[:, start:stop] for each in (totals, values, step, b, c)
            )
            between = _STYLE.between(total)
            from_start = (total - totals[:, start - 1 : start] if start % chunk else total).exp()
            scores = narrow_product(own_c, own_b.mT, dtype) * between * own_step.mT
            carried = narrow_product(own_c, states[index].mT, dtype) * from_start
            outputs.append(narrow_product(scores, own_x, dtype) + carried)
            added = narrow_product(own_x.mT, own_b * (between[:, -1, :, None] * own_step), dtype)
            states[index] = states[index] * from_start[:, -1:] + added
    return _STYLE.with_skip(torch.cat(outputs, 1).transpose(0, 1), x, d), torch.stack(states)
