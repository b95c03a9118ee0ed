"""What the stand-ins for CANN's kernels share. They compute in float32 and round once, at the end."""

from types import SimpleNamespace

import torch

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32)

# Device name to SoC number, as in torch_npu's NpuVariables.
SOCS = {
    "Ascend910B": 104,
    "Ascend310P3": 202,
    "Ascend910B3": 223,
    "Ascend910_9391": 250,
    "Ascend950PR_9599": 260,
}
chip = SimpleNamespace(name="Ascend910B3", options={}, tiled_weights=0)
KERNELS = {}


def soc():
    return SOCS[chip.name]


def is_310p():
    return 200 <= soc() < 220


def check(holds, what):
    if not holds:
        raise RuntimeError(f"call aclnn failed, error code is 161002: {what}")


def kernel(*, differentiable=False, oldest=220, shape_function=True):
    """Register the stand-in for torch_npu's op of this name. `oldest` is the first SoC that has it."""

    def register(function):
        KERNELS[function.__name__] = SimpleNamespace(
            run=function, differentiable=differentiable, oldest=oldest, shape_function=shape_function
        )
        return function

    return register


def one_dtype(allowed, *tensors):
    dtypes = {each.dtype for each in tensors}
    check(len(dtypes) == 1 and dtypes <= set(allowed), f"dtypes {dtypes}")
    check(soc() >= 220 or torch.bfloat16 not in dtypes, "this chip has no bfloat16")
    return dtypes.pop()


def contiguous(*tensors):
    check(all(each is None or each.is_contiguous() for each in tensors), "a tensor is not contiguous")


def is_tiled(tensor):
    """Whether it is in FRACTAL_NZ. The stand-in only marks the memory."""
    return getattr(tensor.untyped_storage(), "fractal_nz", False)


def is_transposed(matrix):
    return matrix.stride()[-2:] == (1, matrix.shape[-2])


def unwritten(*shape, dtype):
    return torch.full(shape, torch.nan, dtype=dtype)
