"""The figures that a result records about one tensor."""

from __future__ import annotations

import math

import numpy as np
import torch

from kconform.results.records import Element, ErrorMap, Metrics, Number, number
from kconform.verdict.blocks import Array, distance, for_blocks, magnitude
from kconform.verdict.compare import Limits, excess

_WORST_ELEMENTS = 5
_MAP_ROWS, _MAP_COLUMNS = 24, 48
_MAP_CAP = 1e6
# Ascend's relative errors leave out the expected values below these.
_SMALL_VALUE: dict[torch.dtype | None, float] = {torch.float16: 2.0**-11, torch.bfloat16: 2.0**-8}
_SMALL_VALUE_WIDE = 2.0**-14
# What Cambricon's diff1 and diff2 add to their denominators.
_DIFF_EPSILON = 1e-9


def error_figures(got: Array, expected: Array, dtype: torch.dtype | None) -> Metrics:
    """The errors that vendors' own standards use. They inform; the verdict does not rest on them."""
    small = _SMALL_VALUE.get(dtype, _SMALL_VALUE_WIDE)

    def measure(block: slice) -> tuple[float, ...]:
        size, error = magnitude(expected[block]), distance(got[block], expected[block])
        if not math.isfinite(largest := error.max()):
            error = excess(got[block], expected[block], np.ones_like(size))
            size[~np.isfinite(size)] = 0
            largest = error.max()
        counted = size >= small
        counted_error = error * counted if math.isfinite(largest) else np.where(counted, error, 0)
        relative = counted_error / np.maximum(size, small)
        squares = (np.einsum("i,i", each, each) for each in (error, size, counted_error))
        totals = (np.einsum("i->", each) for each in (error, size, relative))
        return largest, relative.max(), *totals, *squares, int(np.count_nonzero(counted))

    blocks = np.array(for_blocks(measure, expected.size), dtype=np.float64)
    largest, largest_relative = blocks[:, :2].max(0).tolist()
    errors, sizes, relatives, error_squares, size_squares, counted_squares, count = (
        blocks[:, 2:].sum(0).tolist()
    )
    return {
        "max_abs": number(largest),
        "diff1": number(errors / (sizes + _DIFF_EPSILON)),
        "diff2": number(math.sqrt(error_squares / (size_squares + _DIFF_EPSILON))),
        "mare": number(largest_relative),
        "mere": number(relatives / max(count, 1)),
        "rmse": number(math.sqrt(counted_squares / max(count, 1))),
    }


def failure_details(got: Array, expected: Array, shape: tuple[int, ...], limits: Limits) -> Metrics:
    """Where a tensor is wrong."""
    limit = limits.of(magnitude(expected), slice(None))
    ratios = excess(got, expected, limit)
    count = min(_WORST_ELEMENTS, ratios.size)
    # Among equally bad elements, such as NaNs, the first ones say most about the cause.
    threshold = np.partition(ratios, -count)[-count]
    candidates = np.concatenate(
        [np.flatnonzero(ratios > threshold), np.flatnonzero(ratios == threshold)[:count]]
    )
    worst: list[Element] = [
        {
            "index": [int(axis) for axis in np.unravel_index(position, shape)],
            "got": _element(got[position].item()),
            "expected": _element(expected[position].item()),
            "limit": number(float(limit[position])),
        }
        for position in sorted(candidates, key=lambda position: -ratios[position])[:count]
        if ratios[position] > 0
    ]
    return {"bad": int(np.count_nonzero(ratios > 1)), "worst": worst, "map": _error_map(ratios, shape)}


def _element(value: float) -> Number:
    """A large integer goes as text, which JSON's readers cannot round."""
    return str(value) if isinstance(value, int) and abs(value) >= 10**9 else number(value, 9)


def _error_map(ratios: Array, shape: tuple[int, ...]) -> ErrorMap:
    cells = ratios.reshape(-1, shape[-1] if shape else 1)
    rows, columns = cells.shape
    for axis, most in ((1, _MAP_COLUMNS), (0, _MAP_ROWS)):
        blocks = min(most, cells.shape[axis])
        cells = np.maximum.reduceat(cells, np.arange(blocks) * cells.shape[axis] // blocks, axis=axis)
    # Rounding up keeps a block that is just over its limit from reading as 1.
    rounded = np.ceil(np.minimum(cells, _MAP_CAP, dtype=np.float64) * 10) / 10
    return {"rows": rows, "columns": columns, "cells": rounded.tolist()}
