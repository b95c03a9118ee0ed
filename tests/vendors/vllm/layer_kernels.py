"""The stand-in for vLLM's norms, rotary embeddings, activations and batch-invariant kernels."""

import contextlib
import functools
import math
from types import SimpleNamespace

import torch
import torch.distributed as dist
import torch.nn.functional as F

from ..cuda import arithmetic as maths
from ..cuda.arithmetic import (
    FLOATS,
    HALVES,
    check,
    check_dense,
    check_dtype,
    check_indices,
    check_last_stride,
)
from ..device import device_function
from .library import BOTH, COMPILED, LAYERS, NEW, OLD, OPS, RELEASES, at, check_rows, exactly, installed

INVARIANT = "vllm.model_executor.determinism.batch_invariant"
GUARD = "vllm.third_party.flash_linear_attention.ops.layernorm_guard"


def check_norm(input, *dense):
    check_dtype(FLOATS, input, *dense)
    check_dense(*dense, input if installed.release == OLD or installed.build == "cpu" else None)
    check(installed.build == "cuda" or input.shape[-1] % 8 == 0, "hidden_size % VEC_ELEM_NUM == 0")


@at(COMPILED, releases=RELEASES, builds=BOTH)
@at(OPS, releases=RELEASES, builds=BOTH)
def rms_norm(out, input, weight, epsilon):
    check_norm(input, out, weight)
    check(2 <= input.dim() <= 4, "expected rank 2, 3 or 4")
    out.copy_(maths.normalise(input, weight, None, epsilon, centre=False))


@at(OPS, releases=RELEASES, builds=BOTH)
def fused_add_rms_norm(input, residual, weight, epsilon):
    check_norm(input, residual, weight)
    check_last_stride(residual)
    check_rows(input.view(-1, input.shape[-1]))
    residual += input
    input.copy_(maths.normalise(residual, weight, None, epsilon, centre=False))


def check_width(width, x):
    check(width * x.element_size() <= 65536, "This layer norm doesn't support feature dim >= 64KB.")


@at(GUARD)
def layernorm_fn(x, weight, bias, z=None, eps=1e-6):
    check_width(x.shape[-1], x)
    return maths.normalise(x, weight, bias, eps, centre=True).to(x.dtype)


@at(f"{LAYERS}.mamba.ops.layernorm_gated", "rms_norm_gated")
@at(GUARD)
def rmsnorm_fn(x, weight, bias, z=None, eps=1e-6, group_size=None, norm_before_gate=True):
    check_width(group_size or x.shape[-1], x)
    return exactly("gated_rms_norm", x, z, weight, eps, not norm_before_gate, group_size).to(x.dtype)


@at(OPS, releases=RELEASES, builds=BOTH)
def rotary_embedding(positions, query, key, head_size, cos_sin_cache, is_neox):
    check_indices(positions, dtype=torch.int64)
    check_dense(cos_sin_cache)
    check_last_stride(query, key)
    is_cpu = installed.build == "cpu"
    check(installed.release != OLD or key is not None, "needs a key")
    check(query.dim() == 2 or not (is_cpu or installed.release == OLD), "needs joined heads")
    any_table = installed.release == NEW and not is_cpu
    check(any_table or cos_sin_cache.dtype == query.dtype, "expected scalar type of the query")
    cos, sin = cos_sin_cache[positions].unsqueeze(1).chunk(2, dim=-1)
    for tensor in maths.present(query, key):
        check(len(tensor) == len(positions), "query, key and positions must have the same number of tokens")
        heads = tensor if tensor.dim() == 3 else tensor.unflatten(1, (-1, head_size))
        heads.copy_(maths.turn(heads, cos, sin, not is_neox))


@at(OPS)
def fused_qk_norm_rope(
    qkv, num_heads_q, num_heads_k, num_heads_v, head_dim, eps, q_weight, k_weight, cos_sin_cache, is_neox,
    position_ids,
):  # fmt: skip
    check_dtype(HALVES, qkv, q_weight, k_weight)
    check_dense(qkv, q_weight, k_weight, cos_sin_cache)
    check_indices(position_ids, dtype=torch.int64)
    check(head_dim in (64, 128, 256), "Unsupported head dimension for fusedQKNormRope")
    q, k, _ = qkv.unflatten(1, (-1, head_dim)).split([num_heads_q, num_heads_k, num_heads_v], 1)
    cos, sin = cos_sin_cache[position_ids].unsqueeze(1).chunk(2, dim=-1)
    for heads, weight in ((q, q_weight), (k, k_weight)):
        heads.copy_(
            maths.turn(maths.normalise(heads, weight, None, eps, centre=False), cos, sin, not is_neox)
        )


at("vllm.config", "CompilationConfig", builds=BOTH)(SimpleNamespace)
at("vllm.config", "set_current_vllm_config", builds=BOTH)(contextlib.nullcontext)
at(f"{LAYERS}.rotary_embedding", "_ROPE_DICT", builds=BOTH)({})


