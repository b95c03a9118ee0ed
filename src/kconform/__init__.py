"""A cross-vendor conformance harness for deep-learning kernels.

Backends need only the names below. References use `kconform.contract`, which imports torch.
"""

import os
import sys

from kconform.backend import Backend, Session, Unavailable, Unsupported, assume, called, conversion
from kconform.moved import MovedModules

# Before torch is imported: a vendor's extension, installed without its driver, would break that import.
os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
sys.meta_path.append(MovedModules())

__version__ = "0.1.0"
__all__ = ["Backend", "Session", "Unavailable", "Unsupported", "assume", "called", "conversion"]
