"""Finds each function in whichever of Cambricon's op modules is installed."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from functools import wraps
from importlib.machinery import PathFinder
from importlib.util import find_spec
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
    libraries=["torch_mlu", "torch_mlu_ops", "triton"],
)

HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32")
TMO, PLUGIN, FORK = "torch_mlu_ops", "vllm_mlu._mlu_ops", "vllm._mlu_ops"
TRITON = f"{TMO}.triton_ops"

_modules: dict[str, Any] = {}
_missing: dict[str, str] = {}
_refused_dtypes: dict[str, str] = {}


@backend.setup
def load(session: Session) -> None:
    for each in (_modules, _missing, _refused_dtypes):
        each.clear()
    _refused_dtypes.update(session.refused_dtypes)
    if not _load(TMO, session):
        _load(PLUGIN, session)
    if not _modules or _fork_is_installed():
        _load(FORK, session)
    if not _modules:
        raise Unavailable(f"None of Cambricon's op libraries loads: {'; '.join(_missing.values())}.")
    _load(TRITON, session)


def _fork_is_installed() -> bool:
    """Looks without importing vllm, which takes many seconds in every new worker."""
    if FORK in sys.modules:
        return True
    vllm = find_spec("vllm")
    return bool(vllm and PathFinder.find_spec(FORK, vllm.submodule_search_locations or []))


def _load(name: str, session: Session) -> bool:
    try:
        module = import_library(name)
    except Unavailable as reason:
        _missing[name] = str(reason).rstrip(".")
        return False
    # A wrapper imports cleanly without the library, and then fails on every call.
    codes = (getattr(each, "__code__", None) for each in vars(module).values())
    is_wrapper = name in (PLUGIN, FORK) and any(code and "tmo" in code.co_names for code in codes)
    if is_wrapper and not hasattr(module, "tmo"):
        _missing[name] = f"{name} only wraps {TMO}"
        return False
    _modules[name], package = module, name.partition(".")[0]
    session.versions[package] = str(getattr(sys.modules[package], "__version__", "unknown"))
    return True


def _op_modules() -> list[str]:
    # A wrapper lists functions that the library beneath it may lack, so the library's word is final.
    return [TMO] if TMO in _modules else [name for name in (PLUGIN, FORK) if name in _modules]


def has(name: str) -> bool:
    """Whether `find` would find this name."""
    return any(hasattr(_modules[module], name) for module in _op_modules())


def find(*names: str) -> Callable[..., Any]:
    """The first of these generations of one function that is installed. The result will name it."""
    return find_in(_op_modules(), *names)


def find_triton(name: str) -> Callable[..., Any]:
    require(TRITON in _modules, _missing.get(TRITON, ""))
    return find_in([TRITON], name)


def find_in(modules: list[str], *names: str) -> Callable[..., Any]:
    installed = [module for module in modules if module in _modules]
    for module in installed:
        for name in names:
            if hasattr(_modules[module], name):
                called(f"{module}.{name}")
                return _guarded(name, getattr(_modules[module], name))
    raise Unsupported(f"the installed {' or '.join(installed or _op_modules())} has no {' or '.join(names)}")


def _guarded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """An earlier release declines the keywords that it lacks. Only a call tells: TMO_GEN_CASE hides them."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if any(isinstance(each, Tensor) and not each.numel() for each in arguments):
            assume(f"{name} takes empty tensors")
        try:
            return function(*arguments, **keywords)
        except TypeError as error:
            unknown = re.search(r"unexpected keyword argument '(\w+)'", str(error))
            if unknown and unknown[1] in keywords and not is_recent():
                raise Unsupported(f"{name} has no {unknown[1]} in this release") from error
            raise

    return call


def given(**keywords: Any) -> dict[str, Any]:
    """Those that a case sets. Leaving out the others lets an earlier release take the call."""
    return {name: each for name, each in keywords.items() if each is not None and each is not False}


def is_recent() -> bool:
    """Whether the library has all that 1.12 documents."""
    return release(_modules.get(TMO)) >= (1, 12)


def require_listed_dtype(x: Tensor, function: str) -> None:
    """For the functions that list float32 in 1.12 and not in 1.3."""
    if x.dtype == torch.float32 and not is_recent():
        require(not () < release(_modules.get(TMO)) <= (1, 3), f"{function} takes no float32 in {TMO} 1.3")
        assume(f"{function} takes float32 in this release")


def require_float8() -> None:
    """For operands that are bytes to the engine, which itself declines those in float8."""
    reason = _refused_dtypes.get("float8_e4m3fn", "")
    require(not reason, reason)
