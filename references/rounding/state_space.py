"""How correct kernels round a state space model, whether they work in chunks or token by token."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.contract import estimating, in_float32, rounding_error

from .. import _state_space, _state_space_chunks
from .substitution import with_steps

# The longest chunk of any kernel. It may begin at any token, even in an earlier sequence.
_WINDOW = 256
# How many float32 roundings a state's element may drift by, over one of the reference's chunks.
_DRIFT = 16


def step_sizes(dt: Tensor, dt_bias: Tensor | None, softplus: bool) -> Tensor:
    """Models round the bias to dt's dtype before they add it."""
    return _state_space.step_sizes(
        dt, None if dt_bias is None else dt_bias + rounding_error(dt_bias), softplus
    )


@in_float32()
def _pass_states(added: Tensor, decay: Tensor, counts: Tensor, initial: Tensor) -> tuple[Tensor, Tensor]:
    """Token by token, each element that barely decays rounds in its own way, over and over."""
    drift = rounding_error(added.new_full(added.shape[1:], _DRIFT))
    return _state_space_chunks.pass_states(added, decay * (1 + drift), counts, initial)


def _read(c: Tensor, rows: Tensor) -> Tensor:
    """Token by token, the state is rounded after each. That follows the terms' size, even if they cancel."""
    exact = _state_space_chunks.read(c, rows)
    with in_float32():
        with estimating():
            terms = (c.detach().square() @ rows.detach().square().mT).abs().sqrt()
        return exact + rounding_error(terms * math.sqrt(c.shape[-2]))


_products = with_steps(_state_space_chunks.in_chunks, pass_states=_pass_states, read=_read)


def _in_chunks(
    drive: Tensor, log_decay: Tensor, b: Tensor, c: Tensor, *rest: Tensor
) -> tuple[Tensor, Tensor]:
    # First, so that its gradient is the last to arrive, and is added in float32.
    with in_float32():
        # Where a token reads its own write from the state, b·c is rounded anew for each channel.
        with estimating():
            terms = torch.linalg.vector_norm(b.detach() * c.detach(), dim=-1, keepdim=True)
        own_error = rounding_error(2 * terms.expand_as(drive)) * drive
    y, final_state = _products(drive, log_decay, b, c, *rest)
    with in_float32():
        return y + own_error, final_state


def steps_applied_last(model: Callable[..., tuple[Tensor, Tensor]]) -> Callable[..., tuple[Tensor, Tensor]]:
    """A kernel may store dy·x, where it may underflow, and only then multiply it by the step."""

    @wraps(model)
    def with_underflow(**arguments: Any) -> tuple[Tensor, Tensor]:
        b, c = arguments["b"], arguments["c"]
        if b.requires_grad and b.numel():
            with torch.no_grad(), in_float32(), estimating():
                step = _state_space.step_sizes(
                    arguments["dt"], arguments.get("dt_bias"), arguments.get("softplus", False)
                )
                step = torch.linalg.vector_norm(step.unflatten(1, (b.shape[1], -1)), dim=-1, keepdim=True)
                reaches = {"b": 2 * step * c.abs().amax(0), "c": 2 * (step * b.abs()).amax(0)}
            for name, reach in reaches.items():
                arguments[name] = arguments[name].view_as(b)
                arguments[name].register_hook(
                    partial(torch.add, other=rounding_error(torch.zeros_like(b)) * reach)
                )
        return model(**arguments)

    return with_underflow


def scan(
    drive: Tensor, log_decay: Tensor, b: Tensor, c: Tensor, cu_seqlens: Tensor, initial_state: Tensor
) -> tuple[Tensor, Tensor]:
    """Short chunks give the errors of the products. Those of longer chunks, and of no chunks, are added."""
    with in_float32():
        # Decays come from differences of running sums, so they are off by the last places of those sums.
        with estimating():
            reach = _over_window(log_decay.detach().abs().cumsum(0))
        # Token by token, each exp errs anew, and a fast one errs the same way every time.
        drift = rounding_error(log_decay.new_full(log_decay.shape[1:], 2))
        log_decay = log_decay + (rounding_error(3 * reach + 3) + drift)
        drive = drive * (1 + rounding_error(reach))[..., None]
    if not log_decay.requires_grad or not len(drive):
        return _in_chunks(drive, log_decay, b, c, cu_seqlens, initial_state)

    # Kernels get log_decay's gradient from running sums of dy·y - dx·x, or of dc·c - db·b. Those terms
    # cancel, and their errors do not. The two sums below are zero, and move only that gradient.
    with in_float32():
        whole = (log_decay - log_decay.detach()).cumsum(0)[..., None]
        window = _over_window(whole)
    # A kernel that sums over whole sequences does so in float32, from states that have drifted.
    drifted = 2 + math.sqrt(min(len(drive), 4 * _WINDOW)) / 2

    def cancelling(values: Tensor) -> Tensor:
        size = values.detach()
        stored = rounding_error(size)
        with in_float32():
            return values + (window * stored * 2 + whole * rounding_error(size) * drifted)

    operands = cancelling(torch.cat([drive, b, c], -1))
    drive, b, c = operands.split([drive.shape[-1], b.shape[-1], c.shape[-1]], -1)
    y, final_state = _in_chunks(drive, log_decay, b, c, cu_seqlens, initial_state)
    stored = rounding_error(final_state)
    with in_float32():
        last_tokens = window.index_select(0, (cu_seqlens[1:] - 1).clamp_min(0))
        final_state = final_state + last_tokens[..., None] * stored * 2
    return cancelling(y), final_state


def _over_window(running_sum: Tensor) -> Tensor:
    """From a running sum along the first axis, the sum of the last `_WINDOW` terms."""
    if len(running_sum) <= _WINDOW:
        return running_sum
    return running_sum - F.pad(running_sum, (0, 0) * (running_sum.dim() - 1) + (_WINDOW, -_WINDOW))
