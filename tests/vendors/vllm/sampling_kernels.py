"""The stand-in for vLLM's sampler."""

# ruff: noqa: N803 (vLLM's names)

import functools

import torch

from ..cuda.arithmetic import check, check_dense, check_dtype, check_last_stride
from ..device import device_function
from .library import BOTH, OPS, at

WORKER = "vllm.v1.worker.gpu"


@at("vllm.v1.sample.ops.topk_topp_sampler", builds=BOTH)
def apply_top_k_top_p(logits, k, p):
    check_dtype([torch.float32], logits)
    check_dense(k, p)
    if k is not None:
        last = logits.sort(descending=True).values.gather(1, k.long()[:, None] - 1)
        logits.masked_fill_(logits < last, -torch.inf)
    if p is not None:
        chances, order = logits.double().softmax(-1).sort(descending=True)
        dropped = (chances.cumsum(-1) - chances >= p[:, None]) & (p[:, None] < 1)
        dropped[:, 0] = False
        logits.masked_fill_(dropped.scatter(1, order, dropped), -torch.inf)
    return logits


@at(f"{WORKER}.sample.min_p")
def apply_min_p(logits, expanded_idx_mapping, min_p):
    check_last_stride(logits, min_p)
    threshold = logits.double().amax(-1) + min_p[expanded_idx_mapping].double().log()
    logits.masked_fill_(logits < threshold[:, None], -torch.inf)


@at(f"{WORKER}.sample.gumbel")
def gumbel_sample(
    logits, expanded_idx_mapping, temperature, seed, pos, apply_temperature, is_drafting, use_fp64=False
):
    """The noise follows from a request's seed and the token's position."""
    check_last_stride(logits, temperature, seed)
    ids = torch.empty(len(logits), dtype=torch.int64)
    for row, (request, position) in enumerate(zip(expanded_idx_mapping.tolist(), pos.tolist(), strict=True)):
        scores, heat = logits[row].double(), float(temperature[request])
        if heat:
            generator = torch.Generator().manual_seed(hash((int(seed[request]), position)) % 2**32)
            noise = torch.empty_like(scores).exponential_(generator=generator).log()
            scores = (scores / heat if apply_temperature else scores) - noise
        ids[row] = scores.argmax()
    return ids


@at(f"{WORKER}.sample.logprob")
def compute_token_logprobs(logits, token_ids):
    check_last_stride(logits)
    return logits.double().log_softmax(-1).gather(1, token_ids).float()


@device_function
def mask_logits(
    grid, logits, logits_stride, logits_indices, cu_num_logits, bitmask, bitmask_stride, vocab_size,
    MASK_STRIDE,
):  # fmt: skip
    check_last_stride(logits)
    check(logits_stride == logits.stride(0) and bitmask_stride == bitmask.shape[1], "whole rows are read")
    tokens = torch.arange(min(vocab_size, grid[1] * 8192))
    for words, mapping in zip(bitmask[: grid[0]], logits_indices, strict=True):
        row = cu_num_logits[mapping // MASK_STRIDE] + mapping % MASK_STRIDE
        logits[row, tokens[words[tokens // 32] >> tokens % 32 & 1 == 0]] = -torch.inf


class BitmaskKernel:
    def __getitem__(self, grid):
        return functools.partial(mask_logits, grid)


at(f"{WORKER}.structured_outputs", "_apply_grammar_bitmask_kernel")(BitmaskKernel())


@at(OPS)
def apply_repetition_penalties_cuda(logits, prompt_mask, output_mask, repetition_penalties):
    check_dense(logits, prompt_mask, output_mask, repetition_penalties)
    check_dtype([logits.dtype], repetition_penalties)
    penalty = repetition_penalties[:, None].where(prompt_mask | output_mask, 1)
    logits[:] = (logits / penalty).where(logits > 0, logits * penalty)
