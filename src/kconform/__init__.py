"""A cross-vendor conformance harness for deep-learning kernels.

Backends need only the names below. References use `kconform.contract`, which imports torch.
"""

from kconform.backend import Backend, Session, Unavailable, Unsupported, assume, called

__version__ = "0.1.0"
__all__ = ["Backend", "Session", "Unavailable", "Unsupported", "assume", "called"]
