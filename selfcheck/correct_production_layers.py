"""Correct layer kernels that round as production kernels do, written blind to the suite."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from ._arithmetic import Backward, fused, one_by_one, stored
from ._production_functions import CPU_POLYNOMIALS, GPU_INTRINSICS, Library, fast_exp, fma, quintic_exp
from ._production_norms import apex_layer_norm, lane_layer_norm, llama_rms_norm, single_rounding_rms_norm
from ._production_sums import (
    Product,
    lane_sum,
    matrix_unit,
    matrix_unit_linear,
    project,
    slices,
    split_k,
    split_k_linear,
    step_size,
)
from ._unseen_tiles import buckets, in_row_order, padded_rows

catalogue = Catalogue()
VOCABULARY_SHARDS = 4

catalogue.correct("linear", "like cuBLASLt: split-K through a float32 workspace")(split_k_linear)
catalogue.correct("linear", "tensor-core accumulator, bias added to the stored product")(matrix_unit_linear)
catalogue.correct("layer_norm", "like Apex: Welford's tree, rounded before the weight")(apex_layer_norm)
catalogue.correct("layer_norm", "like TransformerEngine: lane sums, rounded once")(lane_layer_norm)
catalogue.correct("rms_norm", "like Liger: the weight meets rounded values")(llama_rms_norm)
catalogue.correct("rms_norm", "lane sums, one over the root, rounded once")(single_rounding_rms_norm)


@catalogue.correct("add_rms_norm", "like vLLM: the sum is rounded before its norm")
def norm_of_stored_sum(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    total = x + residual
    return llama_rms_norm(total, weight, eps), total


@catalogue.correct("add_rms_norm", "forward from the float32 sum, backward from the stored one")
def norm_of_wide_sum(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    total = x.float() + residual.float()
    return single_rounding_rms_norm(total, weight, eps), total.to(x.dtype)


def register_grouped(name: str, product: Product) -> None:
    @catalogue.correct("grouped_linear", name)
    def grouped_linear(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
        sizes = group_sizes.long()
        starts = sizes.cumsum(0) - sizes
        results, places = [], []
        for experts in buckets(sizes):
            rows, real = padded_rows(starts[experts], sizes[experts])
            results.append(project(product, x[rows], weight[experts])[real])
            places.append(rows[real])
        return in_row_order(results, places)


register_grouped("split-K through a float32 workspace", split_k)
register_grouped("tensor-core accumulator", matrix_unit)


def register_feed_forward(
    name: str, library: Library, linear: Callable[..., Tensor], *, rounds_before_gate: bool
) -> None:
    def activate(kind: str, x: Tensor, *gates: Tensor) -> Tensor:
        def run(x: Tensor, gate: Tensor | None = None) -> tuple[Tensor, Backward]:
            value, slope = library.value_and_slope(kind, x.float())
            if gate is None:
                return value.to(x.dtype), lambda grad: [(grad.float() * slope).to(x.dtype)]

            def backward(grad: Tensor) -> list[Tensor]:
                return [(grad.float() * slope * gate.float()).to(x.dtype), (grad.float() * value).to(x.dtype)]

            factor = stored(value, x.dtype) if rounds_before_gate else value
            return (factor * gate.float()).to(x.dtype), backward

        return fused(run, x, *gates)

    @catalogue.correct("activation", name)
    def standalone(x: Tensor, kind: str, gated: bool = False) -> Tensor:
        return activate(kind, *x.chunk(2 if gated else 1, -1))

    @catalogue.correct("ffn", name)
    def ffn(
        x: Tensor,
        up_weight: Tensor,
        down_weight: Tensor,
        activation: str,
        gate_weight: Tensor | None = None,
        up_bias: Tensor | None = None,
        gate_bias: Tensor | None = None,
        down_bias: Tensor | None = None,
    ) -> Tensor:
        gates = [] if gate_weight is None else [linear(x, gate_weight, gate_bias)]
        return linear(activate(activation, linear(x, up_weight, up_bias), *gates), down_weight, down_bias)


register_feed_forward(
    "like oneDNN and MLAS: polynomial functions", CPU_POLYNOMIALS, split_k_linear, rounds_before_gate=False
)
register_feed_forward(
    "like Liger and Megatron: closed-form slopes", GPU_INTRINSICS, matrix_unit_linear, rounds_before_gate=True
)


def below_peak(x: Tensor, mask: Tensor | None = None) -> Tensor:
    visible = x.float() if mask is None else x.float().masked_fill(~mask, -math.inf)
    return visible - visible.amax(-1, keepdim=True)


@catalogue.correct("softmax", "like Megatron: scales first, warp sums, divides")
def warp_softmax(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    def run(x: Tensor) -> tuple[Tensor, Backward]:
        weights = below_peak(x.float() * scale, mask).exp()
        y = (weights / lane_sum(weights)).to(x.dtype)

        def backward(grad: Tensor) -> list[Tensor]:
            weighted = grad.float() * y.float()
            return [(fma(-y, lane_sum(weighted), weighted) * scale).to(x.dtype)]

        return y, backward

    return fused(run, x)


@catalogue.correct("softmax", "like oneDNN: quintic exp, vector sums, a reciprocal")
def vector_softmax(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    def run(x: Tensor) -> tuple[Tensor, Backward]:
        weights = quintic_exp(below_peak(x, mask) * scale)
        y = (weights * lane_sum(weights, 64).reciprocal()).to(x.dtype)

        def backward(grad: Tensor) -> list[Tensor]:
            wide = grad.float()
            return [((wide - lane_sum(wide * y.float(), 64)) * y.float() * scale).to(x.dtype)]

        return y, backward

    return fused(run, x)


def sharded_distribution(shifted: Tensor) -> tuple[Tensor, Tensor]:
    """The log of each row's sum, and its probabilities. Each rank sums its share of the vocabulary."""
    weights = shifted.exp()
    first, *rest = (lane_sum(shard) for shard in weights.chunk(VOCABULARY_SHARDS, 1))
    total = sum(rest, first)
    return total.log(), weights / total


