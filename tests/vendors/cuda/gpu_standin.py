"""A stand-in for torch's CUDA side: the runtime, and the fused attention kernels with their checks."""

import warnings
from collections import namedtuple

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend
from torch.nn.attention import bias as biases

from ..modules import add_module
from . import arithmetic as maths
from . import gemm_standin
from .arithmetic import FLOATS, HALVES, check, check_dtype, check_last_stride
from .flash_standin import attend_any, attend_as_2, check_attention, check_pages, settings
from .graphs import is_capturing, launch

SWITCHES = torch.backends.cuda
ONE_KEY = "cudnn SDPA does not support key/value sequence length 1."
plain_attention = F.scaled_dot_product_attention
said_once = set()


def objections(kernel, q, k, v, mask, is_causal):
    """Why this fused kernel would not be chosen, by the rules of torch's sdp_utils.cpp."""
    head_size = q.shape[-1]
    rules = {
        "Expected query, key and value to all be of another dtype.": (
            q.dtype in (FLOATS if kernel == "efficient" else HALVES)
        ),
        "All fused kernels require non-zero sequence lengths.": q.shape[2] and k.shape[2],
        "All fused kernels require the last dimension to have stride 1.": all(
            each.stride(-1) == 1 for each in maths.present(q, k, v, mask)
        ),
    }
    rules |= {
        "flash": {
            "Flash Attention does not support non-null attn_mask.": mask is None,
            "Flash attention requires a head size of at most 256.": head_size <= 256,
            "Flash attention requires q,k,v to have the same last dimension.": v.shape[-1] == head_size,
            "Flash attention does not support is_causal when seqlen_q != seqlen_k.": (
                not is_causal or q.shape[2] == k.shape[2]
            ),
        },
        "efficient": {
            "The last dimension must fill 16 bytes.": all(
                each.shape[-1] * q.element_size() % 16 == 0 for each in (q, v)
            )
        },
        "cudnn": {
            "head_dim should be a multiple of 8, no more than 128.": all(
                size % 8 == 0 and size <= 128 for size in (head_size, v.shape[-1])
            ),
            ONE_KEY: k.shape[2] != 1,
        },
    }[kernel]
    return [objection for objection, holds in rules.items() if not holds]


def fused_sdp_choice(
    query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, *, scale=None, enable_gqa=False
):
    enabled = {
        "flash": SWITCHES.flash_sdp_enabled(),
        "efficient": SWITCHES.mem_efficient_sdp_enabled(),
        "cudnn": SWITCHES.cudnn_sdp_enabled(),
    }
    check(enable_gqa or query.shape[1] == key.shape[1], "the numbers of heads differ")
    check(
        attn_mask is None or attn_mask.dtype in (torch.bool, torch.float32, query.dtype), "attn_mask's dtype"
    )
    found = {kernel: objections(kernel, query, key, value, attn_mask, is_causal) for kernel in enabled}
    for kernel in enabled:
        if enabled[kernel] and not found[kernel]:
            return getattr(SDPBackend, f"{kernel.upper()}_ATTENTION").value
    if SWITCHES.math_sdp_enabled():
        return SDPBackend.MATH.value
    for kernel in enabled:
        reasons = found[kernel][:1] if enabled[kernel] else [f"{kernel} attention has been runtime disabled."]
        for text in (f"{kernel} attention kernel not used because:", *reasons):
            if text not in said_once or torch.is_warn_always_enabled():
                warnings.warn(f"{text} (Triggered internally at sdp_utils.cpp:1.)", stacklevel=2)
            said_once.update({text} & {ONE_KEY})
    raise RuntimeError("No available kernel. Aborting execution.")


def attend_heads_first(q, k, v, scale, mask=None, diagonal=None):
    """With `diagonal`, a query sees the keys up to that many past its own number."""
    if diagonal is not None:
        check(mask is None, "attn_mask should not be set when is_causal=True")
        mask = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(diagonal)
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -torch.inf)
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    y, lse = maths.attend_with_lse(*(each.transpose(1, 2) for each in (q, k, v)), scale, bias=mask)
    return y.transpose(1, 2), lse


@launch
def fused_attention(q, k, v, mask, is_causal, from_the_end, scale, enable_gqa):
    fused_sdp_choice(q, k, v, mask, is_causal=is_causal, enable_gqa=enable_gqa)
    diagonal = k.shape[2] - q.shape[2] if from_the_end else 0 if is_causal else None
    return attend_heads_first(q, k, v, scale, mask, diagonal)[0]


def scaled_dot_product_attention(query, key, value, attn_mask=None, is_causal=False, *, scale=None, **gqa):
    if SWITCHES.math_sdp_enabled():
        return plain_attention(query, key, value, attn_mask, is_causal=is_causal, scale=scale, **gqa)
    from_the_end = isinstance(attn_mask, biases.CausalBias)
    check(not from_the_end or attn_mask.variant == biases.CausalVariant.LOWER_RIGHT, "not modelled")
    mask = None if from_the_end else attn_mask
    return fused_attention(query, key, value, mask, is_causal, from_the_end, scale, gqa.get("enable_gqa"))


