"""The code that torch.compile generates, with graphs that serve many shapes."""

from ._shared.compiled import compiling_backend

backend = compiling_backend("inductor_dynamic", True, "torch.compile, with dynamic shapes")
