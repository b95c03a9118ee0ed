"""A stand-in for the torch_npu package: its runtime, and its ops bound to the wheel's own schemas."""

import inspect
import sys
from collections import defaultdict
from types import SimpleNamespace

import torch
from torch.utils._pytree import tree_map_only

from ..device import device_function, tensors_in
from ..modules import add_module
from . import attention_kernels, cann, layer_kernels, wheel  # noqa: F401 (they fill cann.KERNELS)

DTYPE_CODES = {
    "int4": 285,
    "hifloat8": 290,
    "float8_e5m2": 291,
    "float8_e4m3fn": 292,
    "float8_e8m0fnu": 293,
    "float4_e2m1fn_x2": 296,
    "float4_e1m2fn_x2": 297,
}


class ErrorCodes(defaultdict):
    __getattr__ = defaultdict.__getitem__


def install_runtime(chip="Ascend910B3", devices=2):
    """torch_npu without its ops, with every switch in its least precise position."""
    cann.chip.name = chip
    state = SimpleNamespace(jit_compile=True, device=0)
    add_module("torch_npu", __version__=wheel.VERSION, **DTYPE_CODES)
    add_module("torch_npu.utils._error_code", ErrCode=ErrorCodes(str), ops_error=str)
    torch.npu = add_module(
        "torch_npu.npu",
        is_available=lambda: devices > 0,
        device_count=lambda: devices,
        set_device=lambda device: setattr(state, "device", int(str(device).rpartition(":")[2])),
        current_device=lambda: state.device,
        synchronize=lambda device=None: None,
        mem_get_info=lambda device=None: (2**35, 2**36),
        get_device_name=lambda device=None: cann.chip.name,
        is_bf16_supported=lambda: cann.soc() >= 220,
        matmul=SimpleNamespace(allow_hf32=True),
        conv=SimpleNamespace(allow_hf32=True),
        set_compile_mode=lambda jit_compile=False: setattr(state, "jit_compile", jit_compile),
        is_jit_compile_false=lambda: not state.jit_compile,
    )
    add_module(
        "torch_npu.npu.utils",
        get_cann_version=lambda module="CANN": "9.0.0",
        is_support_inf_nan=lambda: cann.soc() >= 220,
    )
    add_module("torch_npu.npu._backends", get_soc_version=cann.soc)


def install(chip="Ascend910B3", without=()):
    """`without` names ops to leave out, as an earlier release would."""
    install_runtime(chip)
    wheel.register()
    torch.nn.functional.layer_norm = device_function(layer_kernels.layer_norm)
    for name, kernel in cann.KERNELS.items():
        if name not in without:
            setattr(sys.modules["torch_npu"], name, _bound(name, kernel))


def _bound(name, kernel):
    op = getattr(torch.ops.npu, name).default
    modelled = inspect.signature(kernel.run).parameters

    def call(*args, **kwargs):
        cann.check(cann.soc() >= kernel.oldest, f"{name} is not built for {cann.chip.name}")
        meta_args, meta_kwargs = tree_map_only(torch.Tensor, _on_meta, (args, kwargs))
        promised = op(*meta_args, **meta_kwargs)  # Huawei's schema and shape function judge the call
        given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
        assert given.keys() <= modelled.keys(), (
            f"the stand-in does not model {given.keys() - modelled.keys()}"
        )
        defaults = {each.name: each.default_value for each in op._schema.arguments}
        with torch.set_grad_enabled(kernel.differentiable and torch.is_grad_enabled()):
            result = kernel.run(**{each: given.get(each, defaults[each]) for each in modelled})
        _assert_as_promised(name, tensors_in(result), tensors_in(promised))
        return result

    call.__name__ = name
    return device_function(call)


def _on_meta(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _assert_as_promised(name, results, promised):
    assert len(results) == len(promised), f"the stand-in for {name} returns the wrong number of tensors"
    for index, (result, promise) in enumerate(zip(results, promised, strict=True)):
        if index == 0 or result.shape != (0,):  # the rest are statistics that no stand-in models
            got, wanted = (result.shape, result.dtype), (promise.shape, promise.dtype)
            assert got == wanted, f"the stand-in for {name} gives {got} as output {index}, not {wanted}"
