"""What the stand-in's functions refuse."""

from types import SimpleNamespace

import torch

from ...cuda.arithmetic import FLOAT8, FLOATS, HALVES, check, check_dtype

installed = SimpleNamespace(release=(1, 12))


def is_manual_release():
    return installed.release == (1, 3)


def check_listed_floats(*tensors):
    check_dtype(HALVES if is_manual_release() else FLOATS, *tensors)


def check_float8(dtype):
    check(dtype != FLOAT8 or torch.mlu.get_device_properties(0).major >= 6, "CNNL_STATUS_ARCH_MISMATCH")


def check_shape(shape, *tensors):
    check(all(each is None or each.shape == shape for each in tensors), f"expected the shape {tuple(shape)}")


def unwritten(*shape, dtype):
    """What `torch.empty` may hold."""
    return torch.full(shape, torch.nan if dtype.is_floating_point else 12345, dtype=dtype)
