"""Going through a large tensor a few rows at a time, on every core."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")

# Small enough for the temporaries to stay in the processor's cache, and for torch to start no threads.
_BLOCK = 1 << 15
_LEAST_THREADED_BLOCKS = 32


def flat(tensor: Tensor) -> Tensor:
    """The elements in one row, in a dtype that holds them exactly and has all arithmetic."""
    if not tensor.is_floating_point():
        return tensor.long().reshape(-1)
    return (tensor.float() if tensor.element_size() < 4 else tensor).reshape(-1)


def row_width(tensor: Tensor) -> int:
    return max(1, tensor.shape[-1]) if tensor.dim() else 1


def for_blocks(
    work: Callable[[slice], T], count: int, width: int = 1, stop: threading.Event | None = None
) -> list[T]:
    """The results of `work` on each run of whole rows, in order, until `stop` is set."""
    step = max(1, _BLOCK // width) * width
    blocks = [slice(start, start + step) for start in range(0, count, step)]

    def run(share: list[slice]) -> list[T]:
        return [work(block) for block in share if not (stop and stop.is_set())]

    threads = min(torch.get_num_threads(), len(blocks) // _LEAST_THREADED_BLOCKS * 2)
    if threads < 2:
        return run(blocks)
    shares = [
        blocks[len(blocks) * part // threads : len(blocks) * (part + 1) // threads] for part in range(threads)
    ]
    with ThreadPoolExecutor(threads) as pool:
        return [result for results in pool.map(run, shares) for result in results]


def distance(got: Tensor, expected: Tensor) -> Tensor:
    """float32, which is plenty for an error once the subtraction is done."""
    return (got - expected).float().abs_()


def finite(values: Tensor) -> Tensor:
    """Values that are not negative, with zeros for NaN and infinity."""
    return values if math.isfinite(values.max()) else values.nan_to_num(0.0, 0.0)


def magnitude(values: Tensor) -> Tensor:
    return values.float().abs()
