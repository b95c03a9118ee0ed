"""A stand-in for torch's CUDA side: the runtime, and the fused kernels with the checks that they make."""

import warnings

import torch
import torch.nn.functional as F
from torch.nn.attention import bias as biases

from ..device import device_function
from ..modules import add_module
from . import arithmetic as maths
from .arithmetic import FLOAT8, FLOATS, HALVES, check, check_dense, check_dtype, check_last_stride
from .flash_standin import attend_packed, attend_paged, check_attention, settings

SWITCHES = torch.backends.cuda
plain_attention = F.scaled_dot_product_attention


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
            "Flash attention does not support is_causal when seqlen_q != seqlen_k.": (
                not is_causal or q.shape[2] == k.shape[2]
            ),
        },
        "efficient": {"The last dimension must fill 16 bytes.": head_size * q.element_size() % 16 == 0},
        "cudnn": {
            "head_dim should be a multiple of 8, no more than 128.": head_size % 8 == 0 and head_size <= 128,
            "cudnn SDPA does not support key/value sequence length 1.": k.shape[2] != 1,
        },
    }[kernel]
    return [objection for objection, holds in rules.items() if not holds]


@device_function
def fused_attention(q, k, v, mask, is_causal, from_the_end, scale, enable_gqa):
    enabled = {
        "efficient": SWITCHES.mem_efficient_sdp_enabled(),
        "flash": SWITCHES.flash_sdp_enabled(),
        "cudnn": SWITCHES.cudnn_sdp_enabled(),
    }
    check(enable_gqa or q.shape[1] == k.shape[1], "the numbers of heads differ")
    check(mask is None or mask.dtype in (torch.bool, torch.float32, q.dtype), "attn_mask's dtype")
    found = {kernel: objections(kernel, q, k, v, mask, is_causal) for kernel in enabled}
    if all(found[kernel] for kernel in enabled if enabled[kernel]):
        for kernel in enabled:
            reasons = (
                found[kernel][:1] if enabled[kernel] else [f"{kernel} attention has been runtime disabled."]
            )
            for text in (f"{kernel} attention kernel not used because:", *reasons):
                warnings.warn(f"{text} (Triggered internally at sdp_utils.cpp:1.)", stacklevel=2)
        raise RuntimeError("No available kernel. Aborting execution.")
    if is_causal or from_the_end:
        check(mask is None, "attn_mask should not be set when is_causal=True")
        shift = k.shape[2] - q.shape[2] if from_the_end else 0
        mask = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(shift)
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -torch.inf)
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    return maths.attend(*(each.transpose(1, 2) for each in (q, k, v)), scale, bias=mask).transpose(1, 2)


def scaled_dot_product_attention(query, key, value, attn_mask=None, is_causal=False, *, scale=None, **gqa):
    if SWITCHES.math_sdp_enabled():
        return plain_attention(query, key, value, attn_mask, is_causal=is_causal, scale=scale, **gqa)
    from_the_end = isinstance(attn_mask, biases.CausalBias)
    check(not from_the_end or attn_mask.variant == biases.CausalVariant.LOWER_RIGHT, "not modelled")
    mask = None if from_the_end else attn_mask
    return fused_attention(query, key, value, mask, is_causal, from_the_end, scale, gqa.get("enable_gqa"))


@device_function
def varlen_attn(
    query, key, value, cu_seq_q, cu_seq_k, max_q, max_k, *, scale=None, window_size=(-1, -1),
    enable_gqa=False, seqused_k=None, block_table=None,
):  # fmt: skip
    check_attention(query, key, value, len(cu_seq_q) - 1)
    check_last_stride(query, key, value, block_table)
    check(query.shape[-1] % 8 == 0, "head_size must be a multiple of 8")
    check(enable_gqa or query.shape[-2] == key.shape[-2], "Try setting enable_gqa=True for GQA.")
    rules = settings(query, scale, False, window_size, None, 0)
    if block_table is None:
        return attend_packed(query, key, value, cu_seq_q, cu_seq_k, max_q, max_k, rules)
    check(cu_seq_k is not None and cu_seq_k.shape == cu_seq_q.shape, "cu_seq_k must be set with cu_seq_q")
    maths.check_indices(cu_seq_k, seqused_k)
    check(seqused_k.max() <= max_k, "max_k is too small")
    queries = [query[rows] for rows in maths.spans(cu_seq_q, len(query), max_q)]
    return torch.cat(attend_paged(queries, key, value, block_table, seqused_k.tolist(), 256, rules))


def check_operands(a, b, multiple):
    check_dense(a, b.mT)
    check(a.data_ptr() % 16 == b.data_ptr() % 16 == 0, "expected data_ptr to be aligned to 16 bytes")
    check(all(size % multiple == 0 for size in b.shape[-2:]), f"K and N must be multiples of {multiple}")


@device_function
def int_mm(a, b):
    check_dtype([torch.int8], a, b)
    check_operands(a, b, 8)
    check(len(a) > 16, "self.size(0) needs to be greater than 16")
    return (a.double() @ b.double()).int()


@device_function
def scaled_mm(a, b, scale_a, scale_b, bias=None, *, out_dtype=None):
    check_dtype([FLOAT8], a, b)
    check_operands(a, b, 16)
    check_dense(scale_a, scale_b, bias)
    check(scale_a.shape == (len(a), 1) and scale_b.shape == (1, b.shape[1]), "Invalid scaling configuration.")
    if out_dtype not in HALVES:
        raise ValueError("Only bf16 and fp16 high precision output types are supported for row-wise scaling.")
    return maths.scaled_product(a, b, scale_a, scale_b, bias, out_dtype)


@device_function
def grouped_mm(mat_a, mat_b, *, offs):
    check_dtype([torch.bfloat16], mat_a, mat_b)
    check_operands(mat_a, mat_b, 8)
    maths.check_indices(offs)
    groups = mat_a.float().tensor_split(offs.tolist())[:-1]  # rows past the last offset are ignored
    return torch.cat([rows @ matrix for rows, matrix in zip(groups, mat_b.float(), strict=True)]).bfloat16()


def install_runtime(capability=(9, 0), count=1):
    vars(torch.cuda).update(
        is_available=lambda: count > 0,
        device_count=lambda: count,
        set_device=lambda device: None,
        synchronize=lambda device=None: None,
        get_device_name=lambda device=None: "Stand-in GPU",
        get_device_capability=lambda device=None: capability,
    )


def install(capability=(9, 0)):
    install_runtime(capability)
    F.scaled_dot_product_attention, F.grouped_mm = scaled_dot_product_attention, grouped_mm
    torch._int_mm, torch._scaled_mm = int_mm, scaled_mm
    add_module("torch.nn.attention.varlen", varlen_attn=varlen_attn)
