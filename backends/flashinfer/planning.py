"""FlashInfer's attention wrappers. `plan` reads lengths on the host, and `run` only launches kernels."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from kconform import Unsupported, called, conversion

from .._shared.flash_attention import Window, window_size
from .._shared.vendor_library import refusals, require
from .base import WORKSPACE_FULL, workspace

_HEAD_SIZES = ((64, 64), (128, 128), (256, 256), (192, 128))


class Wrappers:
    """One wrapper for eager calls and one for graphs, as servers keep. They split the work differently."""

    def __init__(self) -> None:
        self._settings: object = None
        self._eager: Any = None
        self._in_graphs: Any = None
        self.no_graph = ""
        """Why the call that was planned last cannot be captured."""

    def plan(
        self,
        name: str,
        q: Tensor,
        tables: dict[str, Tensor],
        buffers: dict[str, int],
        options: dict[str, Any],
        **construction: Any,
    ) -> None:
        """`tables` and `options` go to `plan`. `buffers` has the lengths of a graph's copies of tables."""
        import flashinfer

        called(f"flashinfer.{name}")
        # A graph reads its wrapper's memory, so the wrapper stays while only the tables' contents change.
        if (settings := (name, q.shape, buffers, options, construction)) != self._settings:
            copies = {
                buffer: q.new_zeros(length, dtype=torch.uint8 if buffer == "custom_mask_buf" else torch.int32)
                for buffer, length in buffers.items()
            }
            wrapper, scratch = getattr(flashinfer, name), workspace(q.device)
            self._eager, self._in_graphs = (
                wrapper(scratch, **construction, **mode) for mode in ({}, {"use_cuda_graph": True, **copies})
            )
            self._settings = settings
        self._eager.plan(**tables, **options)
        try:
            # A graph's plan is padded, and so needs more memory.
            with refusals(WORKSPACE_FULL):
                self._in_graphs.plan(**tables, **options)
            self.no_graph = ""
        except Unsupported as limit:
            self.no_graph = str(limit)

    def run(self, *operands: Any, **options: Any) -> Any:
        if not torch.cuda.is_current_stream_capturing():
            return self._eager.run(*operands, **options)
        require(not self.no_graph, self.no_graph)
        return self._in_graphs.run(*operands, **options)


wrappers = Wrappers()


def natural_log(lse: Tensor) -> Tensor:
    """FlashInfer's lse is in base 2."""
    with conversion():
        return lse * math.log(2)


def attend(*operands: Any, return_lse: bool, **options: Any) -> Any:
    result = wrappers.run(*operands, return_lse=return_lse, **options)
    return (result[0], natural_log(result[1])) if return_lse else result


def operand_options(q: Tensor, k: Tensor, v: Tensor) -> dict[str, Any]:
    """For operands whose last two axes are the heads and their channels."""
    require(
        (q.shape[-1], v.shape[-1]) in _HEAD_SIZES,
        "the head size must be 64, 128, 256, or 192 with values of 128",
    )
    return {
        "num_qo_heads": q.shape[-2],
        "num_kv_heads": k.shape[-2],
        "q_data_type": q.dtype,
        "kv_data_type": k.dtype,
    }


def score_options(
    scale: float,
    causal: bool,
    window: Window,
    alibi_slopes: Tensor | None,
    softcap: float | None,
    return_lse: bool,
) -> dict[str, Any]:
    left, right = window_size(window)
    causal = causal or right == 0
    require(causal or right == -1, "a window can end at the query or nowhere")
    if alibi_slopes is not None:
        # The kernel has the published slopes built in. It adds slope * (j - i), before any cap.
        require(causal and softcap is None, "ALiBi needs a causal mask, and takes no softcap")
        require(not return_lse, "with ALiBi, the kernel shifts each row's scores, and so its lse")
    return {
        "sm_scale": scale,
        "causal": causal,
        "window_left": left,
        "logits_soft_cap": softcap,
        "pos_encoding_mode": "NONE" if alibi_slopes is None else "ALIBI",
    }
