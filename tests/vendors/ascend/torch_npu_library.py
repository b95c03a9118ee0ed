"""A stand-in for the torch_npu package: its runtime, and its ops bound to the wheel's own schemas."""

import functools
import inspect
import sys
from collections import defaultdict
from types import SimpleNamespace

import torch
import torch.distributed as dist
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from ..device import device_function, tensors_in
from ..modules import add_module
from . import (  # noqa: F401 (they fill cann.KERNELS)
    attention_kernels,
    cann,
    expert_kernels,
    graphs,
    layer_kernels,
    quantized_kernels,
    recurrent_kernels,
    sampling_kernels,
    serving_kernels,
    wheel,
)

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


class Config:
    """Write-only, as torch_npu's is."""

    def __setattr__(self, name, value):
        if name == "allow_internal_format":
            cann.chip.options["ALLOW_INTERNAL_FORMAT"] = b"enable" if value else b"disable"


def vendor_function(function):
    """One launch on the device: a graph captures it whole, and the engine does not see torch inside it."""

    @functools.wraps(function)
    def launch(*args, **kwargs):
        with _disable_current_modes():
            return graphs.launch(functools.partial(function, *args, **kwargs))

    return device_function(launch)


def install_runtime(chip="Ascend910B3", devices=2):
    """torch_npu without its ops, with every switch in its least precise position."""
    cann.chip.name = chip
    state = SimpleNamespace(jit_compile=True, device=0)
    add_module("torch_npu", __version__=wheel.VERSION, **DTYPE_CODES)
    add_module("torch_npu.utils._error_code", ErrCode=ErrorCodes(str), ops_error=str)
    add_module("torch_npu._C", _npu_getOption=cann.chip.options.get)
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
        config=Config(),
        **graphs.API,
    )
    add_module(
        "torch_npu.npu.utils",
        get_cann_version=lambda module="CANN": "9.0.0",
        is_support_inf_nan=lambda: cann.soc() >= 220,
    )
    add_module("torch_npu.npu._backends", get_soc_version=cann.soc)


def install(chip="Ascend910B3", without=()):
    """`without` names ops to leave out, as an earlier release would. It may be called again."""
    install_runtime(chip)
    wheel.register()
    torch.nn.functional.layer_norm = vendor_function(layer_kernels.layer_norm)
    package = vars(sys.modules["torch_npu"])
    package |= {name: _bound(name, kernel) for name, kernel in cann.KERNELS.items()}
    package["_npu_reshape_and_cache"] = vendor_function(serving_kernels.reshape_and_cache)
    package["get_npu_format"] = lambda tensor: 29 if cann.is_tiled(tensor) else 2
    for name in ("npu_fused_infer_attention_score", "npu_fused_infer_attention_score_v2"):
        package[name].out = _writing_to_out(name)
        package[f"_{name}_get_max_workspace"] = functools.partial(_workspace, name)
    for name in without:
        del package[name]


def install_hccl():
    """A group's backend for the device names its communicator. The collectives stay gloo's."""
    install()
    hccl = SimpleNamespace(get_hccl_comm_name=lambda rank: f"communicator of rank {rank}")
    gloo = dist.ProcessGroup._get_backend
    dist.ProcessGroup._get_backend = lambda group, device: (
        gloo(group, device) if device.type == "cpu" else hccl
    )


def _bound(name, kernel):
    call = functools.partial(_checked_call, name, kernel)
    call.__name__ = name
    return vendor_function(call)


def _checked_call(name, kernel, /, *args, **kwargs):
    cann.check(cann.soc() >= kernel.oldest, f"{name} is not built for {cann.chip.name}")
    op, modelled = getattr(torch.ops.npu, name).default, inspect.signature(kernel.run).parameters
    promised = _on_meta(op, args, kwargs, kernel.shape_function)
    given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
    assert given.keys() <= modelled.keys(), f"the stand-in does not model {given.keys() - modelled.keys()}"
    defaults = {each.name: each.default_value for each in op._schema.arguments}
    with torch.set_grad_enabled(kernel.differentiable and torch.is_grad_enabled()):
        result = kernel.run(**{each: given.get(each, defaults[each]) for each in modelled})
    if promised is not NotImplemented:
        _assert_as_promised(name, tensors_in(result), tensors_in(promised))
    return result


def _on_meta(op, args, kwargs, shape_function=True):
    """Huawei's schema judges the call, and so does the shape function, where the wheel has one."""
    args, kwargs = tree_map_only(torch.Tensor, _meta_like, (args, kwargs))
    if shape_function and torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "Meta"):
        return op(*args, **kwargs)
    assert torch._C._check_schema_allow_fake_script_object(op._schema, *args, **kwargs), f"not {op._schema}"
    return NotImplemented


def _meta_like(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _workspace(name, *args, **kwargs):
    with _disable_current_modes():
        _on_meta(getattr(torch.ops.npu, f"_{name}_get_max_workspace").default, args, kwargs)
        return torch.empty(64, dtype=torch.uint8)


def _writing_to_out(name):
    def out(*args, workspace, out, **kwargs):
        for target, result in zip(out, _checked_call(name, cann.KERNELS[name], *args, **kwargs), strict=True):
            if result.numel():
                cann.check((target.shape, target.dtype) == (result.shape, result.dtype), "a bad out tensor")
                target.copy_(result)

    return vendor_function(out)


def _assert_as_promised(name, results, promised):
    assert len(results) == len(promised), f"the stand-in for {name} returns the wrong number of tensors"
    for index, (result, promise) in enumerate(zip(results, promised, strict=True)):
        if index == 0 or result.shape != (0,):  # the rest are statistics that no stand-in models
            got, wanted = (result.shape, result.dtype), (promise.shape, promise.dtype)
            assert got == wanted, f"the stand-in for {name} gives {got} as output {index}, not {wanted}"
