"""Faults in the steps of the chunked algorithm."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.planting import GITHUB, with_values, without_low_bits
from .._shared.types import HALVES
from .chunked import Chunked, Product, by_substitution, future, gaps, matrix_unit

catalogue = Catalogue()


def _instead_of(step: str, name: str, **declared: Any) -> Callable[[Callable[..., Tensor]], Any]:
    """Plants a kernel in which the decorated function takes that step."""

    def plant(function: Callable[..., Tensor]) -> Any:
        faulty = type(function.__name__, (Chunked,), {step: staticmethod(function)})
        return catalogue.fault("gated_delta_rule", name, **declared)(faulty())

    return plant


def _has_chunks(case: Any) -> bool:
    return bool(case.seq > Chunked.chunk)


def _decays_strongly(case: Any) -> bool:
    return bool(case.decay == "strong")


@_instead_of("next_state", "the state is dropped between chunks", when=_has_chunks)
def forgetful(state: Tensor, decay: Tensor, update: Tensor) -> Tensor:
    return update


@_instead_of("next_state", "the state does not decay between chunks", when=_has_chunks)
def undecayed(state: Tensor, decay: Tensor, update: Tensor) -> Tensor:
    return state + update


@_instead_of("next_state", "the state's gradient stops at a chunk's start", when=_has_chunks)
def truncated_backward(state: Tensor, decay: Tensor, update: Tensor) -> Tensor:
    return decay * state.detach() + update


@_instead_of("next_state", "grad g lacks the decay of the carried state", when=_has_chunks)
def constant_decay(state: Tensor, decay: Tensor, update: Tensor) -> Tensor:
    return decay.detach() * state + update


@_instead_of("next_state", "the state is carried in bfloat16", when=lambda case: case.strength == "faint")
def narrow_state(state: Tensor, decay: Tensor, update: Tensor) -> Tensor:
    return with_values(decay * state + update, lambda new: stored(new, torch.bfloat16))


@_instead_of("to_end", "keys decay by the whole chunk, wherever they stand")
def whole_chunk(sums: Tensor) -> Tensor:
    return sums[..., -1:, :].exp()


@_instead_of(
    "read",
    "the output kernel alone reads the state transposed",
    when=lambda case: case.key_dim == case.value_dim,
    report=GITHUB + "vllm-project/vllm/pull/40956",
)
def transposed_read(q: Tensor, starts: Tensor, dot: Product) -> Tensor:
    return dot(q, starts.mT)


@_instead_of("read", "the state is read in TF32", when=_has_chunks, dtypes=["float32"])
def read_in_tf32(q: Tensor, starts: Tensor, dot: Product) -> Tensor:
    return dot(q, with_values(starts, lambda x: without_low_bits(x, 13)))


@_instead_of("running_sums", "a token's own g is left out of its running sum")
def exclusive_sums(g: Tensor) -> Tensor:
    return g.cumsum(-2) - g


@_instead_of(
    "running_sums",
    "the running sum is zero past a sequence's end, where the last chunk reads its decay",
    when=lambda case: case.decay == "mixed",
    report=GITHUB + "gittensor-ai-lab/sparkinfer/pull/604",
)
def zeros_in_the_tail(g: Tensor) -> Tensor:
    return g.cumsum(-2) * (g != 0)


@_instead_of("running_sums", "the running sum of g is stored in bfloat16", when=_has_chunks)
def narrow_sums(g: Tensor) -> Tensor:
    return with_values(g.cumsum(-2), lambda sums: stored(sums, torch.bfloat16))


@_instead_of(
    "decays",
    "exp(G_i - G_j) is a product of two factors, and one overflows",
    when=_decays_strongly,
    report=GITHUB + "pytorch/executorch/pull/21417",
)
def factored_decays(sums: Tensor) -> Tensor:
    return (sums.exp()[..., None, :] * (-sums).exp()[..., None, :, :]).masked_fill(future(sums), 0)


@_instead_of(
    "decays",
    "later tokens are masked after exp, so the gradients are NaN",
    when=_decays_strongly,
    report=GITHUB + "huggingface/transformers/pull/48455",
)
def masked_late(sums: Tensor) -> Tensor:
    return gaps(sums).exp().masked_fill(future(sums), 0)


@_instead_of("decays", "a positive gap stands in for the causal mask", when=lambda case: case.decay == "none")
def masked_by_sign(sums: Tensor) -> Tensor:
    return gaps(sums).masked_fill(gaps(sums) > 0, -torch.inf).exp()


@_instead_of("scores", "a token does not see what it wrote")
def strictly_causal(*arguments: Any) -> Tensor:
    return Chunked().scores(*arguments).tril(-1)


@_instead_of("overlaps", "the triangular system has no decay")
def undecayed_overlaps(rows: Tensor, k: Tensor, decays: Tensor, dot: Product) -> Tensor:
    return dot(rows, k.mT)


@_instead_of("inverse", "only blocks of 16 on the diagonal are inverted", when=lambda case: case.seq > 16)
def diagonal_blocks(lower: Tensor, dot: Product) -> Tensor:
    block = torch.arange(lower.shape[-1]) // 16
    return by_substitution(lower * (block == block[:, None]))


def _by_powers(lower: Tensor, dot: Product) -> Tensor:
    inverse, power = torch.eye(lower.shape[-1]) - lower, lower
    for _ in range(lower.shape[-1].bit_length() - 1):
        power = dot(power, power)
        inverse = inverse + dot(inverse, power)
    return inverse


_instead_of(
    "inverse",
    "the inverse is a product of powers, which grow and cancel",
    when=lambda case: case.repeated_keys,
    report=GITHUB + "NVIDIA/cudnn-frontend/issues/1051",
)(_by_powers)


@_instead_of(
    "inverse",
    "at width 128, blocks of 16 are inverted by their powers in float16",
    when=lambda case: case.repeated_keys and case.key_dim == 128,
    dtypes=HALVES,
    report=GITHUB + "vllm-project/FlashKDA/pull/10",
)
def blocks_by_powers(lower: Tensor, dot: Product) -> Tensor:
    block = torch.arange(lower.shape[-1]) // 16
    inside = lower * (block == block[:, None])
    blocks = _by_powers(inside, partial(matrix_unit, torch.float16))
    return by_substitution(blocks @ (lower - inside)) @ blocks
