"""What a probe is: an experiment on one thing that the engine needs of a device."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from kconform.checks.device import Device
from kconform.raw import same_bits

_MESSAGE_LIMIT = 500


@dataclass(frozen=True)
class Probe:
    name: str
    experiment: Callable[[Device, Sequence[str]], str]
    """Gets the dtypes that the device does not refuse. Says what it saw, or raises."""
    consequence: str
    """What a failure means for a run."""


class ProbeFailed(Exception):
    pass


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise ProbeFailed(otherwise)


def expect_values(device: Device, tensor: torch.Tensor, wanted: torch.Tensor, otherwise: str) -> None:
    expect(same_bits(device.fetch(tensor), wanted), otherwise)


def described(error: Exception) -> str:
    text = str(error) if isinstance(error, ProbeFailed) else "".join(traceback.format_exception_only(error))
    return text.strip()[:_MESSAGE_LIMIT]
