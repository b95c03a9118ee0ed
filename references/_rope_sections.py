"""Multimodal rotary positions: each frequency follows a token's time, height or width."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from kconform.contract import CaseSettings
from kconform.contract.fields import means_nothing


@dataclass(frozen=True)
class Proportions:
    """The sections' lengths, such as 16+24+24. They are scaled to fit the case's count of frequencies."""

    default = "none"
    required = False

    def read(self, text: str) -> str:
        if means_nothing(text):
            return "none"
        found = re.fullmatch(r"(\d{1,6})\+(\d{1,6})\+(\d{1,6})", text.replace(" ", ""), re.ASCII)
        if not found or not any(parts := [int(part) for part in found.groups()]):
            raise ValueError("expected none, or three lengths that are not all 0, such as 16+24+24")
        return "+".join(map(str, parts))


def sections_of(case: CaseSettings) -> tuple[int, int, int] | None:
    if case.sections == "none":
        return None
    pairs, parts = case.dim // 2, [int(part) for part in case.sections.split("+")]
    height, width = (pairs * part // sum(parts) for part in parts[1:])
    return pairs - height - width, height, width


def position_rows(sections: Sequence[int], interleaved: bool) -> Tensor:
    """The row of `positions` that each frequency takes."""
    if interleaved:
        return torch.tensor([i % 3 if i < 3 * sections[i % 3] else 0 for i in range(sum(sections))])
    return torch.tensor([row for row, length in enumerate(sections) for _ in range(length)])
