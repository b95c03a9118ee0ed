"""One call of a kernel, forward and backward, on operands in guarded buffers."""

from __future__ import annotations

import signal
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from kconform.backend import Kernel, Unsupported
from kconform.checks.buffers import Buffer
from kconform.checks.device import Device
from kconform.checks.settings import settings_restored
from kconform.contract.case import Case
from kconform.contract.layouts import UPSTREAM
from kconform.contract.op import Arguments
from kconform.results.records import Check
from kconform.verdict.evaluation import GRADIENT, Tensors
from kconform.verdict.problem import Problem

Watch = Callable[[str], AbstractContextManager[object]]
"""Entered while the kernel's code runs, with "forward" or "backward"."""

_MESSAGE_LIMIT = 2000


@dataclass(eq=False)
class Finding(Exception):
    check: Check
    message: str


@dataclass(frozen=True)
class Setup:
    """What is tested, on what, and where."""

    kernel: Kernel
    problem: Problem
    case: Case
    device: Device
    watch: Watch

    @property
    def backward(self) -> bool:
        return self.kernel.backward and bool(self.problem.differentiated)

    def may_overwrite(self, name: str) -> bool:
        return name in self.kernel.overwrites or name in self.problem.op.overwrites


class _Source(torch.autograd.Function):
    """Makes an operand require grad without being a leaf, which autograd would not let a kernel overwrite."""

    @staticmethod
    def forward(ctx: Any, anchor: torch.Tensor, buffer: Buffer, arrived: list[torch.Tensor]) -> torch.Tensor:
        ctx.arrived = arrived
        ctx.set_materialize_grads(False)
        return buffer.tensor()

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[None, None, None]:
        ctx.arrived.extend(gradient for gradient in gradients if gradient is not None)
        return None, None, None


class Call:
    """Holds the operands' buffers, so that it can be made again at the same addresses."""

    def __init__(self, setup: Setup, arguments: Arguments, dense: bool = False) -> None:
        self._setup = setup
        self._layouts = {} if dense else setup.case.layouts
        self._buffers: dict[str, Buffer] = {}
        self._upstream: dict[str, Buffer] = {}
        self._changed: list[Buffer] = []
        self._arrived: dict[str, list[torch.Tensor]] = {}
        self._returned: Any = None
        self._outputs: Tensors = {}
        self._arguments: Arguments = {}
        self.load(arguments)

    def load(self, arguments: Arguments) -> None:
        """Use these arguments from now on, in the same memory where their sizes allow."""
        for name, value in arguments.items():
            if not isinstance(value, torch.Tensor) or not self._setup.kernel.takes(name):
                self._buffers.pop(name, None)
            elif name in self._buffers and _alike(value, self._arguments[name]):
                self._buffers[name].refill(self._copied(name, value))
            else:
                self._buffers[name] = self._buffer(name, value)
        self._arguments = arguments

    def _copied(self, name: str, values: torch.Tensor) -> torch.Tensor:
        copies = self._setup.case.copies
        if copies == 1 or name not in (UPSTREAM, *self._setup.problem.op.rowwise):
            return values
        return values.expand(copies, *values.shape).flatten(0, 1)

    def _buffer(self, name: str, values: torch.Tensor) -> Buffer:
        layout = self._layouts.get(name, "contiguous")
        if layout == "expanded" and self._setup.may_overwrite(name):
            layout = "contiguous"
        return Buffer(self._copied(name, values), layout, self._setup.device)

    def forward(self) -> None:
        setup = self._setup
        while self._changed:
            self._changed.pop().refill()
        self._returned, self._outputs = None, {}
        self._arrived = {name: [] for name in setup.problem.op.differentiable if setup.backward}
        passed = {name: value for name, value in self._arguments.items() if setup.kernel.takes(name)}
        anchor = torch.empty(0, requires_grad=True)
        for name in passed.keys() & self._buffers.keys():
            buffer = self._buffers[name]
            passed[name] = (
                _Source.apply(anchor, buffer, self._arrived[name])  # type: ignore[no-untyped-call]
                if name in self._arrived
                else buffer.same_tensor()
            )
        with self._kernel_runs("forward"):
            self._returned = setup.kernel.function(**passed)

    def outputs(self) -> Tensors:
        """What the forward returned, on the host. Raises a Finding unless its signature is right."""
        self._outputs = _checked_outputs(self._setup, self._returned)
        with self._blamed_on_kernel("forward"):
            return {name: self._setup.device.fetch(output) for name, output in self._outputs.items()}

    def gradients(self) -> Mapping[str, torch.Tensor | None]:
        """Runs the backward. A gradient that never arrived is None."""
        setup = self._setup
        if not self._upstream:
            self._upstream = {
                name: self._buffer(UPSTREAM, each) for name, each in setup.problem.upstream.items()
            }
        ends = [name for name in self._upstream if self._outputs[name].requires_grad]
        with self._kernel_runs("backward"):
            if ends:
                # Not autograd.grad, which a kernel that recomputes its forward may refuse.
                seeds = [self._upstream[name].tensor() for name in ends]
                torch.autograd.backward([self._outputs[name] for name in ends], seeds)
            arrived = {name: self._arrived[name] for name in setup.problem.differentiated}
            return {
                GRADIENT + name: setup.device.fetch(sum(parts[1:], parts[0]).to_dense()) if parts else None
                for name, parts in arrived.items()
            }

    def damage(self) -> Finding | None:
        """Inspects every buffer. The next forward restores those that changed."""
        named = [(name, name, buffer) for name, buffer in self._buffers.items()]
        named += [
            (UPSTREAM, f"the upstream gradient of {name}", each) for name, each in self._upstream.items()
        ]
        changed, overrun = [], []
        for name, label, buffer in named:
            inside, outside = buffer.damage()
            if inside or outside:
                self._changed.append(buffer)
            if inside and not self._setup.may_overwrite(name):
                hint = f"if the kernel is meant to, declare overwrites=[{name!r}]"
                changed.append(Finding("intact", f"{label} was overwritten: {inside}; {hint}"))
            if outside:
                overrun.append(Finding("bounds", f"the kernel wrote outside {label}: {outside}"))
        return next(iter(changed + overrun), None)

    @contextmanager
    def _kernel_runs(self, direction: str) -> Iterator[None]:
        setup = self._setup
        sizes = (each.nbytes for each in self._arguments.values() if isinstance(each, torch.Tensor))
        with self._blamed_on_kernel(direction), settings_restored(), setup.device.poisoning(sizes):
            yield
            # A case with other calls in it leaves the ordering to the stream, as a model would.
            if setup.case.after is None:
                setup.device.synchronize()

    @contextmanager
    def _blamed_on_kernel(self, direction: str) -> Iterator[None]:
        try:
            with self._setup.watch(direction):
                yield
        except (Unsupported, Finding):
            raise
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and _may_be_interrupted():
                raise
            raise Finding("raised", f"the {direction} raised {_describe(error)}") from error


