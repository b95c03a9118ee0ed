"""The bulky part of findings (worst elements, error maps, printed output), kept within a budget."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from kconform.reports.rows import pack
from kconform.text import clean

BUDGET_BYTES = 4_000_000
SHADE_EDGES = (0.25, 1, 4, 32, 1000)
"""A block of an error map is kept as one digit: how many of these its error over the limit exceeds."""


class FailureDetails:
    """Once the budget is spent, a kind of failure gains an example only at the cost of a commoner kind."""

    def __init__(self) -> None:
        self._items: dict[int, bytes] = {}
        self._kinds: defaultdict[Hashable, list[int]] = defaultdict(list)
        self._size = 0
        self._quota: int | None = None
        self.left_out: set[int] = set()

    def offer(self, key: int, kind: Hashable, result: Mapping[str, Any]) -> None:
        failed = [output for output in result.get("outputs") or () if "worst" in output or "map" in output]
        if not (failed or result.get("output") or "rank" in result):
            return
        if self._quota is not None and len(self._kinds[kind]) >= self._quota:
            self.left_out.add(key)
            return
        item = {
            "tensors": [_failed_tensor(output) for output in failed],
            "printed": clean(result.get("output")),
            "rank": clean(result.get("rank")),
        }
        self._items[key] = zlib.compress(pack(item).encode(), 1)
        self._kinds[kind].append(key)
        self._size += len(self._items[key])
        while self._size > BUDGET_BYTES:
            commonest = max(self._kinds.values(), key=len)
            self._quota = max(len(commonest) - 1, 1)
            self.left_out.add(dropped := commonest.pop())
            self._size -= len(self._items.pop(dropped))

    def json(self, key: int) -> str:
        """An object; null where the result has no details, and false where it was left out."""
        if key in self._items:
            return zlib.decompress(self._items[key]).decode()
        return "false" if key in self.left_out else "null"


def _failed_tensor(output: Mapping[str, Any]) -> dict[str, object]:
    worst = [
        [clean(element.get(key)) for key in ("index", "got", "expected", "limit")]
        for element in output.get("worst") or ()
    ]
    tensor: dict[str, object] = {"name": clean(output.get("name")), "worst": worst[:16]}
    if output.get("bad") is not None:
        tensor["bad"] = int(output["bad"])
    if (blocks := output.get("map")) and blocks["cells"]:
        shades = np.searchsorted(SHADE_EDGES, np.array(blocks["cells"], dtype=float)) + ord("0")
        lines = [line.tobytes().decode() for line in shades.astype(np.uint8)]
        tensor["map"] = {"rows": int(blocks["rows"]), "columns": int(blocks["columns"]), "shades": lines}
    return tensor
