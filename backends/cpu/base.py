import torch

from kconform import Backend

backend = Backend("cpu", "cpu", description="torch's own kernels")


def reseed(seed: int | None) -> None:
    """Seeds every device's generator. A graph cannot do so: its caller does, and passes None."""
    if seed is not None:
        torch.manual_seed(seed)
