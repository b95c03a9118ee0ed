"""MindSpeed, Huawei's port of Megatron to Ascend. docs/vendors/ascend.md lists the limits."""

from __future__ import annotations

import sys
from unittest.mock import patch

from kconform import Backend, Session

from .._shared.vendor_library import import_library
from . import attention, ops, pipeline

backend = Backend(
    "mindspeed",
    "npu",
    description="MindSpeed's attention layer, fused ops and pipeline exchange on Huawei Ascend",
    libraries=["mindspeed"],
)

HALVES = ["float16", "bfloat16"]
FLOATS = [*HALVES, "float32"]

backend.kernel("attention", dtypes=HALVES, calls=attention.LAYER)(attention.attention)
backend.kernel("attention_varlen", dtypes=HALVES, calls=attention.LAYER)(attention.attention_varlen)
backend.kernel("rope", dtypes=FLOATS, calls=ops.ROPE)(ops.rope)
backend.kernel("ffn", dtypes=HALVES, backward=False, calls=ops.FFN)(ops.ffn)
backend.kernel("grouped_linear", dtypes=FLOATS, calls=ops.GMM)(ops.grouped_linear)
backend.kernel("scaled_grouped_linear", dtypes=HALVES, calls=ops.QUANT_GMM)(ops.scaled_grouped_linear)
backend.kernel("moe_permute", dtypes=FLOATS, calls=ops.PERMUTE)(ops.moe_permute)
backend.kernel("moe_unpermute", dtypes=FLOATS, calls=ops.UNPERMUTE)(ops.moe_unpermute)
backend.kernel("merge_attention", dtypes=FLOATS, calls=ops.MERGE)(ops.merge_attention)
backend.kernel("adamw", dtypes=FLOATS, calls=ops.ADAMW)(ops.adamw)
backend.kernel("pipeline_exchange", calls=pipeline.EXCHANGE)(pipeline.pipeline_exchange)


@backend.setup
def adapt_megatron(session: Session) -> None:
    """Start as MindSpeed's own tests do: its adaptor first, then Megatron's default arguments."""
    with patch.object(sys, "argv", sys.argv[:1]):  # both read the command line, which is not theirs
        import_library("mindspeed.megatron_adaptor")
        import_library(attention.LAYER.rpartition(".")[0])
        arguments = import_library("megatron.training.arguments").parse_args(None, True)
    import_library("megatron.training.global_vars").set_args(arguments)
    from megatron.core import __version__, parallel_state

    session.versions["megatron-core"] = __version__  # a checkout has no metadata to read it from
    parallel_state.set_tensor_model_parallel_world_size(1)
    parallel_state.set_tensor_model_parallel_rank(0)
    session.patches.append("mindspeed.megatron_adaptor: Megatron, Tensor.view, and torch.cuda as the NPU")
