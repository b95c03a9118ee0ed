"""The code that torch.compile generates, with one graph for each set of shapes."""

from ._shared.compiled import compiling_backend

backend = compiling_backend("inductor", False, "torch.compile, with static shapes")
