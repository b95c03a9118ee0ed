"""A stand-in for MindSpeed, and for the little of Megatron 0.12 that it rests on."""

import math
import sys
from dataclasses import dataclass
from enum import Enum
from types import SimpleNamespace

import torch
import torch.distributed as dist

from ..device import device_function
from ..modules import add_module
from . import layer_kernels, torch_npu_library
from .attention_kernels import flash_attention_score
from .cann import HALVES, check, one_dtype, soc
from .layer_kernels import grouped_matmul, rotary_position_embedding

AttnMaskType = Enum("AttnMaskType", "padding causal no_mask padding_causal arbitrary")
parallel = {}


@dataclass
class TransformerConfig:
    num_layers: int
    hidden_size: int
    num_attention_heads: int
    num_query_groups: int | None = None
    kv_channels: int | None = None
    attention_dropout: float = 0.1
    params_dtype: torch.dtype = torch.float32
    # The adaptor adds MindSpeed's command-line defaults.
    alibi_fusion_attn_type = None
    sparse_mode = 0
    pre_tockens = 65536
    next_tockens = 0


@dataclass
class PackedSeqParams:
    qkv_format: str | None = None
    cu_seqlens_q: torch.Tensor | None = None
    cu_seqlens_kv: torch.Tensor | None = None


def _slopes(heads):
    power = 2 ** int(math.log2(heads))
    exponents = [
        8 * (n + 1) / power if n < power else 4 * (2 * (n - power) + 1) / power for n in range(heads)
    ]
    return torch.tensor([2**-each for each in exponents])


class MindSpeedDotProductAttention:
    def __init__(
        self, config, layer_number, attn_mask_type, attention_type, attention_dropout=None, softmax_scale=None
    ):
        local_heads = config.num_attention_heads // parallel["tensor_model_parallel_world_size"]
        self.config = config
        self.dropout = config.attention_dropout if attention_dropout is None else attention_dropout
        self.scale = softmax_scale or config.kv_channels**-0.5
        self.pse, self.pse_type = None, 1
        if config.alibi_fusion_attn_type is not None:
            check(config.alibi_fusion_attn_type == 2, "the stand-in models ALiBi type 2 only")
            slopes = _slopes(config.num_attention_heads).split(local_heads)
            self.pse, self.pse_type = slopes[parallel["tensor_model_parallel_rank"]], 2

    @device_function
    def __call__(self, query, key, value, attention_mask, attn_mask_type=None, packed_seq_params=None):
        config, heads, size = self.config, query.shape[-2], query.shape[-1]
        one_dtype(HALVES, query, key, value)
        check(soc() >= 220 and size <= 512 and not self.dropout, "wrong chip, D above 512, or dropout")
        if packed_seq_params is None:
            query, key, value = (each.flatten(2) for each in (query, key, value))
            layout, ends = "SBH", (None, None)
        else:
            layout = "TND"
            ends = packed_seq_params.cu_seqlens_q.tolist(), packed_seq_params.cu_seqlens_kv.tolist()
        mode = 0 if attn_mask_type is AttnMaskType.no_mask else config.sparse_mode
        return flash_attention_score(
            query, key, value, heads, layout, self.pse, attention_mask, self.scale,
            config.pre_tockens, config.next_tockens, 0, *ends, mode, self.pse_type,
        )[0]  # fmt: skip


@device_function
def npu_rotary_position_embedding(x, cos, sin, mode=0):
    check(mode in (0, 1), f"mode {mode}")
    return rotary_position_embedding(x, cos, sin, interleave=mode == 1)


@device_function
@torch.no_grad()
def npu_ffn(x, weight1, weight2, activation, *, bias1=None, bias2=None, inner_precise=None):
    return layer_kernels.npu_ffn(x, weight1, weight2, activation, bias1, bias2, inner_precise)


@device_function
def npu_gmm(x, weight, *, group_list=None, group_type=0):
    check(group_type == 0 and len(group_list) != 1, "group_list may not have length 1")
    return grouped_matmul(x, weight, group_list, are_counts=False)


