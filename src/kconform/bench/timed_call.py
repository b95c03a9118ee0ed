"""One timed call: operands at a new address, a cold cache, and its results as they were when it ended."""

from __future__ import annotations

import ctypes
import gc
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import torch

from kconform.backend import Kernel, notes
from kconform.bench.clocks import Clock
from kconform.bench.machine import Machine
from kconform.checks.buffers import Buffer, bits
from kconform.checks.call import Call
from kconform.checks.copies import Copies
from kconform.checks.device import Device
from kconform.checks.plan import CallPlan, Site
from kconform.checks.settings import settings_restored
from kconform.checks.signature import Finding, require_plain, unpacked
from kconform.contract.layouts import EXPANDED, GRADIENT, geometry
from kconform.verdict.interface import Tensors

# An operand moves in steps that keep the alignment of a device's allocator.
_STEP_BYTES, _PLACES = 512, 1024
_TAIL_BYTES = 256


class _MovingBuffer(Buffer):
    """It has no copy on the host. So it is quick to fill, and cannot tell what a kernel has damaged."""

    def __init__(self, values: torch.Tensor, layout: str, device: Device, copies: int) -> None:
        self._device, self._copies, self._handed_out = device, Copies(copies, ("",)), None
        self._home = geometry(self._copies.output_shape(values.shape), layout)
        self._step, self._place = _STEP_BYTES // values.itemsize, 0
        length = self._home.length + _PLACES * self._step
        self._sent = torch.zeros(length, dtype=bits(values).dtype, device=device.name).view(values.dtype)
        self._values: torch.Tensor | None = None

    def move(self) -> None:
        """The next `refill` goes to another address."""
        self._place = (self._place + 1 + secrets.randbelow(_PLACES - 1)) % _PLACES

    def refill(self, values: torch.Tensor | None = None) -> None:
        if values is not None and values is not self._values:
            self._values, self._staged = values, self._copies.repeated("", self._device.send(bits(values)))
        self._geometry = replace(self._home, offset=self._home.offset + self._place * self._step)
        distinct = tuple(slice(None) if stride else slice(1) for stride in self._home.strides)
        self._view(bits(self._sent))[distinct] = self._staged[distinct]


class TimedCall(Call):
    moves = True
    head_start = 0.0
    """The seconds of other work that a device gets first, so that it never waits for a launch."""

    def __init__(self, kernel: Kernel, plan: CallPlan, site: Site, machine: Machine) -> None:
        # The copies are made on the device.
        launch = replace(kernel, function=kernel.launch or kernel.function)
        super().__init__(launch, replace(plan, copies=Copies()), site)
        self._prepare, self._copies, self._machine = kernel.prepare, plan.copies, machine
        self.clock = Clock(site.device)
        self.results: Tensors = {}
        """On the device: the last forward's outputs, and the gradients of its backward."""
        self.readings: dict[str, dict[str, float]] = {}
        """For each direction: the clock's reading, and on the CPU the probes' times."""

    def forward(self) -> None:
        started = self.clock.now()
        if self._prepare:
            self.beside(self._prepare)
        prepared = self.clock.now() - started if self._prepare else 0.0
        self.results, self.readings = {}, {}
        super().forward()
        self.readings["forward"]["excluded"] += prepared

    def _filled(self, buffer: Buffer | None, name: str, values: torch.Tensor) -> Buffer:
        if buffer is None:
            layout = self._plan.layouts.get(name, "contiguous")
            layout = "contiguous" if layout in EXPANDED and name in self._plan.overwrites else layout
            buffer = _MovingBuffer(values, layout, self._site.device, self._copies.of(name))
        elif self.moves and isinstance(buffer, _MovingBuffer):
            buffer.move()
        buffer.refill(values)
        return buffer

    @contextmanager
    def _kernel_runs(self, direction: str, operands: Mapping[str, Buffer]) -> Iterator[None]:
        machine, clock, is_cpu = self._machine, self.clock, self._site.device.module is None
        note_results = partial(self._note, direction)
        with self._blamed_on_kernel(direction), settings_restored(), self._undisturbed():
            if is_cpu:
                probes = {"memory": machine.memory_probe(), "compute": machine.compute_probe()}
            else:
                probes = {}
                self._deliver(operands)
            clock.start()
            yield
            clock.stop(note_results)
            if is_cpu:
                self._copy_from_host()
                probes["compute"] = (probes["compute"] + machine.compute_probe()) / 2
            self._settle(direction)
            self.readings[direction] = clock.read()._asdict() | probes

    @contextmanager
    def _undisturbed(self) -> Iterator[None]:
        notes.untimed, collects = partial(self.clock.paused, self._get_ahead), gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            notes.untimed = nullcontext
            if collects:
                gc.enable()

    def _deliver(self, operands: Mapping[str, Buffer]) -> None:
        """The operands arrive after the head start, so a launch on another stream cannot use that time."""
        if self.head_start:
            with ExitStack() as late:
                for buffer in operands.values():
                    late.enter_context(buffer.withheld())
                self._site.device.synchronize()
                self._get_ahead()
        self._machine.empty_cache()
        if not self.head_start:
            self._site.device.synchronize()

    def _get_ahead(self) -> None:
        if self.head_start:
            self._machine.empty_cache(self.head_start)

    def _note(self, direction: str) -> None:
        """On a device, the copies come next in the caller's stream, as a model's next kernel would."""
        if direction == "forward":
            self._ended = unpacked(self._returned, self._plan.outputs, self._site.device)
        else:
            self._ended = {}
            for name, parts in self._arrived.items():
                for part in parts:
                    require_plain(GRADIENT + name, part)
                    self._ended[GRADIENT + name] = part.to_dense()
        if self._site.device.module:
            self.results |= _copied(self._ended)
        else:
            self._tails = {name: _tail(each) for name, each in self._ended.items()}

    def _copy_from_host(self) -> None:
        self.results |= _copied(self._ended)
        for name, each in self._ended.items():
            if _tail(each) != self._tails[name]:
                raise Finding(
                    "values", f"{name} changed after the call had returned: a thread was still at work"
                )


def _copied(tensors: Tensors) -> Tensors:
    return {name: bits(each.detach()).clone().view(each.dtype) for name, each in tensors.items()}


def _tail(tensor: torch.Tensor) -> bytes:
    """The last bytes of a tensor on the host. Unlike torch's ops, this lets no other Python thread run."""
    steps = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    size = min(tensor.shape[-1:].numel() if tensor.is_contiguous() else 1, _TAIL_BYTES // tensor.itemsize)
    start = tensor.data_ptr() + (steps + 1 - size) * tensor.itemsize
    return ctypes.string_at(start, size * tensor.itemsize) if tensor.numel() else b""
