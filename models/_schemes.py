"""The ways to quantise a matrix product that some op covers, and the parts of a model that have them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Part = Literal["attention", "recurrent", "mlp", "shared_expert", "experts", "head"]


@dataclass(frozen=True)
class ByRow:
    """Inputs with a scale for each token, and weights with one for each output channel."""

    codes: str

    def __str__(self) -> str:
        return f"{self.codes} by row"


@dataclass(frozen=True)
class ByBlock:
    format: str
    pow2_scales: bool = False

    def __str__(self) -> str:
        return f"{self.format} blocks"


@dataclass(frozen=True)
class WeightsOnly:
    format: str
    group: int | None
    """None stands for a whole row."""
    zeros: bool = False

    def __str__(self) -> str:
        return f"{self.format} weights"


Scheme = ByRow | ByBlock | WeightsOnly


@dataclass
class Quantization:
    schemes: dict[Part, list[Scheme]] = field(default_factory=dict)
    fp8_cache: bool = False