def _p2p_ops(*, group, prev_pipeline_rank, next_pipeline_rank, **tensors):
    order = ["send_next", "recv_prev", "send_prev", "recv_next"]
    if parallel["pipeline_model_parallel_rank"] % 2:
        order = ["recv_prev", "send_next", "recv_next", "send_prev"]
    check(parallel["pipeline_model_parallel_world_size"] == dist.get_world_size(group), "wrong stage count")
    requests = {}
    for step in order:
        if (tensor := tensors[f"tensor_{step}"]) is not None:
            check(tensor.is_contiguous(), "Tensors must be contiguous")
            peer = next_pipeline_rank if step.endswith("next") else prev_pipeline_rank
            requests[step] = (dist.isend if step.startswith("send") else dist.irecv)(tensor, peer, group)
    return requests


def _batched_p2p_ops(**arguments):
    raise AssertionError("MindSpeed never batches")


@device_function
def communicate_impl(
    tensor_send_next, tensor_send_prev, recv_prev, recv_next, tensor_shape, config,
    get_pipeline_model_parallel_group, get_pipeline_model_parallel_next_rank,
    get_pipeline_model_parallel_prev_rank, batched_p2p_ops, p2p_ops, original_batched_p2p_ops,
    original_p2p_ops, wait_on_reqs=True,
):  # fmt: skip
    config.batch_p2p_comm = False
    check(not config.use_ring_exchange_p2p and wait_on_reqs, "the stand-in models the plain exchange only")
    check(tensor_shape is not None or not (recv_prev or recv_next), "tensor_shape must be specified")

    def exchange(transport, sent, shapes, dtype):
        wanted = zip((recv_prev, recv_next), shapes, strict=True)
        got = [torch.empty(shape, dtype=dtype) if receive else None for receive, shape in wanted]
        requests = transport(
            tensor_send_prev=sent[0],
            tensor_send_next=sent[1],
            tensor_recv_prev=got[0],
            tensor_recv_next=got[1],
            group=get_pipeline_model_parallel_group(),
            prev_pipeline_rank=get_pipeline_model_parallel_prev_rank(),
            next_pipeline_rank=get_pipeline_model_parallel_next_rank(),
        )
        for request in requests.values():
            request.wait()
        return got

    payloads, shapes = (tensor_send_prev, tensor_send_next), [tensor_shape] * 2
    if config.variable_seq_lengths:
        sizes = [None if each is None else torch.tensor(each.shape) for each in payloads]
        learnt = exchange(original_p2p_ops, sizes, [len(tensor_shape)] * 2, torch.int64)
        shapes = [[0, 0, 0] if each is None else each.tolist() for each in learnt]
    received = exchange(p2p_ops, payloads, shapes, config.pipeline_dtype)
    return *(None if each is None else each.requires_grad_() for each in received), None


def _parse_args(extra_args_provider=None, ignore_unknown_args=False):
    assert len(sys.argv) == 1, f"Megatron would take {sys.argv[1:]} for its own options"
    return SimpleNamespace()


def install(chip="Ascend910B3"):
    torch_npu_library.install_runtime(chip)
    setters = {
        f"set_{key}": lambda value, key=key: parallel.update({key: value})
        for kind in ("tensor", "pipeline")
        for key in (f"{kind}_model_parallel_rank", f"{kind}_model_parallel_world_size")
    }
    add_module("megatron.core", __version__="0.12.1")
    add_module("megatron.core.parallel_state", **setters)
    add_module("megatron.core.packed_seq_params", PackedSeqParams=PackedSeqParams)
    add_module("megatron.core.transformer.enums", AttnMaskType=AttnMaskType)
    add_module("megatron.core.transformer.transformer_config", TransformerConfig=TransformerConfig)
    add_module(
        "megatron.core.pipeline_parallel.p2p_communication",
        _p2p_ops=_p2p_ops,
        _batched_p2p_ops=_batched_p2p_ops,
    )
    add_module("megatron.training.arguments", parse_args=_parse_args)
    add_module("megatron.training.global_vars", set_args=lambda args: None)
    add_module("mindspeed.megatron_adaptor")
    add_module(
        "mindspeed.core.transformer.flash_attention.alibi.adaptor",
        MindSpeedDotProductAttention=MindSpeedDotProductAttention,
    )
    add_module(
        "mindspeed.core.pipeline_parallel.variable_seq_length.communicate", communicate_impl=communicate_impl
    )
    add_module(
        "mindspeed.ops.npu_rotary_position_embedding",
        npu_rotary_position_embedding=npu_rotary_position_embedding,
    )
    add_module("mindspeed.ops.ffn", npu_ffn=npu_ffn)
    add_module("mindspeed.ops.gmm", npu_gmm=npu_gmm)
