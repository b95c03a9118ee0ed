"""Products, activations, norms and rotary."""

from functools import partial

import torch
import torch.nn.functional as F

from ...cuda import arithmetic as maths
from ...cuda.arithmetic import FLOATS, check, check_dense, check_dtype, check_indices, check_last_stride
from .checks import check_float8, check_listed_floats, check_shape, is_manual_release

EXPORTED = (
    "matmul",
    "batch_matmul",
    "active",
    "moe_active",
    "fused_rms_norm",
    "fused_layer_norm",
    "apply_rotary",
)
MODES = {"relu": F.relu, "silu": F.silu, "gelu": F.gelu}


def matmul(a, b, /, bias=None):
    check_dtype(FLOATS, a, b, bias)
    check_dense(a, b, bias)
    check(a.dim() == b.dim() == 2 and a.shape[1] == b.shape[1], "a must be (m, k) and b (n, k)")
    out = a.float() @ b.float().T
    return (out if bias is None else out + bias.float()).to(a.dtype)


def batch_matmul(a, b, /):
    check_dtype(FLOATS, a, b)
    check_dense(a, b)
    check(a.dim() == b.dim() == 3 and a.shape[2] == b.shape[2], "a must be (bs, m, k) and b (bs, n, k)")
    return (a.float() @ b.float().mT).to(a.dtype)


def ffn(x, up, up_bias, down, down_bias, gate, gate_bias, act_mode, /):
    check(x.dim() == 3 and act_mode in MODES, "input must be 3-D, with relu, gelu or silu")
    check_dense(x)
    rows = x.flatten(0, 1)
    inner = MODES[act_mode](matmul(rows, up, up_bias).float()).to(x.dtype)
    if gate is not None:
        inner = inner * matmul(rows, gate, gate_bias)
    return matmul(inner, down, down_bias).view(x.shape)


def activated(x, act_mode, is_gated, coefficient=1.0, approximate="none", limit=0):
    """In float32."""
    modes = {
        "silu": F.silu,
        "gelu": partial(F.gelu, approximate=approximate),
        "swish": lambda gate: gate * (coefficient * gate).sigmoid(),
    }
    check(act_mode in modes, f"act_mode {act_mode}")
    width = x.shape[-1] // (1 + is_gated)
    gate, up = x[..., :width].float(), x[..., width:].float()
    if limit:
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    return modes[act_mode](gate) * up if is_gated else modes[act_mode](gate)


def active(x, act_mode, is_gated, /, *, active_coef=1.0, high_precision=False, gelu_approximate="none"):
    check_dtype(FLOATS, x)
    check_dense(x)
    return activated(x, act_mode, is_gated, active_coef, gelu_approximate).to(x.dtype)


def moe_active(
    x, act_mode, is_gated, output=None, bias=None, totals=None, start=0, size=0, /,
    *, high_precision=False, gelu_approximate="none", swiglu_limit=0,
):  # fmt: skip
    check_dtype(FLOATS, x, bias)
    check_dense(x, bias)
    check_indices(totals)
    check(output is None and act_mode in ("silu", "gelu"), f"act_mode {act_mode}")
    check(type(swiglu_limit) is int and swiglu_limit < 256, "swiglu_limit must be an int below 256")
    rows = x.float().clone()
    if bias is not None:
        check_shape((size, x.shape[-1]), bias)
        added = bias.repeat_interleave(totals[start : start + size + 1].diff(), 0)
        rows[: len(added)] += added
    return activated(rows, act_mode, is_gated, 1.0, gelu_approximate, swiglu_limit).to(x.dtype)


def fused_norm(centre):
    def norm(
        x, residual, gamma, beta, bias, eps, store_output_before_norm, /,
        *, quant_scale=None, dynamic_quant=False, quant_type=torch.int8,
    ):  # fmt: skip
        check_listed_floats(x, residual, gamma, beta, bias)
        check(x.dim() == 3 or not is_manual_release(), "input must be (batch, seq, hidden)")
        check_last_stride(x, residual)
        check_dense(gamma, beta, bias)
        check(dynamic_quant == (quant_scale is not None), "quant_scale can not be None when dynamic_quant")
        total = sum(each.float() for each in maths.present(x, bias, residual))
        y = maths.normalise(total, gamma, beta, eps, centre)
        stored = (total.flatten(0, 1) if is_manual_release() else total).to(x.dtype)
        if dynamic_quant:
            check_dtype([torch.float32], quant_scale)
            check_float8(quant_type)
            codes, scale = maths.quantise(y * quant_scale, quant_type)
            return codes, *[stored] * store_output_before_norm, scale.squeeze(-1)
        return (y.to(x.dtype), stored) if store_output_before_norm else y.to(x.dtype)

    return norm


fused_rms_norm, fused_layer_norm = fused_norm(centre=False), fused_norm(centre=True)


def rotated(x, sin, cos, interleaved):
    """In float32, by full-width tables."""
    width = sin.shape[-1]
    lead = x[..., :width].float()
    # Each channel meets its partner in the pair, negated for the first of the two.
    channel = torch.arange(width)
    partner = channel ^ 1 if interleaved else (channel + width // 2) % width
    mixed = lead[..., partner] * (channel - partner).sign()
    return torch.cat([lead * cos.float() + mixed * sin.float(), x[..., width:].float()], -1)


def apply_rotary(x, sin, cos, position_ids, cu_seqlens, interleaved, discrete, dynamic_ntk, max_seqlen, /):
    check_listed_floats(x, sin, cos)
    check_last_stride(x, sin, cos)
    batch, length, _, head_size = x.shape
    check(position_ids is cu_seqlens is None and not discrete and max_seqlen == length, "not pad mode")
    check(2 <= head_size <= 256 and batch <= 10240, "the head size or the batch is out of range")
    check(sin.shape[:-2] == cos.shape[:-2] == ((batch,) if dynamic_ntk else ()), "the tables' shape")
    x.copy_(rotated(x, sin[..., :length, None, :], cos[..., :length, None, :], interleaved))
    return x.flatten(0, 1) if is_manual_release() else x