def _may_be_interrupted() -> bool:
    """A worker ignores Ctrl-C, so there a KeyboardInterrupt is the kernel's own doing."""
    return signal.getsignal(signal.SIGINT) is not signal.SIG_IGN


def _alike(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.shape == second.shape and first.dtype == second.dtype


def _describe(error: BaseException) -> str:
    text = traceback.format_exception_only(error)[-1].strip()[:_MESSAGE_LIMIT]
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{text} ({Path(frame.filename).name}:{frame.lineno})"


def _checked_outputs(setup: Setup, returned: Any) -> Tensors:
    signatures = setup.problem.truth.signatures
    several = isinstance(returned, (tuple, list))
    results = list(returned) if several else [returned]
    if len(results) != len(signatures) or (several and len(signatures) == 1):
        wanted = (
            "one tensor" if len(signatures) == 1 else f"{len(signatures)} tensors ({', '.join(signatures)})"
        )
        got = f"a {type(returned).__name__} of {len(results)}" if several else type(returned).__name__
        raise Finding("signature", f"expected {wanted}, got {got}")
    for (name, signature), result in zip(signatures.items(), results, strict=True):
        if not isinstance(result, torch.Tensor):
            raise Finding("signature", f"{name}: expected a tensor, got {type(result).__name__}")
        if result.layout != torch.strided or result.is_nested:
            raise Finding("signature", f"{name}: expected a dense tensor")
        shape = [size * (1 if axis else setup.case.copies) for axis, size in enumerate(signature.shape)]
        if list(result.shape) != shape:
            raise Finding("signature", f"{name}: expected shape {shape}, got {list(result.shape)}")
        is_id = signature.dtype == torch.int64 and "int" in str(result.dtype)
        if result.dtype != signature.dtype and not is_id:
            raise Finding("signature", f"{name}: expected dtype {signature.dtype}, got {result.dtype}")
        if not setup.device.holds(result):
            raise Finding("signature", f"{name}: expected on {setup.device.name}, got on {result.device}")
    return dict(zip(signatures, results, strict=True))