def flash_op(q, k, v, dropout_p=0.0, is_causal=False, return_debug_mask=False, *, scale=None):
    check_attention(q, k, v, len(q))
    check(q.shape[3] % 8 == 0, "head_size must be a multiple of 8, this is ensured by padding!")
    y, lse = attend_heads_first(q, k, v, scale, diagonal=k.shape[2] - q.shape[2] if is_causal else None)
    return y, lse, None, None, q.shape[2], k.shape[2], None, None, None


def efficient_op(q, k, v, bias, compute_log_sumexp, dropout_p=0.0, is_causal=False, *, scale=None):
    check(q.shape[1] == k.shape[1], "the numbers of heads differ")
    if bias is not None:
        check(
            bias.dtype == q.dtype and bias.shape == (*q.shape[:3], k.shape[2]),
            "attn_bias: wrong shape or dtype",
        )
        check(all(step % 8 == 0 for step in bias.stride()[:3]), "attn_bias is not correctly aligned")
    y, lse = attend_heads_first(q, k, v, scale, bias, 0 if is_causal else None)
    lse = F.pad(lse.masked_fill(lse.isneginf(), 0), (0, -q.shape[2] % 32), value=torch.inf)
    return y, lse if compute_log_sumexp else lse[..., :0], None, None


def cudnn_op(q, k, v, bias, compute_log_sumexp, dropout_p=0.0, is_causal=False, debug=False, *, scale=None):
    check_dtype(HALVES, q, k, v, bias)
    y, lse = attend_heads_first(q, k, v, scale, bias, 0 if is_causal else None)
    return (
        y,
        lse[..., None] if compute_log_sumexp else None,
        None,
        None,
        q.shape[2],
        k.shape[2],
        None,
        None,
        None,
    )


def efficient_packed_op(
    q, k, v, bias, cu_q, cu_k, max_q, max_k, dropout_p, mask_type, with_lse=False, *, scale=None
):
    check(
        len(q) == 1 and q.shape[2] == k.shape[2], "cu_seqlens needs a batch of 1, and equal numbers of heads"
    )
    check(with_lse or not q.requires_grad, "the backward needs the logsumexp")
    check(mask_type in (0, 2) and bias is None, "not modelled")
    check_last_stride(q, k, v)
    check(
        all(each.data_ptr() % 16 == each.stride(2) * q.element_size() % 16 == 0 for each in (q, k, v)),
        "not correctly aligned",
    )
    rules = scale, -1, 0 if mask_type else -1
    y, _ = attend_any(q[0], k[0], v[0], rules, (cu_q, max_q), (cu_k, max_k))
    return y[None], None, None, None, max_q, max_k


AuxRequest = namedtuple("AuxRequest", "lse", defaults=[False])


@launch
def varlen_attn(
    query, key, value, cu_seq_q, cu_seq_k, max_q, max_k, *, return_aux=None, scale=None, window_size=(-1, -1),
    enable_gqa=False, seqused_k=None, block_table=None,
):  # fmt: skip
    check_attention(query, key, value, len(cu_seq_q) - 1)
    check_last_stride(query, key, value)
    check(query.shape[-1] % 8 == 0, "head_size must be a multiple of 8")
    check(enable_gqa or query.shape[-2] == key.shape[-2], "Try setting enable_gqa=True for GQA.")
    layout = {"starts": (cu_seq_q, max_q), "keys": (cu_seq_k, max_k)}
    if block_table is not None:
        check(cu_seq_k is not None and cu_seq_k.shape == cu_seq_q.shape, "cu_seq_k must be set with cu_seq_q")
        maths.check_indices(cu_seq_k, seqused_k)
        check(seqused_k.max() <= max_k, "max_k is too small")
        check_pages(key)
        layout["pages"] = block_table, seqused_k
    y, lse = attend_as_2(query, key, value, settings(query, scale, False, window_size, None, 0), **layout)
    return (y, lse) if return_aux and return_aux.lse else y


ATEN_OPS = {
    "_fused_sdp_choice": fused_sdp_choice,
    "_scaled_dot_product_flash_attention": flash_op,
    "_scaled_dot_product_efficient_attention": efficient_op,
    "_scaled_dot_product_cudnn_attention": cudnn_op,
    "_efficient_attention_forward": efficient_packed_op,
}
_registrations = []  # torch forgets a library's kernels when the object goes


def install_runtime(capability=(9, 0), count=1):
    vars(torch.cuda).update(
        is_available=lambda: count > 0,
        device_count=lambda: count,
        set_device=lambda device: None,
        synchronize=lambda device=None: None,
        get_device_name=lambda device=None: "Stand-in GPU",
        get_device_capability=lambda device=None: capability,
        is_current_stream_capturing=is_capturing,
    )


def install(capability=(9, 0)):
    install_runtime(capability)
    F.scaled_dot_product_attention = scaled_dot_product_attention
    add_module("torch.nn.attention.varlen", varlen_attn=varlen_attn, AuxRequest=AuxRequest)
    # As kernels of torch's own ops, so that the real schemas check every call.
    _registrations.append(library := torch.library.Library("aten", "IMPL"))
    for name, function in (ATEN_OPS | gemm_standin.ATEN_OPS).items():
        if hasattr(torch.ops.aten, name):
            library.impl(name, function, "AutogradCPU")
