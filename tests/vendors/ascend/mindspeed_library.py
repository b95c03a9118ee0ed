"""A stand-in for MindSpeed, and for the little of Megatron 0.12 that it rests on."""

import math
import sys
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from types import SimpleNamespace

import torch
import torch.distributed as dist

from ..modules import add_module
from . import expert_kernels, layer_kernels, torch_npu_library
from .attention_kernels import flash_attention_score
from .cann import FLOATS, HALVES, check, is_transposed, one_dtype, soc
from .expert_kernels import grouped_matmul
from .layer_kernels import rotary_position_embedding
from .torch_npu_library import vendor_function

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

    @vendor_function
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


@vendor_function
def npu_rotary_position_embedding(x, cos, sin, mode=0):
    check(mode in (0, 1), f"mode {mode}")
    return rotary_position_embedding(x, cos, sin, interleave=mode == 1)


@vendor_function
@torch.no_grad()
def npu_ffn(x, weight1, weight2, activation, *, bias1=None, bias2=None, inner_precise=None):
    return layer_kernels.npu_ffn(x, weight1, weight2, activation, bias1, bias2, inner_precise)


class GMMFunction(torch.autograd.Function):
    """Its backward is two more grouped products, on whatever strides it is given."""

    @staticmethod
    def forward(ctx, x, weight, ends):
        ctx.save_for_backward(x, weight, ends)
        return grouped_matmul(x, weight, ends)

    @staticmethod
    @vendor_function
    def backward(ctx, grad):
        x, weight, ends = ctx.saved_tensors
        dx = grouped_matmul(grad, weight.mT, ends)
        if is_transposed(weight):
            return dx, _summed_by_group(grad.contiguous().t(), x, ends).mT, None
        return dx, _summed_by_group(x.t(), grad, ends), None


def _summed_by_group(columns, rows, ends):
    check(1 in columns.shape or not columns.numel() or is_transposed(columns), "x should be transposed")
    spans = pairwise([0, *ends.tolist()])
    return torch.stack([columns[:, a:b].float() @ rows[a:b].float() for a, b in spans]).to(rows.dtype)


@vendor_function
def npu_gmm(x, weight, *, group_list=None, group_type=0):
    check(group_type == 0 and len(group_list) != 1, "group_list may not have length 1")
    return GMMFunction.apply(x, weight, group_list)


@vendor_function
def npu_quant_gmm(x, weight, scale, *, per_token_scale=None, group_list=None, output_dtype=None):
    one_dtype([torch.int8], x, weight)
    return grouped_matmul(x, weight, group_list, None, scale, per_token_scale, output_dtype or torch.bfloat16)


@vendor_function
def npu_moe_token_permute(tokens, indices):
    return expert_kernels.npu_moe_token_permute(tokens, indices)


@vendor_function
def npu_moe_token_unpermute(permuted_tokens, sorted_indices, probs=None):
    return expert_kernels.npu_moe_token_unpermute(permuted_tokens, sorted_indices, probs)


@vendor_function
def npu_ring_attention_update(prev_out, prev_max, prev_sum, cur_out, cur_max, cur_sum):
    dtype = one_dtype(FLOATS, prev_out, cur_out)
    one_dtype([torch.float32], prev_max, prev_sum, cur_max, cur_sum)
    batch, heads, seq, copies = prev_max.shape
    check(prev_out.shape[:2] == (seq, batch) and copies == 8, "not SBH, with statistics [B,N,S,8]")
    peak = torch.maximum(prev_max, cur_max)
    shares = prev_sum * (prev_max - peak).exp(), cur_sum * (cur_max - peak).exp()
    total = sum(shares)
    out = sum(
        part.float().unflatten(2, (heads, -1)) * (share / total)[..., :1].permute(2, 0, 1, 3)
        for part, share in zip((prev_out, cur_out), shares, strict=True)
    )
    return out.flatten(2).to(dtype), peak, total


@vendor_function
def npu_apply_fused_adamw_v2(
    param, grad, exp_avg, exp_avg_sq, max_exp_avg_sq, state_step,
    lr=1e-3, beta1=0.9, beta2=0.999, weight_decay=0.0, eps=1e-8,
):  # fmt: skip
    one_dtype(FLOATS, param, exp_avg, exp_avg_sq)
    check((state_step.dtype, state_step.shape) == (torch.int64, (1,)), "step must be int64 [1]")
    step, grad = int(state_step), grad.float()
    exp_avg.lerp_(grad, 1 - beta1)
    exp_avg_sq.mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
    denominator = exp_avg_sq.sqrt() / math.sqrt(1 - beta2**step) + eps
    param.mul_(1 - lr * weight_decay).addcdiv_(exp_avg, denominator, value=-lr / (1 - beta1**step))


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


@vendor_function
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


def communicate_impl_of_2_1(
    tensor_send_next, tensor_send_prev, recv_prev, recv_next, tensor_shape, config,
    get_pipeline_model_parallel_group, get_pipeline_model_parallel_next_rank,
    get_pipeline_model_parallel_prev_rank, batched_p2p_ops, p2p_ops, wait_on_reqs=True,
):  # fmt: skip
    return communicate_impl(**locals(), original_batched_p2p_ops=batched_p2p_ops, original_p2p_ops=p2p_ops)


def _parse_args(extra_args_provider=None, ignore_unknown_args=False):
    assert len(sys.argv) == 1, f"Megatron would take {sys.argv[1:]} for its own options"
    return SimpleNamespace()


def install(release="2.3.0", megatron="0.12.1"):
    torch_npu_library.install_runtime()
    setters = {
        f"set_{key}": lambda value, key=key: parallel.update({key: value})
        for kind in ("tensor", "pipeline")
        for key in (f"{kind}_model_parallel_rank", f"{kind}_model_parallel_world_size")
    }
    add_module("megatron.core", __version__=megatron)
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
        "mindspeed.core.pipeline_parallel.variable_seq_length.communicate",
        communicate_impl=communicate_impl_of_2_1 if release == "2.1.0" else communicate_impl,
    )
    add_module("mindspeed.ops.ffn", npu_ffn=npu_ffn)
    add_module("mindspeed.ops.gmm", npu_gmm=npu_gmm)
    add_module("mindspeed.ops.quant_gmm", npu_quant_gmm=npu_quant_gmm)
    for function in (
        npu_apply_fused_adamw_v2,
        npu_moe_token_permute,
        npu_moe_token_unpermute,
        npu_ring_attention_update,
        npu_rotary_position_embedding,
    ):
        add_module(f"mindspeed.ops.{function.__name__}", **{function.__name__: function})
