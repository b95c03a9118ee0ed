"""The `cpu` backend's kernels, through torch.compile."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from kconform import Backend, Session, Unavailable, Unsupported, called

from ..cpu import backend as eager
from ..cpu.base import reseed

# These read lengths or ids on the host, so they are not one graph.
_ON_THE_HOST = (
    "attention_varlen",
    "causal_conv1d",
    "fused_moe",
    "gated_delta_rule",
    "paged_prefill",
    "scaled_grouped_linear",
    "ssm_scan",
)
# Each call tries the guards of all earlier graphs, so they are dropped now and then.
_MOST_GRAPHS = 64


def compiling_backend(name: str, dynamic: bool, description: str) -> Backend:
    backend = Backend(name, description=description, env={"TORCHINDUCTOR_COMPILE_THREADS": "1"})
    backend.setup(_start)
    for op, kernel in eager.kernels.items():
        if op not in _ON_THE_HOST and not kernel.takes("group", opt_in=["group"]):
            function = _compiled(_composed_adamw if op == "adamw" else kernel.function, dynamic)
            backend.kernels[op] = replace(kernel, function=function, backend=name, calls="", composed=True)
    return backend


def _composed_adamw(
    param: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """torch's fused kernel would leave the compiler nothing to generate."""
    wide = grad.float()
    exp_avg.mul_(beta1).add_(wide * (1 - beta1))
    exp_avg_sq.mul_(beta2).add_(wide * wide * (1 - beta2))
    change = exp_avg * (lr / (1 - beta1**step)) / (exp_avg_sq.sqrt() / (1 - beta2**step) ** 0.5 + eps)
    return param.copy_(param.float() * (1 - lr * weight_decay) - change), exp_avg, exp_avg_sq


def _start(session: Session) -> None:
    from torch._inductor import cpp_builder, exc

    if session.device_type == "cpu":
        try:
            session.versions["compiler"] = cpp_builder.get_cpp_compiler()
        except exc.InvalidCxxCompiler as error:
            raise Unavailable(f"Inductor needs a C++ compiler: {error}") from error
    config = torch._dynamo.config
    config.cache_size_limit = config.accumulated_cache_size_limit = 2 * _MOST_GRAPHS


def _compiled(function: Callable[..., Any], dynamic: bool) -> Callable[..., Any]:
    # With fullgraph, what cannot be compiled raises, and does not run eagerly in its place.
    compiled = functools.cache(lambda: torch.compile(function, fullgraph=True, dynamic=dynamic))

    @functools.wraps(function)
    def kernel(**arguments: Any) -> Any:
        graphs = torch._dynamo.utils.counters["stats"]
        if graphs["unique_graphs"] >= _MOST_GRAPHS:
            torch.compiler.reset()
            graphs.clear()
        called("torch.compile")
        if "seed" in arguments:
            reseed(arguments["seed"])
            arguments["seed"] = None
        try:
            return compiled()(**arguments)
        except torch._dynamo.exc.Unsupported as error:
            raise Unsupported(f"it is not one graph: {str(error).splitlines()[0]}") from error

    return kernel
