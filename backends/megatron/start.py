"""Starting Megatron: its process groups, and the patches that it needs on anything but CUDA."""

from __future__ import annotations

import functools
import os
import socket
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.overrides import TorchFunctionMode

from kconform import Session

from .._shared.vendor_library import import_library


def start(session: Session) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # One for each optional package that is missing.
        core = import_library("megatron.core")
    # Each configuration warns about its own defaults, and about a package that is not in use.
    warnings.filterwarnings("ignore", module="megatron.core.transformer.transformer_config")
    if not dist.is_initialized():
        _start_group_of_one(session)
    # Kernels across ranks are given their group, and use none of Megatron's.
    if dist.get_world_size() == 1 and not core.parallel_state.is_initialized():
        core.parallel_state.initialize_model_parallel(create_gloo_process_groups=False)

    if session.device_type != "cuda":
        _leave_cuda(session)
    elif core.parallel_state.is_initialized():
        core.tensor_parallel.model_parallel_cuda_manual_seed(0)
    if session.device_type == "cpu":
        torch._dynamo.config.disable = True
        session.patches.append("torch.compile is off: Megatron's fused functions run eagerly")


def _start_group_of_one(session: Session) -> None:
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ[variable] = loopback
    store = dist.HashStore()  # type: ignore[attr-defined]
    dist.init_process_group(session.collectives, store=store, rank=0, world_size=1)


def _leave_cuda(session: Session) -> None:
    from megatron.core.fusions import fused_softmax
    from megatron.core.tensor_parallel import random

    torch.cuda.current_device = lambda: session.device  # type: ignore[assignment, return-value]
    session.patches.append(f"torch.cuda.current_device returns {session.device!r}")
    wait_for_device = getattr(torch, session.device_type).synchronize
    torch.cuda.synchronize = lambda device=None: wait_for_device()
    session.patches.append(f"torch.cuda.synchronize waits for {session.device!r}")

    # No case has dropout, so there is no random state to keep.
    random.initialize_rng_tracker(inference_rng_tracker=True, force_reset=True)
    random._get_cuda_rng_state = random._set_cuda_rng_state = lambda *_, **__: None
    session.patches.append("Megatron neither forks, saves nor restores CUDA's random state")

    for name in ("get_default_causal_mask", "get_sliding_window_causal_mask"):
        setattr(fused_softmax, name, _allocating_on(session.device, getattr(fused_softmax, name)))
    session.patches.append(f"Megatron builds its causal and window masks on {session.device!r}")


def _allocating_on(device: str, function: Callable[..., Any]) -> Callable[..., Any]:
    class Redirect(TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            options = dict(kwargs or {})
            if options.get("device") == "cuda":
                options["device"] = device
            return func(*args, **options)

    @functools.wraps(function)
    def redirected(*arguments: Any) -> Any:
        with Redirect():
            return function(*arguments)

    return redirected
