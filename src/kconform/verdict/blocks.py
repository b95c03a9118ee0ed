"""Going through a large array a few rows at a time, on every core."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
import torch

Array = npt.NDArray[Any]
T = TypeVar("T")

# Small enough for the temporaries to stay in the processor's cache.
_BLOCK = 1 << 16
_LEAST_THREADED_BLOCKS = 16


def flat(tensor: torch.Tensor) -> Array:
    """The elements as a numpy array that holds them exactly."""
    if not tensor.is_floating_point():
        tensor = tensor.long()
    elif tensor.element_size() < 4:
        tensor = tensor.float()
    values: Array = tensor.contiguous().numpy().reshape(-1)
    return values


def row_width(tensor: torch.Tensor) -> int:
    return max(1, tensor.shape[-1]) if tensor.dim() else 1


def for_blocks(
    work: Callable[[slice], T], count: int, width: int = 1, stop: threading.Event | None = None
) -> list[T]:
    """The results of `work` on each run of whole rows, in order, until `stop` is set."""
    step = max(1, _BLOCK // width) * width
    blocks = [slice(start, start + step) for start in range(0, count, step)]

    def run(share: list[slice]) -> list[T]:
        with np.errstate(all="ignore"):
            return [work(block) for block in share if not (stop and stop.is_set())]

    threads = min(torch.get_num_threads(), len(blocks) // _LEAST_THREADED_BLOCKS * 2)
    if threads < 2:
        return run(blocks)
    shares = [
        blocks[len(blocks) * part // threads : len(blocks) * (part + 1) // threads] for part in range(threads)
    ]
    with ThreadPoolExecutor(threads) as pool:
        return [result for results in pool.map(run, shares) for result in results]


def distance(got: Array, expected: Array) -> Array:
    """float32, which is plenty for an error once the subtraction is done."""
    difference: Array = (got - expected).astype(np.float32, copy=False)
    return np.abs(difference, out=difference)


def finite(values: Array) -> Array:
    """Values that are not negative, with zeros for NaN and infinity."""
    return values if np.isfinite(values.max()) else np.nan_to_num(values, nan=0.0, posinf=0.0)


def magnitude(values: Array) -> Array:
    size: Array = np.abs(values, dtype=np.float32)
    return size
