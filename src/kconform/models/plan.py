"""The cases that a model calls for, and the notes that go with them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from kconform.errors import InputError
from kconform.models.config import Config


@dataclass
class Plan:
    """A family's function fills it in."""

    ranks: int
    """How many ways tensor parallelism splits the model."""
    entries: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    uncovered: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    train: bool = False
    """Whether the cases are for training too."""
    default_dtype: str = "float32"
    """For a config that states none."""

    def add(self, op: str, name: str, shapes: Mapping[str, Any], **fields: Any) -> None:
        """One entry. `fields` are a case file's other keys, such as `params` and `level`.

        `cut` may name a size that is no width of the model. If the entry is too large for a host, it gets a
        twin in which that size is smaller. For training, an entry gets a twin with a backward pass, unless
        its name ends in "decode" or it gives `backward`.
        """
        self.entries.setdefault(op, []).append({"name": name, "shapes": dict(shapes), **fields})

    def share(self, whole: int, what: str) -> int:
        """One rank's part of a size that must split evenly."""
        if whole % self.ranks:
            raise InputError(f"--tp {self.ranks} does not divide the model's {whole} {what}")
        return whole // self.ranks

    def lacks(self, feature: str) -> None:
        """Names something that the model uses and no op covers."""
        if feature not in self.uncovered:
            self.uncovered.append(feature)

    def note(self, text: str) -> None:
        """States a choice that the config does not settle."""
        if text not in self.notes:
            self.notes.append(text)


Family = Callable[[Config, Plan], None]
"""A file under models/ maps each `model_type` to one, in a variable named `families`."""
