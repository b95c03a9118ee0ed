"""The figures that a result records about one tensor. The tensors here are flat."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from kconform.results.records import Element, ErrorMap, Metrics, Number, number
from kconform.verdict.blocks import distance, finite, for_blocks, magnitude
from kconform.verdict.compare import Limits, excess

_WORST_ELEMENTS = 5
_MAP_ROWS, _MAP_COLUMNS = 24, 48
_MAP_CAP = 1e6
# Ascend's relative errors leave out the expected values below these.
_SMALL_VALUE: dict[torch.dtype | None, float] = {torch.float16: 2.0**-11, torch.bfloat16: 2.0**-8}
_SMALL_VALUE_WIDE = 2.0**-14
# What Cambricon's diff1 and diff2 add to their denominators.
_DIFF_EPSILON = 1e-9
_LEAST_SQUARED = 1e-15


def error_figures(got: Tensor, expected: Tensor, dtype: torch.dtype | None) -> Metrics:
    """The errors that vendors' own standards use. They inform; the verdict does not rest on them."""
    small = _SMALL_VALUE.get(dtype, _SMALL_VALUE_WIDE)

    def measure(block: slice) -> list[float]:
        size, error = magnitude(expected[block]), distance(got[block], expected[block])
        if is_finite := math.isfinite(largest := error.max()):
            # Arithmetic, since torch's comparisons and selections take several times as long.
            counted = (size - small).sign_().add_(1).clamp_max_(1)
        else:
            size, error = finite(size), excess(got[block], expected[block], 1.0)
            largest, counted = error.max(), size >= small
        counted_error = error * counted if is_finite else error.where(counted, 0)
        relative = counted_error / size.clamp_min(small)
        totals = (each.sum() for each in (error, size, relative, counted))
        squares = (each @ each for each in (error, size, counted_error))
        measures = [float(each) for each in (largest, relative.max(), *totals, *squares)]
        # The squares of very small and very large errors do not fit in float32.
        fits = not measures[0] or _LEAST_SQUARED < measures[0] < 1 / _LEAST_SQUARED
        return [*measures, measures[6] if fits else float(error.double().square_().sum())]

    columns = list(zip(*for_blocks(measure, len(expected)), strict=True))
    largest, largest_relative = map(max, columns[:2])
    errors, sizes, relatives, count, error_squares, size_squares, counted_squares, all_squares = map(
        sum, columns[2:]
    )
    return {
        "max_abs": number(largest),
        "diff1": number(errors / (sizes + _DIFF_EPSILON)),
        "diff2": number(math.sqrt(error_squares / (size_squares + _DIFF_EPSILON))),
        "mare": number(largest_relative),
        "mere": number(relatives / max(count, 1)),
        "rmse": number(math.sqrt(counted_squares / max(count, 1))),
        "rmse_all": number(math.sqrt(all_squares / len(expected))),
    }


def failure_details(got: Tensor, expected: Tensor, shape: tuple[int, ...], limits: Limits) -> Metrics:
    """Where a tensor is wrong."""
    limit = limits.of(magnitude(expected), slice(None))
    ratios = excess(got, expected, limit)
    left = ratios.clone()
    worst: list[Element] = []
    # argmax gives the first of equally bad elements, such as NaNs, and those say most about the cause.
    while len(worst) < _WORST_ELEMENTS and left[position := int(left.argmax())] > 0:
        left[position] = 0
        worst.append(
            {
                "index": [position // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)],
                "got": _element(got[position].item()),
                "expected": _element(expected[position].item()),
                "limit": number(float(limit[position])),
            }
        )
    return {"bad": int((ratios > 1).count_nonzero()), "worst": worst, "map": _error_map(ratios, shape)}


def _element(value: float) -> Number:
    """A large integer goes as text, which JSON's readers cannot round."""
    return str(value) if isinstance(value, int) and abs(value) >= 10**9 else number(value, 9)


def _error_map(ratios: Tensor, shape: tuple[int, ...]) -> ErrorMap:
    cells = ratios.view(-1, shape[-1] if shape else 1)
    rows, columns = cells.shape
    for axis, most in ((0, _MAP_ROWS), (1, _MAP_COLUMNS)):
        length, blocks = cells.shape[axis], min(most, cells.shape[axis])
        parts = cells.tensor_split([block * length // blocks for block in range(1, blocks)], axis)
        cells = torch.stack([part.amax(axis) for part in parts], axis)
    # Rounding up keeps a block that is just over its limit from reading as 1.
    rounded = (cells.double().clamp_max(_MAP_CAP) * 10).ceil() / 10
    return {"rows": rows, "columns": columns, "cells": rounded.tolist()}
