"""Running a binding: from a vendor's arguments and results to those of an op."""

from __future__ import annotations

import inspect
from collections.abc import Generator, Sequence
from functools import cached_property
from typing import Any

from torch import Tensor

from kconform.backend import Unsupported
from kconform.bindings import Binding
from kconform.capture.axes import aligned_left
from kconform.capture.recording import Recording, aten_recording
from kconform.capture.schema import ATEN, Named, schema_named
from kconform.contract.layouts import GRADIENT
from kconform.contract.op import Op
from kconform.errors import unknown
from kconform.suite.discovery import Suites


class Conversion:
    """One call of the target. It may stand for several of the op, as when queries and keys turn together."""

    def __init__(self, binding: Binding, suites: Suites, args: Sequence[Any], kwargs: Named) -> None:
        self._binding, self._suites = binding, suites
        made = binding.convert(*args, **kwargs)
        self._rest: Generator[Any, Any, Any] | None = made if inspect.isgenerator(made) else None
        given = next(made) if self._rest else made
        self._is_several = isinstance(given, list)
        self.parts = [self._completed(each) for each in (given if self._is_several else [given])]
        """The op's arguments, for each call of it."""

    def results(self, returned: Any) -> list[dict[str, Tensor]]:
        """For each part. Results beyond the op's are left out."""
        if self._rest:
            try:
                self._rest.send(returned)
            except StopIteration as stop:
                returned = stop.value
            else:
                raise Unsupported("its binding yields more than once")
        found = []
        for named, each in zip(self.parts, returned if self._is_several else [returned], strict=True):
            values = each if isinstance(each, (tuple, list)) else [each]
            names = self._op.outputs_for(named) if self._op else schema_named(self._binding.op).returns
            results = {name: value for name, value in zip(names, values, strict=False) if name}
            if len(results) < len(names) or not all(isinstance(each, Tensor) for each in results.values()):
                raise Unsupported(f"its binding must give a tensor for each of: {', '.join(map(str, names))}")
            found.append(results)
        return found

    def recording(self, named: Named) -> Recording:
        function, op = self._binding.target.removesuffix(".apply"), self._op
        if op is None:
            return aten_recording(schema_named(self._binding.op), named, function)
        rows = [name for name in op.rowwise if isinstance(named.get(name), Tensor)]
        others = (each for name, each in named.items() if isinstance(each, Tensor) and name not in rows)
        # A table with an entry for each row would have to be sampled too.
        if rows and any(each.dim() > 1 and len(each) == len(named[rows[0]]) for each in others):
            rows = []
        sampled = (*rows, *(GRADIENT + name for name in rows), *op.outputs) if rows else ()
        return Recording(function, op.name, named, aligned_left(dict.fromkeys(sampled, "r")))

    def differentiable(self, named: Named) -> list[str]:
        names = self._op.differentiable if self._op else named
        return [name for name in names if getattr(named.get(name), "requires_grad", False)]

    @cached_property
    def _op(self) -> Op | None:
        return None if self._binding.op.startswith(ATEN) else self._suites.op(self._binding.op)

    def _completed(self, named: Named) -> dict[str, Any]:
        known = self._op.arguments if self._op else schema_named(self._binding.op).names
        if strangers := [name for name in named if name not in known]:
            raise Unsupported(f"its binding gives an {unknown('argument', strangers[0], known)}")
        defaults = self._op.optional if self._op else {}
        return {**named, **{name: each for name, each in defaults.items() if name not in named}}
