"""A cross-vendor conformance harness for deep-learning kernels.

Backends and `check` need only the names below. References use `kconform.contract`, which imports torch.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from kconform.backend import Backend, Session, Unavailable, Unsupported, assume, called, conversion
from kconform.bindings import binding
from kconform.moved import MovedModules

if TYPE_CHECKING:
    from kconform.api import assert_correct, check
    from kconform.capture.block import watch

# Before torch is imported: a vendor's extension, installed without its driver, would break that import.
os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
sys.meta_path.append(MovedModules())

__version__ = "0.1.0"
__all__ = [
    "Backend",
    "Session",
    "Unavailable",
    "Unsupported",
    "assert_correct",
    "assume",
    "binding",
    "called",
    "check",
    "conversion",
    "watch",
]
# Imported on first use, so that a backend's file and a reproducer need none of the engine.
_LATE = {"assert_correct": "kconform.api", "check": "kconform.api", "watch": "kconform.capture.block"}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'kconform' has no attribute {name!r}")
    return getattr(import_module(_LATE[name]), name)
