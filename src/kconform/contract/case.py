"""One case: all that defines a test, and small enough to send to a worker."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kconform.contract.fields import Scalar
from kconform.contract.layouts import EXPANDED
from kconform.contract.op import CaseSettings, Op
from kconform.dtypes import DTYPES
from kconform.errors import Place
from kconform.flags import LEVELS as LEVELS
from kconform.results.records import Result
from kconform.text import slug


@dataclass(frozen=True, slots=True)
class Tolerance:
    atol: float
    rtol: float


@dataclass(frozen=True, slots=True)
class Case:
    op: str
    name: str
    dtype: str
    shapes: Mapping[str, int]
    params: Mapping[str, Scalar]
    """Every option of the op, defaults included."""
    values: str = "normal"
    layouts: Mapping[str, str] = field(default_factory=dict)
    """Operand to layout, for those that are not contiguous."""
    seed: int = 0
    backward: bool = True
    after: Mapping[str, Scalar] | None = None
    """If set, the kernel is also called on other values, with these options changed."""
    copies: int = 1
    """The op's row-wise operands are repeated this many times along their first axis."""
    level: str = "standard"
    tags: tuple[str, ...] = ()
    tolerance: Tolerance | None = None
    id: str = ""
    place: Place | None = None
    run_seed: int | None = None
    """From --seed. It draws other values, and leaves the id alone."""
    final_limits: bool = False
    """Judge by all noisy runs even where fewer would decide, so that the recorded ratio is the true one."""
    stored_bytes: int = 0
    """If set, the kernel's outputs are stored, in about this much room on each rank."""

    @property
    def expanded(self) -> tuple[str, ...]:
        """The operands whose layout changes their values."""
        return tuple(sorted(name for name, layout in self.layouts.items() if layout in EXPANDED))

    @property
    def inputs_key(self) -> str:
        """Equal for the cases that have the same inputs and the same reference."""
        parts = (self.op, self.dtype, self.shapes, self.params, self.values, self.seed, self.backward)
        other_axes = [
            (name, self.layouts[name]) for name in self.expanded if self.layouts[name] != "expanded"
        ]
        return repr((*parts, self.expanded, self.run_seed, *other_axes, *["final"] * self.final_limits))

    def settings(self) -> CaseSettings:
        named = {**self.shapes, **self.params}
        return CaseSettings(named, self.dtype, self.values, self.seed, self.run_seed, self.copies)

    axes = settings
    """Its name in release 0.1."""

    def changed(self, op: Op, **changes: Any) -> Case:
        """The case with those fields changed, and with the id that follows from its fields."""
        case = dataclasses.replace(self, **changes) if changes else self
        object.__setattr__(case, "id", _case_id(op, case))
        return case

    def as_result(self) -> Result:
        """The keys of a result line that describe the case."""
        described: Result = {
            "name": self.name,
            "level": self.level,
            "shapes": dict(self.shapes),
            "params": dict(self.params),
            "values": self.values,
            "layouts": dict(self.layouts),
            "seed": self.seed,
            "tags": list(self.tags),
        }
        if self.after is not None:
            described["after"] = dict(self.after)
        if self.copies > 1:
            described["copies"] = self.copies
        if self.tolerance:
            described["tolerance"] = dataclasses.asdict(self.tolerance)
        return described

    def cost(self, footprint: int) -> int:
        """The elements that a kernel goes through, given those of one copy of the inputs."""
        return footprint * self.copies

    def to_wire(self) -> dict[str, Any]:
        wire = {name: getattr(self, name) for name in self.__dataclass_fields__}
        wire["tolerance"] = self.tolerance and dataclasses.asdict(self.tolerance)
        wire["place"] = self.place and [str(self.place.file), self.place.line]
        return wire

    @classmethod
    def from_wire(cls, wire: Mapping[str, Any]) -> Case:
        tolerance, place = wire["tolerance"], wire["place"]
        restored = {
            "tags": tuple(wire["tags"]),
            "tolerance": tolerance and Tolerance(**tolerance),
            "place": place and Place(Path(place[0]), place[1]),
        }
        return cls(**{**wire, **restored})


def _case_id(op: Op, case: Case) -> str:
    """Defaults stay out, so ids survive an op's new options. Shells and pytest's -k take every character."""
    parts = [case.op, slug(case.name), case.dtype]
    for name, size in case.shapes.items():
        default = op.shapes[name].default
        if size != (case.shapes[default] if isinstance(default, str) else default):
            parts.append(f"{name}:{size}")
    parts += [
        _setting(name, value) for name, value in case.params.items() if value != op.params[name].default
    ]
    if case.values != "normal":
        parts.append(f"values:{case.values}")
    parts += [f"{name}:{layout}" for name, layout in case.layouts.items()]
    if case.after is not None:
        parts.append("+".join(["after", *(_setting(name, value) for name, value in case.after.items())]))
    if case.copies > 1:
        parts.append(f"copies:{case.copies}")
    if case.seed:
        parts.append(f"seed:{case.seed}")
    if op.differentiable and not case.backward and case.dtype in DTYPES and op.has_backward(case.settings()):
        parts.append("forward")
    return "-".join(parts)


def _setting(name: str, value: Scalar) -> str:
    return name if value is True else f"{name}:{str(value).lower().removesuffix('.0')}"
