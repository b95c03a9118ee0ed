"""The dtypes that a case may have, by name. This module does not import torch."""

from __future__ import annotations

import re
from collections.abc import Iterable

DTYPES = ("float16", "bfloat16", "float32", "float64")
INTEGER_DTYPES = ("int64", "int32", "int8", "uint8", "bool")
ALL_DTYPES = (*DTYPES, *INTEGER_DTYPES)

_OTHER_NAMES = {
    "float16": ("fp16", "f16", "half"),
    "bfloat16": ("bf16", "bfp16", "bfloat"),
    "float32": ("fp32", "f32", "float", "single"),
    "float64": ("fp64", "f64", "double"),
}
SPELLINGS = {spelling: name for name in ALL_DTYPES for spelling in (name, *_OTHER_NAMES.get(name, ()))}


def dtype_name(spelling: object) -> str | None:
    """The canonical name for a torch dtype or any usual spelling of one, else None."""
    text = re.sub(r"^([a-z]+\.)+", "", str(spelling).strip().lower())
    return SPELLINGS.get(text.replace("_", "").replace("-", "").replace(" ", ""))


def dtype_names(spellings: object) -> tuple[str, ...]:
    """The canonical names for one dtype or several. Raises ValueError."""
    listed = spellings if isinstance(spellings, Iterable) and not isinstance(spellings, str) else [spellings]
    names = []
    for spelling in listed:
        if (name := dtype_name(spelling)) is None:
            raise ValueError(f"unknown dtype {spelling!r} (valid: {', '.join(ALL_DTYPES)})")
        names.append(name)
    return tuple(names)
