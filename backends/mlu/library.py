"""Finds each function in whichever of Cambricon's three op modules is installed."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kconform import Backend, Session, Unavailable, Unsupported, assume, called

from .._shared.vendor_library import import_library, release, require

backend = Backend(
    "mlu",
    "mlu",
    extends="cpu",
    inherit=["all_gather", "all_reduce", "all_to_all", "pipeline_exchange", "reduce_scatter"],
    description="Cambricon's torch_mlu_ops, or vLLM's wrappers of it",
    libraries=["torch_mlu", "torch_mlu_ops"],
)

FLOATS = ("float16", "bfloat16", "float32")
TMO, PLUGIN, FORK = "torch_mlu_ops", "vllm_mlu._mlu_ops", "vllm._mlu_ops"

_modules: dict[str, Any] = {}


@backend.setup
def load(session: Session) -> None:
    _modules.clear()
    missing = []
    for name in (TMO, PLUGIN, FORK):
        if name == PLUGIN and _modules:
            continue  # it adds nothing to the library that it wraps
        try:
            _modules[name] = _import(name)
        except Unavailable as reason:
            missing.append(str(reason).rstrip("."))
        else:
            package = name.partition(".")[0]
            session.versions[package] = str(getattr(sys.modules[package], "__version__", "unknown"))
    if not _modules:
        raise Unavailable(f"None of Cambricon's op libraries loads: {'; '.join(missing)}.")
    if is_recent():
        session.precision[f"{TMO}.active(high_precision)"] = True


def _import(name: str) -> Any:
    module = import_library(name)
    # A wrapper imports cleanly without the library, and then fails on every call.
    codes = (getattr(each, "__code__", None) for each in vars(module).values())
    if name != TMO and not hasattr(module, "tmo") and any(code and "tmo" in code.co_names for code in codes):
        raise Unavailable(f"{name} only wraps {TMO}.")
    return module


def find(*names: str) -> Callable[..., Any]:
    """The first of these generations of one function that is installed. The result will name it."""
    # A wrapper lists functions that the library beneath it may lack, so the library's word is final.
    return find_in([TMO] if TMO in _modules else [PLUGIN, FORK], *names)


def find_in(modules: list[str], *names: str) -> Callable[..., Any]:
    installed = [module for module in modules if module in _modules]
    for module in installed:
        for name in names:
            if hasattr(_modules[module], name):
                called(f"{module}.{name}")
                function: Callable[..., Any] = getattr(_modules[module], name)
                return function
    raise Unsupported(f"the installed {' or '.join(installed or _modules)} has no {' or '.join(names)}")


def has(name: str) -> bool:
    """Whether `find` would find this name."""
    return any(hasattr(module, name) for key, module in _modules.items() if key == TMO or TMO not in _modules)


def is_recent() -> bool:
    """Whether the library has what 1.12 documents. Signatures cannot tell: TMO_GEN_CASE hides them."""
    return release(_modules.get(TMO)) >= (1, 12)


def require_listed_dtype(x: Tensor, function: str) -> None:
    """For the functions that list float32 in 1.12 and not in 1.3."""
    if x.dtype == torch.float32 and not is_recent():
        require(not () < release(_modules.get(TMO)) <= (1, 3), f"{function} takes no float32 in {TMO} 1.3")
        assume(f"{function} takes float32 in this release")


def require_float8() -> None:
    mlu = torch.mlu  # type: ignore[attr-defined]
    require(mlu.get_device_properties(mlu.current_device()).major >= 6, "this card has no float8")


def int32(tensor: Tensor) -> Tensor:
    return tensor.to(torch.int32).contiguous()
