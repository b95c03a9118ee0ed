"""Judging a case with `copies`: its results repeat one block, which one small reference serves."""

from __future__ import annotations

import torch

from kconform.checks.buffers import same_bits
from kconform.verdict.evaluation import Tensors


def copy_of(results: Tensors, copies: int, index: int) -> Tensors:
    return {name: result.unflatten(0, (copies, -1))[index].clone() for name, result in results.items()}


def oddest_copy(results: Tensors, copies: int) -> int:
    """The copy that differs most from the first one; 0 if all are alike."""
    furthest, oddest = 0.0, 0
    for result in results.values():
        blocks = result.unflatten(0, (copies, -1))
        first = blocks[0].double()
        typical = first.abs() + first.abs().mean() + torch.finfo(torch.float32).tiny
        for index in range(1, copies):
            if not same_bits(blocks[index], blocks[0]):
                distance = float(
                    ((blocks[index].double() - first).abs() / typical).nan_to_num(torch.inf).max()
                )
                if distance > furthest:
                    furthest, oddest = distance, index
    return oddest
