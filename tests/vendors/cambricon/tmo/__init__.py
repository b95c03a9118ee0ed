"""A stand-in for torch_mlu_ops and for vLLM's wrappers of it, in several releases.

It follows the 1.3 manual, the docstrings and Triton source of 1.12, and the limits that vllm-mlu and xLLM
state. Required arguments are positional only: their names vary between releases.
"""

import inspect
import sys

from ...device import device_function
from ...modules import add_module
from . import attention, experts, layers, quantization, sampling, triton_ops
from .checks import installed

TMO, PLUGIN, FORK = "torch_mlu_ops", "vllm_mlu._mlu_ops", "vllm._mlu_ops"
TRITON = f"{TMO}.triton_ops"


def lacking(function, *keywords):
    """As an earlier release has it. Its signature is hidden, as under TMO_GEN_CASE."""

    def earlier(*arguments, **given):
        for name in set(given) & set(keywords):
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument '{name}'")
        return function(*arguments, **given)

    return earlier


def exported(*modules):
    return {name: getattr(module, name) for module in modules for name in module.EXPORTED}


def only(functions, names):
    return {name: functions[name] for name in names.split()}


def with_keywords_removed(functions, **keywords):
    return functions | {name: lacking(functions[name], *each.split()) for name, each in keywords.items()}


def decode_of_1_8(
    *arguments, return_lse=False, kv_cache_quant_bit_size=-1, head_size_v=-1, learnable_sink=None
):
    options = {"kv_cache_quant_bit_size": kv_cache_quant_bit_size, "head_size_v": head_size_v}
    return attention.single_query_cached_kv_attn(*arguments, return_lse, sink=learnable_sink, **options)


def wrapped_decode(*arguments, return_lse=False, head_size_v=-1):
    attention.single_query_cached_kv_attn(*arguments, return_lse, head_size_v=head_size_v)


LATEST = exported(attention, experts, layers, quantization, sampling)
MIDDLE = with_keywords_removed(
    LATEST | {"single_query_cached_kv_attn": decode_of_1_8},
    flash_attention="sink",
    active="high_precision gelu_approximate",
    moe_active="high_precision gelu_approximate swiglu_limit",
    scaled_quantize="scale_type",
)
IN_EVERY_MODULE = "flash_attention single_query_cached_kv_attn reshape_paged_cache fused_rms_norm"
OF_THE_MANUAL = f"""{IN_EVERY_MODULE} fused_layer_norm matmul active group_gemm smooth_quant_group_gemm
    moe_softmax_topk moe_gen_idx moe_expand_input moe_active moe_combine_result"""
EARLY = with_keywords_removed(
    only(MIDDLE, OF_THE_MANUAL),
    single_query_cached_kv_attn="head_size_v learnable_sink",
    fused_rms_norm="quant_type",
    moe_softmax_topk="route_scale score_bias",
) | {
    "per_token_smooth_quantize": quantization.per_token_smooth_quantize,
    "smooth_quant_matmul": quantization.smooth_quant_matmul,
}
WRAPPERS = (
    EARLY
    | only(MIDDLE, "scaled_quantize scaled_matmul")
    | {"rotary_embedding": layers.apply_rotary, "single_query_cached_kv_attn": wrapped_decode}
)
FFN = {"ffn": layers.ffn}

# Name: the library's release, then the modules that import, each with its members.
GENERATIONS = {
    "tmo-1.12": (
        (1, 12),
        {TMO: LATEST | {"__version__": "1.12.1+torch2.11.0"}, TRITON: exported(triton_ops)},
    ),
    "tmo-1.8": ((1, 8), {TMO: MIDDLE | {"__version__": "1.8.1+torch2.9.1"}}),
    "tmo-1.3": ((1, 3), {TMO: EARLY | FFN | only(LATEST, "apply_rotary") | {"__version__": "1.3.2"}}),
    "plugin": ((1, 6), {PLUGIN: WRAPPERS}),
    "fork": ((1, 2), {FORK: only(EARLY, IN_EVERY_MODULE) | FFN}),
}


def install(generation, wrap=device_function):
    """It replaces any other release of the library itself."""
    installed.release, modules = GENERATIONS[generation]
    for name in (TMO, TRITON):
        sys.modules.pop(name, None)
    for name, members in modules.items():
        add_module(
            name, **{key: wrap(each) if inspect.isfunction(each) else each for key, each in members.items()}
        )