@at(f"{LAYERS}.rotary_embedding", builds=BOTH)
def get_rope(
    head_size, max_position, is_neox_style=True, rope_parameters=None, dtype=None, mrope_positions_factor=4
):
    return RotaryLayer(head_size, max_position, rope_parameters, dtype)


class RotaryLayer:
    """It makes the rows of its table as they are read."""

    def __init__(self, head_size, length, parameters, dtype):
        kind = parameters["rope_type"]
        length = parameters["original_max_position_embeddings"] if kind == "yarn" else length
        self.length = math.ceil(length * parameters["factor"]) if kind in ("yarn", "linear") else length
        self.sections = parameters.get("mrope_section"), parameters.get("mrope_interleaved", False)
        self.settings = head_size, parameters["rope_theta"], dtype, None if kind == "default" else parameters
        self.cos_sin_cache = self

    def to(self, device):
        return self

    @device_function
    def __getitem__(self, positions, sections=()):
        check((positions < self.length).all(), "index out of range")
        return torch.cat(exactly("rope_table", positions, *self.settings, *sections), -1).to(self.settings[2])

    @device_function
    def forward_cuda(self, positions, query, key):
        cos, sin = self.__getitem__(positions, self.sections).chunk(2, -1)
        return maths.turn(query, cos, sin, False), maths.turn(key, cos, sin, False)

    forward_cpu = forward_cuda


def activate(out, input, function, gated=True, second=lambda up: up):
    check_norm(out, input)
    width = out.shape[-1]
    check(input.shape[-1] == width * (1 + gated), "out has the wrong width")
    active = function(input[..., :width].float()).to(out.dtype)
    out.copy_(active * second(input[..., width:].float()) if gated else active)


tanh_gelu = functools.partial(F.gelu, approximate="tanh")
everywhere = functools.partial(at, COMPILED, releases=RELEASES, builds=BOTH)
everywhere("silu_and_mul")(lambda out, input: activate(out, input, F.silu))
everywhere("gelu_and_mul")(lambda out, input: activate(out, input, F.gelu))
everywhere("gelu_tanh_and_mul")(lambda out, input: activate(out, input, tanh_gelu))
everywhere("gelu_new")(lambda out, input: activate(out, input, tanh_gelu, False))
at(COMPILED, "relu_squared")(lambda out, input: activate(out, input, lambda x: x.relu().square(), False))


@at(COMPILED)
def fatrelu_and_mul(out, input, threshold):
    activate(out, input, lambda gate: gate.where(gate > threshold, 0))


@at(COMPILED)
def silu_and_mul_with_clamp(result, input, limit, alpha=1.0, beta=0.0):
    def swish(gate):
        return gate.clamp(max=limit) * (alpha * gate.clamp(max=limit)).sigmoid()

    activate(result, input, swish, second=lambda up: up.clamp(-limit, limit) + beta)


@at(OPS)
def vocab_parallel_embedding(
    input_ids, weight, org_vocab_start_index, org_vocab_end_index, num_org_vocab_padding,
    added_vocab_start_index, added_vocab_end_index,
):  # fmt: skip
    check_dense(input_ids, weight)
    check(input_ids.dim() == 1 and added_vocab_start_index == added_vocab_end_index, "not modelled")
    owned = (input_ids >= org_vocab_start_index) & (input_ids < org_vocab_end_index)
    return weight[(input_ids - org_vocab_start_index) * owned].where(owned[:, None], 0)


@at(INVARIANT)
def rms_norm_batch_invariant(input, weight, eps=1e-6):
    return exactly("rms_norm", input, weight, eps).to(input.dtype)


@at(INVARIANT)
def softmax_batch_invariant(input, dim):
    return input.double().softmax(dim).to(input.dtype)


@at(INVARIANT)
def mean_batch_invariant(input, dim, keepdim=False):
    return input.double().mean(dim, keepdim).to(input.dtype)


@at(INVARIANT)
def linear_batch_invariant(input, weight, bias=None):
    return exactly("linear", input, weight, bias).to(input.dtype)


@at(INVARIANT)
def matmul_batch_invariant(a, b):
    check(min(a.dim(), b.dim()) >= 2, "matmul_batch_invariant requires both inputs be at least 2D")
    return (a.double() @ b.double()).to(a.dtype)


@at("vllm.distributed.device_communicators.custom_all_reduce")
class CustomAllreduce:
    def __init__(self, group, device):
        assert dist.get_backend(group) != dist.Backend.NCCL
        self.group, self.disabled = group, group.size() not in (2, 4, 6, 8, 16)

    @device_function
    def custom_all_reduce(self, input):
        size = input.numel() * input.element_size()
        if self.disabled or size % 16 or size >= 2**23 or not input.is_contiguous():
            return None
        dist.all_reduce(total := input.float().clone(), group=self.group)
        return total.to(input.dtype)
