"""The Triton kernels that `vllm` also runs, those of the batch-invariant mode, and log-probabilities."""

from __future__ import annotations

import inspect
from typing import Any

from torch import Tensor

from kconform import conversion

from .._shared.layouts import unit_last_stride
from .._shared.vendor_library import require
from .._shared.vllm_releases import entry
from ..vllm import backend as served
from .base import kernel

INVARIANT = "vllm.model_executor.determinism.batch_invariant"
_SERVED = (
    *("causal_conv1d", "causal_conv1d_step", "ssm_scan", "ssm_step", "gated_delta_rule", "gated_delta_step"),
    *("gated_rms_norm", "layer_norm", "top_k_top_p", "sample", "token_bitmask"),
)

for _each in map(served.kernels.__getitem__, _SERVED):
    _declared = {"dtypes": _each.dtypes, "overwrites": _each.overwrites, "calls": _each.calls}
    kernel(_each.op, **_declared)(inspect.unwrap(_each.function))


@kernel("rms_norm", calls="rms_norm_batch_invariant", promises=["batch_invariant"])
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Any:
    return entry(f"{INVARIANT}.rms_norm_batch_invariant")(x, weight, eps)


@kernel("softmax", calls="softmax_batch_invariant", promises=["batch_invariant"])
def softmax(x: Tensor) -> Any:
    return entry(f"{INVARIANT}.softmax_batch_invariant")(x, -1)


@kernel("reduce", calls="mean_batch_invariant")
def reduce(x: Tensor, fn: str, dims: tuple[int, ...], keepdim: bool) -> Any:
    require(fn == "mean" and x.dim(), "vLLM has a kernel only for the mean along axes")
    return entry(f"{INVARIANT}.mean_batch_invariant")(x, dims, keepdim)


@kernel("cross_entropy", calls="compute_token_logprobs")
def cross_entropy(logits: Tensor, target: Tensor, ignore_index: int = -100) -> Any:
    with conversion():
        require((target != ignore_index).all(), "vLLM's log-probabilities ignore no target")
    compute = entry("vllm.v1.worker.gpu.sample.logprob.compute_token_logprobs")
    logprobs = compute(unit_last_stride(logits), target[:, None])
    with conversion():
        return -logprobs[:, 0]
