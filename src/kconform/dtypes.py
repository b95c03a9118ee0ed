"""The dtypes that a case may have, by name. This module does not import torch."""

from __future__ import annotations

import re

DTYPES = ("float16", "bfloat16", "float32", "float64")

_SPELLINGS = {
    "float16": ("fp16", "f16", "half"),
    "bfloat16": ("bf16", "bfp16", "bfloat"),
    "float32": ("fp32", "f32", "float", "single"),
    "float64": ("fp64", "f64", "double"),
}
_NAMES = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others)}


def dtype_name(spelling: object) -> str | None:
    """The canonical name for a torch dtype or any usual spelling of one, else None."""
    text = re.sub(r"^([a-z]+\.)+", "", str(spelling).strip().lower())
    return _NAMES.get(text.replace("_", "").replace("-", "").replace(" ", ""))
