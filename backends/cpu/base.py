import torch

from kconform import Backend, Unsupported

backend = Backend("cpu", "cpu", description="torch's own kernels")


def reseed(seed: int | None) -> None:
    """Seeds every device's generator. A graph cannot do so: its caller does, and passes None."""
    if seed is not None:
        torch.manual_seed(seed)


def refuse_graphs(operand: torch.Tensor) -> None:
    """For a composition whose steps depend on values that the host must see."""
    module = None if torch.compiler.is_compiling() else getattr(torch, operand.device.type, None)
    if getattr(module, "is_current_stream_capturing", bool)():
        raise Unsupported("this composition of torch's ops needs the host, so it cannot be captured")
