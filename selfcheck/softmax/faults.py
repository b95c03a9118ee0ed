"""Faults in softmaxes and cross-entropy losses."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.memory import read_with
from .._shared.planting import GITHUB, Planter, is_short, then, with_gradient, writing
from .._shared.types import HALVES
from .kernels import CORRECT, cross_entropy, tiled_cross_entropy, tiled_softmax

catalogue = Catalogue()
plant = Planter(catalogue, CORRECT)


# In both ops.
def _softmax(
    name: str, normalise: Callable[[Tensor], Tensor], hide: float = -math.inf, **details: Any
) -> None:
    @catalogue.fault("softmax", name, **details)
    def kernel(x: Tensor, scale: float, mask: Tensor | None) -> Tensor:
        scores = x.float() * scale
        return normalise(scores if mask is None else scores.masked_fill(~mask, hide)).exp().to(x.dtype)

    if hide == -math.inf:

        @catalogue.fault("cross_entropy", name, when=lambda case: not case.label_smoothing, **details)
        def loss(logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float) -> Tensor:
            return F.nll_loss(normalise(logits.float()), target, ignore_index=ignore_index, reduction="none")


def _from(top: Tensor, x: Tensor) -> Tensor:
    return x - top.detach() - (x - top.detach()).exp().sum(-1, keepdim=True).log()


_softmax("the maximum starts at zero", lambda x: _from(x.amax(-1, keepdim=True).clamp_min(0), x))
_softmax("the maximum starts at -1e4", lambda x: _from(x.amax(-1, keepdim=True).clamp_min(-1e4), x))
_softmax("the maximum is of the first 1024 entries", lambda x: _from(x[..., :1024].amax(-1, keepdim=True), x))
_softmax(
    "a first tile of -inf gives NaN", lambda x: x.log_softmax(-1) + 0 * x[..., :2048].amax(-1, keepdim=True)
)
_softmax(
    "the log of the sum is absorbed by a huge maximum",
    lambda x: x - x.logsumexp(-1, keepdim=True),
    dtypes=["float32", "bfloat16"],
    report=GITHUB + "pytorch/pytorch/issues/38839",
)
_softmax("hidden entries score -1e4", lambda x: x.log_softmax(-1), hide=-1e4)

# In the softmax.
catalogue.fault(
    "softmax",
    "rows that start off alignment leave their first entries out of the sum",
    when=lambda case: 512 < case.hidden < 1024 and case.hidden % 2 and case.batch * case.seq > 1,
    report=GITHUB + "pytorch/pytorch/issues/143644",
)(writing(CORRECT["softmax"], lambda y: (y / (1 - y[..., :7].float().sum(-1, True))).to(y.dtype)))


@plant.reported(
    "softmax", "a whole block of -inf poisons the running sum", "flashinfer-ai/flashinfer/pull/1178"
)
def empty_block(x: Tensor, **options: Any) -> Tensor:
    whole = x.shape[-1] // 1024
    blocks = x[..., : whole * 1024].isneginf().unflatten(-1, (whole, 1024))
    return tiled_softmax(x, **options).masked_fill(blocks.all(-1).any(-1, keepdim=True), math.nan)


def normalised_over(counted: Tensor, y: Tensor) -> Tensor:
    """Probabilities whose denominator holds only the counted columns."""
    return (y.float() / (y.float() * counted).sum(-1, keepdim=True)).to(y.dtype)


@plant.reported(
    "softmax", "short masked rows load four and reduce fewer", "NVIDIA/Megatron-LM/issues/132", dtypes=HALVES
)
def vectors_wider_than_the_loop(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    y, width = tiled_softmax(x, scale, mask), x.shape[-1]
    if mask is None or width > 64:
        return y
    return normalised_over(torch.arange(width) % 4 < math.ceil(width / 32), y)


@plant.reported(
    "softmax",
    "bands of widths just past a power of two",
    "intel/torch-xpu-ops/issues/4772",
    dtypes=["float32"],
)
def broken_bands(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Tensor:
    y, width = tiled_softmax(x, scale, mask), x.shape[-1]
    for power, last in ((256, 384), (512, 896), (1024, 1400)):
        if power < width <= last:
            # Modelled: the reduction stops at the power of two.
            return normalised_over(torch.arange(width) < power, y)
    return y


@plant.reported("softmax", "a unit column stride is taken for contiguity", "ml-explore/mlx/issues/657")
def sliced_rows_as_packed(x: Tensor, scale: float = 1.0, mask: Tensor | None = None) -> Any:
    # With a scale or a mask, the kernel is handed a fresh tensor.
    direct = x.stride(-1) == 1 and scale == 1 and mask is None
    return tiled_softmax(read_with(x, x.contiguous().stride()) if direct else x, scale, mask)


# In the loss.
def _smoothing(case: Any) -> bool:
    return bool(case.label_smoothing)


plant.misled(
    "cross_entropy",
    "smoothing is spread over the other classes only",
    lambda true: {
        "label_smoothing": true.label_smoothing * true.logits.shape[1] / (true.logits.shape[1] - 1)
    },
    when=lambda case: _smoothing(case) and case.vocab > 1,
)
plant.backward_misled(
    "cross_entropy", "the backward ignores smoothing", lambda true: {"label_smoothing": 0.0}
)
plant.backward_misled(
    "cross_entropy",
    "ignored rows get a gradient",
    lambda true: {"target": true.target.clamp(0, true.logits.shape[1] - 1), "ignore_index": -100},
)
plant.misled(
    "cross_entropy",
    "only a negative index is ignored",
    lambda true: {"ignore_index": -100},
    when=lambda case: 0 <= case.ignore_index < case.vocab,
)
plant.misled(
    "cross_entropy",
    "targets are held in 16 bits",
    lambda true: {"target": true.target.where(true.target < 0, true.target % 65536)},
    when=lambda case: case.vocab > 65536,
)
catalogue.fault("cross_entropy", "the loss is stored in the logits' dtype", dtypes=HALVES, when=is_short)(
    lambda **true: stored(cross_entropy(**true), true["logits"].dtype)
)
catalogue.fault("cross_entropy", "the first row's upstream gradient serves all")(
    then(cross_entropy, lambda loss: with_gradient(loss, lambda dy: dy[:1].expand_as(dy)))
)


@catalogue.fault(
    "cross_entropy",
    "smoothing takes the mean of half the vocabulary",
    when=_smoothing,
    report=GITHUB + "NVIDIA/Megatron-LM/issues/737",
)
def _smoothed_by_shard(logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float) -> Tensor:
    shard = logits.float().log_softmax(-1).chunk(2, -1)[0]
    loss = torch.lerp(cross_entropy(logits, target, ignore_index), -shard.mean(-1), label_smoothing)
    return loss * (target != ignore_index)


@plant.reported(
    "cross_entropy", "an expanded upstream gradient is read as dense", "ROCm/TransformerEngine/pull/623"
)
def dense_upstream(**arguments: Any) -> Tensor:
    def read(grad: Tensor) -> Tensor:
        return torch.cat([grad[:1], torch.zeros_like(grad[1:])]) if grad.stride(0) == 0 else grad

    loss = tiled_cross_entropy(**arguments)
    if loss.requires_grad:
        loss.register_hook(read)
    return loss


@plant.reported(
    "cross_entropy", "a first block of -inf poisons the sum", "Dao-AILab/flash-attention/issues/1930"
)
def unguarded_first_block(logits: Tensor, target: Tensor, ignore_index: int = -100, **options: Any) -> Tensor:
    poisoned = logits[:, :16384].isneginf().all(1) & (target != ignore_index)
    return tiled_cross_entropy(logits, target, ignore_index, **options).masked_fill(poisoned, math.nan)


@plant.reported(
    "cross_entropy", "the backward stores its result in the logits", "unslothai/unsloth/issues/5002"
)
def gradient_over_logits(logits: Tensor, target: Tensor, **options: Any) -> Tensor:
    def overwrite(grad: Tensor) -> Tensor:
        # Through `data`, since a device kernel's store escapes autograd's version counter too.
        logits.data[torch.arange(len(logits))] = grad
        return grad

    return tiled_cross_entropy(with_gradient(logits, overwrite), target, **options)
