"""Which triples of levels have been met: one table for each three factors."""

from __future__ import annotations

import itertools
import random
from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt

Row = Sequence[int]
"""A level of each factor."""
Target = Mapping[int, int]
"""A level of some factors."""

_OPEN, _COVERED, _SET_ASIDE = range(3)


class Triples:
    def __init__(self, lengths: Sequence[int]) -> None:
        self._lengths = np.array(lengths)
        varying = [factor for factor, length in enumerate(lengths) if length > 1] or [0]
        self._groups = list(itertools.combinations(varying, min(3, len(varying))))
        self._factors = np.array(self._groups)
        shapes = self._lengths[self._factors]
        sizes = shapes.prod(1)
        self._strides = sizes[:, None] // shapes.cumprod(1)
        self._starts = sizes.cumsum() - sizes
        self._cells = np.zeros(sizes.sum(), np.uint8)
        self._unfinished = list(range(len(self._groups)))

    def _places(self, row: Row) -> npt.NDArray[np.int64]:
        places: npt.NDArray[np.int64] = (np.array(row)[self._factors] * self._strides).sum(1) + self._starts
        return places

    def _table(self, index: int) -> npt.NDArray[np.uint8]:
        shape, start = self._lengths[self._factors[index]], self._starts[index]
        return self._cells[start : start + shape.prod()].reshape(shape)

    def gain(self, row: Row) -> int:
        return int(np.count_nonzero(self._cells[self._places(row)] != _COVERED))

    def cover(self, row: Row) -> None:
        self._cells[self._places(row)] = _COVERED

    def open_triple(self, draw: random.Random) -> Target | None:
        """Each table is as likely, so a factor with many levels does not crowd out the others."""
        while self._unfinished:
            at = draw.randrange(len(self._unfinished))
            table = self._table(index := self._unfinished[at])
            if len(places := np.flatnonzero(table == _OPEN)):
                levels = np.unravel_index(places[draw.randrange(len(places))], table.shape)
                return dict(zip(self._groups[index], map(int, levels), strict=True))
            self._unfinished.pop(at)
        return None

    def _holding(self, target: Target) -> list[int]:
        held = np.isin(self._factors, list(target)).sum(1) == len(target)
        return [int(index) for index in np.flatnonzero(held)]

    def has_met(self, target: Target) -> bool:
        index = self._holding(target)[0]
        part = tuple(target.get(factor, slice(None)) for factor in self._groups[index])
        return bool((self._table(index)[part] == _COVERED).any())

    def set_aside(self, target: Target, and_above: Sequence[int] = ()) -> None:
        """Every triple that has these levels; in the factors `and_above`, the higher ones too."""
        spans = {f: slice(level, None if f in and_above else level + 1) for f, level in target.items()}
        for index in self._holding(target):
            part = self._table(index)[tuple(spans.get(each, slice(None)) for each in self._groups[index])]
            part[part == _OPEN] = _SET_ASIDE

    def counts(self) -> tuple[int, int, int]:
        """The open, the covered, and those set aside."""
        covered, aside = (int(np.count_nonzero(self._cells == state)) for state in (_COVERED, _SET_ASIDE))
        return len(self._cells) - covered - aside, covered, aside
