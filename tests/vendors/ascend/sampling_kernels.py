"""Stand-ins for CANN's filters of logits, from the steps in Huawei's manuals."""

import torch

from .cann import FLOATS, check, kernel, one_dtype


def _filtered(logits, p, k, min_p=None):
    check(logits.numel() and logits.dim() == 2 and (k is None or k.dtype == torch.int32), "bad logits or k")
    one_dtype(FLOATS, logits, logits if p is None else p)
    values, order = logits.float().sort(stable=True)
    if k is not None:
        check(k.min() >= 1 and k.max() <= logits.shape[1], "k is out of range")
        values = values.masked_fill(
            values < values.gather(1, logits.shape[1] - k.long()[:, None]), -torch.inf
        )
    if p is not None:
        dropped = values.softmax(-1).cumsum(-1) <= 1 - p.float()[:, None]
        dropped[:, -1] = False
        values = values.masked_fill(dropped, -torch.inf)
    if min_p is not None:
        chances = values.softmax(-1)
        values = values.masked_fill(chances < chances[:, -1:] * min_p[:, None], -torch.inf)
    return torch.empty_like(values).scatter(1, order, values)


@kernel(shape_function=False)  # the wheel's lacks the defaults that its schema has
def npu_top_k_top_p(logits, p, k):
    check(p is not None or k is not None, "p and k are both None")
    return _filtered(logits, p, k).to(logits.dtype)


@kernel()
def npu_top_k_top_p_sample(logits, top_k, top_p, is_need_logits, min_ps):
    skipped = (top_k < 1) | (top_k > min(1024, logits.shape[1]))
    kept = _filtered(logits, top_p.where(top_p < 1, 2), top_k.where(~skipped, logits.shape[1]), min_ps)
    return kept.argmax(-1), kept if is_need_logits else torch.empty(0)
