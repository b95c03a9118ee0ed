"""torch_npu runs an ATen op for which it has no kernel on the CPU, and says so only once."""

from __future__ import annotations

import os
from functools import partial
from typing import NoReturn

import torch

from kconform import Session

# A kernel under any of these keeps an op from reaching the device's fallback.
_ON_DEVICE = (
    "PrivateUse1",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
    "CompositeImplicitAutograd",
)
_libraries: list[torch.library.Library] = []  # torch forgets a library's kernels when the object goes


def allow_warnings() -> None:
    """A few of torch_npu's kernels use the CPU too, and only a warning shows it. Call before the import."""
    for name in ("TORCH_NPU_WARNING_DISABLE", "TORCH_NPU_DISABLED_WARNING"):
        os.environ.pop(name, None)


def refuse_host_fallback(session: Session) -> None:
    """Give each such op a kernel that raises. Unlike torch_npu's own switch, this works in every release."""
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    library = torch.library.Library("aten", "IMPL")
    for op in torch._C._dispatch_get_all_op_names():
        if (
            op.startswith("aten::")
            and has_kernel(op, "CPU")
            and not any(has_kernel(op, k) for k in _ON_DEVICE)
        ):
            library.impl(op, partial(_refuse, op), "PrivateUse1")
    _libraries.append(library)
    session.patches.append("An ATen op with no NPU kernel raises, instead of running on the CPU")


def _refuse(op: str, /, *args: object, **kwargs: object) -> NoReturn:
    raise RuntimeError(f"{op} has no NPU kernel, and kconform does not let torch_npu run it on the CPU")
