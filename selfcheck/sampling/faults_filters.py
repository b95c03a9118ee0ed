"""Faults in the ops that change logits before a token is drawn."""

import math
from functools import partial

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults, over
from .._shared.planting import GITHUB, Planter, then
from .._shared.types import Change
from .kernels import CORRECT, allowed, repetition_penalty, token_bitmask, top_k_top_p

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)


def misreads(op: str, option: str, name: str, change: Change) -> None:
    plant.misled(op, name, lambda true: {option: None if (x := vars(true)[option]) is None else change(x)})


def first_for_all(x: Tensor) -> Tensor:
    return x[:1].expand_as(x)


for op in ("top_k_top_p", "token_bitmask", "repetition_penalty"):
    common.grid_ends(op, "vocab", -1, 8192)
    common.grid_ends(op, "copies", 0, 128)
    common.tail_unread(op, "logits", "vocab", -1, 1024)
    common.operand_through_float16(op, "logits")

filtering = partial(misreads, "top_k_top_p")
for option in ("top_k", "top_p", "min_p"):
    filtering(option, f"all rows take the first {option}", first_for_all)
filtering("top_k", "one token too many is kept", lambda k: k + 1)
filtering("top_k", "k is at most 1024", lambda k: k.clamp(max=1024))
filtering("top_p", "p is rounded to bfloat16", lambda p: p.bfloat16().float())
filtering("top_p", "a p over 0.99 is taken as 1", lambda p: p.where(p <= 0.99, 1))
plant.misled(
    "top_k_top_p", "min_p is lost beside top_k", lambda t: {} if t.top_k is None else {"min_p": None}
)
catalogue.fault("top_k_top_p", "the token that reaches p is dropped")(
    partial(top_k_top_p, before=lambda x: x.cumsum(-1) * (torch.arange(x.shape[1]) > 0))
)
catalogue.fault(
    "top_k_top_p", "the running sum is in bfloat16", report=GITHUB + "NVIDIA/Megatron-LM/pull/7182"
)(partial(top_k_top_p, before=lambda x: (x.cumsum(-1) - x).bfloat16()))
catalogue.fault("top_k_top_p", "dropped tokens get the least finite number")(
    then(top_k_top_p, lambda y: y.nan_to_num())
)


@catalogue.fault("top_k_top_p", "top-p does not renormalise after top-k")
def _jointly(logits: Tensor, top_k: Tensor | None, top_p: Tensor | None, min_p: Tensor | None) -> Tensor:
    return top_k_top_p(logits, top_k, None, min_p).minimum(top_k_top_p(logits, None, top_p, min_p))


@catalogue.fault("top_k_top_p", "min_p is not scaled by the largest probability")
def _absolute(logits: Tensor, top_k: Tensor | None, top_p: Tensor | None, min_p: Tensor | None) -> Tensor:
    scaled = None if min_p is None else (min_p / logits.float().softmax(-1).amax(-1)).clamp(max=1)
    return top_k_top_p(logits, top_k, top_p, scaled)


@catalogue.fault("top_k_top_p", "each tile of 1024 offers only its best 64", when=over("vocab", 1024))
def _by_tiles(logits: Tensor, top_k: Tensor | None, top_p: Tensor | None, min_p: Tensor | None) -> Tensor:
    offered = [top_k_top_p(tile, torch.tensor([64]), None, None) for tile in logits.split(1024, 1)]
    return top_k_top_p(logits if top_k is None else torch.cat(offered, 1), top_k, top_p, min_p)


masking = partial(misreads, "token_bitmask", "bitmask")
masking("all rows take the first mask", first_for_all)
masking("the sign bit is lost", lambda words: words & 0x7FFFFFFF)
masking("a word of zeros is skipped", lambda words: words.where(words != 0, -1))
masking("a row of zeros is skipped", lambda words: words.where(words.any(1, keepdim=True), -1))
masking("the words pass through float32", lambda words: words.float().long().int())
catalogue.fault("token_bitmask", "the least finite number stands for -inf")(
    then(token_bitmask, lambda y: y.nan_to_num())
)


@catalogue.fault("token_bitmask", "the last part-filled word is skipped")
def _whole_words(logits: Tensor, bitmask: Tensor) -> Tensor:
    vocab = logits.shape[1]
    return logits.where(allowed(bitmask, vocab) | (torch.arange(vocab) >= vocab // 32 * 32), -math.inf)


penalising = partial(misreads, "repetition_penalty")
penalising("penalty", "all rows take the first penalty", first_for_all)
penalising("penalty", "a penalty under 1 is ignored", lambda penalty: penalty.clamp(min=1))
penalising("penalty", "the penalty is applied twice", torch.square)
penalising("seen", "token 0 is taken for padding", lambda seen: seen & (torch.arange(seen.shape[1]) > 0))


@catalogue.fault("repetition_penalty", "negative logits are divided too")
def _always_dividing(logits: Tensor, seen: Tensor, penalty: Tensor) -> Tensor:
    return (logits / penalty[:, None]).to(logits.dtype).where(seen, logits)


@catalogue.fault("repetition_penalty", "the result is blended in, which makes NaN of -inf")
def _blending(logits: Tensor, seen: Tensor, penalty: Tensor) -> Tensor:
    return repetition_penalty(logits, seen, penalty) * seen + logits * ~seen
