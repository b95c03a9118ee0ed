"""Filters and samplers that take other routes to a right answer."""

import math
from functools import partial

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .kernels import CORRECT, allowed, by_noise, sample, uniform

catalogue = Catalogue()

for op, kernel in CORRECT.items():
    catalogue.correct(op, "in float32")(kernel)
catalogue.correct("sample", "the largest logit with Gumbel noise")(partial(sample, draw=by_noise))


@catalogue.correct("sample", "probabilities in the case's dtype, over exponential noise")
def racing(logits: Tensor, temperature: Tensor, seed: int) -> Tensor:
    shifted = logits.float() - logits.amax(-1, keepdim=True)
    chances = (shifted / temperature.where(temperature > 0, 1)[:, None]).softmax(-1).to(logits.dtype)
    ids = (chances / -uniform(logits.shape, seed).log()).argmax(-1)
    return ids.where(temperature > 0, logits.shape[1] - 1 - logits.flip(-1).argmax(-1)).int()


@catalogue.correct("top_k_top_p", "thresholds that keep ties, with the mass summed from the tail")
def by_thresholds(logits: Tensor, top_k: Tensor | None, top_p: Tensor | None, min_p: Tensor | None) -> Tensor:
    wide = logits.float()
    ranked = wide.sort().values
    if top_k is not None:
        ranked = ranked.where(ranked >= ranked.gather(1, logits.shape[1] - top_k[:, None].long()), -math.inf)
    if top_p is not None:
        dropped = ranked.softmax(-1).cumsum(-1) <= 1 - top_p[:, None]
        dropped[:, -1] = False
        ranked = ranked.masked_fill(dropped, -math.inf)
    if min_p is not None:
        ranked = ranked.where(ranked >= ranked[:, -1:] + min_p[:, None].log(), -math.inf)
    least = ranked.nan_to_num(neginf=math.inf).amin(-1, keepdim=True)
    return logits.masked_fill_(wide < least, -math.inf)


@catalogue.correct("token_bitmask", "in place, on the tokens that are not allowed")
def masking_in_place(logits: Tensor, bitmask: Tensor) -> Tensor:
    logits[~allowed(bitmask, logits.shape[1])] = -math.inf
    return logits


@catalogue.correct("repetition_penalty", "in place, with the penalty in the case's dtype")
def penalising_in_place(logits: Tensor, seen: Tensor, penalty: Tensor) -> Tensor:
    factors = penalty.to(logits.dtype)[:, None].where(seen, 1)
    return logits.copy_(torch.where(logits < 0, logits * factors, logits / factors))
