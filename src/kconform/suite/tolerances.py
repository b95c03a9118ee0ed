"""An entry's `tolerance`: one for all dtypes, one for each, or both."""

from __future__ import annotations

from kconform.contract.case import Tolerance
from kconform.contract.fields import means_nothing, read_real
from kconform.dtypes import DTYPES, dtype_name
from kconform.errors import InputError, Place
from kconform.suite.yaml_tree import Node


def read_tolerances(node: Node) -> dict[str, Tolerance | None]:
    if isinstance(node.value, str):
        return dict.fromkeys(DTYPES, _tolerance(node))
    given = node.mapping("tolerance")
    shared = Node(
        {key: each for key, each in given.items() if dtype_name(key) not in DTYPES}, node.file, node.line
    )
    shared.mapping("tolerance", ("atol", "rtol", *DTYPES))
    by_dtype: dict[str, Tolerance | None] = {}
    for key, each in given.items():
        if (dtype := dtype_name(key)) and dtype in DTYPES:
            if dtype in by_dtype:
                raise InputError(f"tolerance: {dtype} is given twice", Place(node.file, each.key_line))
            by_dtype[dtype] = _tolerance(each)
    return dict.fromkeys(DTYPES, _tolerance(shared)) | by_dtype


def _tolerance(node: Node) -> Tolerance | None:
    if isinstance(node.value, str) and not means_nothing(node.value):
        raise node.error("tolerance must be `auto`, or a mapping such as {atol: 1e-3, rtol: 1e-2}")
    given = {} if isinstance(node.value, str) else node.mapping("tolerance", ("atol", "rtol"))
    bounds = {name: each.read(name, _not_negative) for name, each in given.items()}
    return Tolerance(bounds.get("atol", 0.0), bounds.get("rtol", 0.0)) if bounds else None


def _not_negative(text: str) -> float:
    if (value := read_real(text)) < 0:
        raise ValueError(f"must not be negative, got {value:g}")
    return value