def logarithmic_distribution(shifted: Tensor) -> tuple[Tensor, Tensor]:
    """The same from a log-softmax, whose backward exponentiates its result."""
    log_sum = lane_sum(fast_exp(shifted)).log()
    return log_sum, fast_exp(shifted - log_sum)


def register_loss(name: str, distribution: Callable[[Tensor], tuple[Tensor, Tensor]]) -> None:
    @catalogue.correct("cross_entropy", name)
    def cross_entropy(
        logits: Tensor, target: Tensor, ignore_index: int = -100, label_smoothing: float = 0.0
    ) -> Tensor:
        ignored = (target == ignore_index)[:, None]
        column, classes = target[:, None].masked_fill(ignored, 0), logits.shape[1]

        def run(logits: Tensor) -> tuple[Tensor, Backward]:
            shifted = below_peak(logits)
            log_sum, probabilities = distribution(shifted)
            loss = log_sum - shifted.gather(1, column)
            if label_smoothing:
                # Megatron takes the log of the probabilities here, which fails once one underflows.
                uniform = lane_sum(log_sum - shifted) / classes
                loss = (1 - label_smoothing) * loss + label_smoothing * uniform

            def backward(grad: Tensor) -> list[Tensor]:
                slope = probabilities.scatter_add(1, column, torch.full_like(loss, label_smoothing - 1))
                d_logits = (slope - label_smoothing / classes) * grad[:, None]
                return [d_logits.masked_fill(ignored, 0.0).to(logits.dtype)]

            return loss.masked_fill(ignored, 0.0).squeeze(1), backward

        return fused(run, logits)


register_loss("like Megatron: vocabulary shards, saved probabilities", sharded_distribution)
register_loss("a float32 log-softmax, exponentiated for the backward", logarithmic_distribution)


@catalogue.correct("moe_topk", "like vLLM: selects on the probabilities, ties to the first expert")
def select_probabilities(logits: Tensor, k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    weights = below_peak(logits).exp()
    ranked, ids = (weights * lane_sum(weights).reciprocal()).sort(dim=1, descending=True, stable=True)
    best = ranked[:, :k]
    return best / one_by_one(best, 1) if renormalize else best, ids[:, :k].int()


@catalogue.correct("moe_topk", "selects on the logits, quintic exp, two reciprocals")
def select_logits(logits: Tensor, k: int, renormalize: bool = False) -> tuple[Tensor, Tensor]:
    weights, ids = quintic_exp(below_peak(logits)), logits.float().topk(k, sorted=False).indices
    best = weights.gather(1, ids) * lane_sum(weights, 16).reciprocal()
    return best * one_by_one(best, 1).reciprocal() if renormalize else best, ids


def largest_code(to: torch.dtype) -> float:
    return 127.0 if to == torch.int8 else 448.0


@catalogue.correct("quantize", "like ggml: times the scale's reciprocal, integer ties away from zero")
def reciprocal_quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    limit = largest_code(to)
    scale = x.float().abs().amax(-1) / limit
    codes = (x.float() * scale.reciprocal().masked_fill(scale == 0, 0.0)[..., None]).clamp(-limit, limit)
    if to == torch.int8:
        codes = codes.trunc() + (2 * codes.frac()).trunc()
    return codes.to(to), scale


@catalogue.correct("quantize", "scale by a constant reciprocal, then a true division")
def dividing_quantize(x: Tensor, to: torch.dtype) -> tuple[Tensor, Tensor]:
    limit, peak = largest_code(to), x.float().abs().amax(-1)
    scale = (peak * (1 / limit)).masked_fill(peak == 0, 1.0)
    codes = (x.float() / scale[..., None]).clamp(-limit, limit)
    return (codes.round() if to == torch.int8 else codes).to(to), scale


@catalogue.correct("scaled_linear", "both scales folded into one, applied to each block of 128")
def promoted_blocks(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Tensor:
    scale = x_scale[:, None] * weight_scale
    total = torch.zeros_like(scale)
    for a, b in slices(x.double(), weight.double().T, step_size(x.shape[1], 128)):
        total = fma((a @ b).float(), scale, total)
    return (total if bias is None else total + bias.float()).to(out_dtype)


@catalogue.correct("scaled_linear", "operands scaled in float32 before a split-K product")
def scaled_operands(
    x: Tensor,
    weight: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Tensor:
    total = split_k(x.float() * x_scale[:, None], weight.float().T * weight_scale)
    return (total if bias is None else total + bias.float()).to(out_dtype)
