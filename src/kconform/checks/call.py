"""One call of a kernel, forward and backward, on operands in guarded buffers."""

from __future__ import annotations

import copy
import itertools
import signal
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import torch

from kconform.backend import Kernel, Unsupported
from kconform.checks.buffers import Buffer
from kconform.checks.far_buffer import FarBuffer
from kconform.checks.plan import CallPlan, Site
from kconform.checks.settings import settings_restored
from kconform.checks.signature import Finding, require_plain, unpacked
from kconform.contract.layouts import EXPANDED, FAR, GRADIENT, UPSTREAM, applies
from kconform.raw import same_bits
from kconform.verdict.interface import Tensors

_MESSAGE_LIMIT = 2000
# The upstream gradient of a call that is not judged.
_OTHER_UPSTREAM = 2.0**-6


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

    ahead: Callable[[Sequence[Buffer]], None] | None = None
    """If set, it runs just before the kernel, on the kernel's operands, and nothing waits for the device."""

    def __init__(
        self, kernel: Kernel, plan: CallPlan, site: Site, mode: AbstractContextManager[Any] | None = None
    ) -> None:
        """`mode` is entered around the kernel's own code."""
        self._kernel, self._plan, self._site, self._mode = kernel, plan, site, mode or nullcontext()
        self._arguments: dict[str, Any] = {}
        self._buffers: dict[str, Buffer] = {}
        self._upstream: dict[str, Buffer] = {}
        self._changed: list[Buffer] = []
        self._arrived: dict[str, list[torch.Tensor]] = {}
        self._returned: Any = None

    def load(self, arguments: Mapping[str, Any]) -> Call:
        """Use these arguments from now on, in the same memory where their sizes allow."""
        plan = self._plan
        self._arguments = {
            name: each for name, each in arguments.items() if self._kernel.takes(name, plan.opt_in)
        }
        self._buffers = {
            name: self._filled(self._buffers.get(name), name, plan.copies.repeated(name, each))
            for name, each in self._arguments.items()
            if isinstance(each, torch.Tensor)
        }
        return self

    def _filled(self, buffer: Buffer | None, name: str, values: torch.Tensor) -> Buffer:
        if buffer and buffer.fits(values):
            buffer.refill(values)
            return buffer
        layout = self._plan.layouts.get(name, "contiguous")
        if layout in EXPANDED and name in self._plan.overwrites:
            layout = "contiguous"
        if layout == FAR and applies(FAR, values.shape):
            return FarBuffer(values, self._site.device)
        return Buffer(values, layout, self._site.device)

    def forward(self) -> None:
        while self._changed:
            self._changed.pop().refill()
        self._returned, self._arrived = None, {}
        # A kernel may consume a dict of options, as with `pop`. Later calls and the reference need it whole.
        passed: dict[str, Any] = {
            name: copy.deepcopy(each) if isinstance(each, dict) else each
            for name, each in self._arguments.items()
        }
        anchor = torch.empty(0, requires_grad=True)
        for name, buffer in self._buffers.items():
            if name in self._plan.differentiable and passed[name].is_floating_point():
                self._arrived[name] = []
                passed[name] = _Source.apply(anchor, buffer, self._arrived[name])  # type: ignore[no-untyped-call]
            else:
                passed[name] = buffer.same_tensor()
        with self._kernel_runs("forward", self._buffers):
            self._returned = self._kernel.function(**passed)

    def beside(self, function: Callable[..., object]) -> None:
        """Runs other code of the kernel's on the same arguments, and keeps what the forward returned."""
        tensors = {name: buffer.same_tensor() for name, buffer in self._buffers.items()}
        with self._blamed_on_kernel("forward"), settings_restored():
            function(**self._arguments | tensors)
            self._settle("forward")

    def outputs(self) -> Tensors:
        """What the forward returned, on the host. Raises a Finding unless it is plain tensors."""
        outputs = unpacked(self._returned, self._plan.outputs, self._site.device)
        with self._blamed_on_kernel("forward"):
            return {name: self._site.device.fetch(each) for name, each in outputs.items()}

    def backward(self, upstream: Tensors | None = None) -> None:
        """Without `upstream`, on gradients that no judged call has."""
        # A call that is not judged may have other options, and so other outputs.
        returned = self._returned if isinstance(self._returned, (tuple, list)) else [self._returned]
        named = zip(self._plan.outputs, returned, strict=False)
        ends = {name: each for name, each in named if isinstance(each, torch.Tensor) and each.requires_grad}
        if upstream is None:
            seeds = {
                name: torch.full(end.shape, _OTHER_UPSTREAM, dtype=end.dtype) for name, end in ends.items()
            }
        else:
            seeds = {name: self._plan.copies.repeated(UPSTREAM, each) for name, each in upstream.items()}
        earlier = self._upstream
        self._upstream = {}
        for name, each in seeds.items():
            # There is one far allocation, so only the first output's gradient gets it.
            is_taken = self._plan.layouts.get(UPSTREAM) == FAR and bool(self._upstream)
            self._upstream[name] = self._filled(earlier.get(name), "" if is_taken else UPSTREAM, each)
        names = [name for name in self._upstream if name in ends]
        gradients = [self._upstream[name].tensor() for name in names]
        with self._kernel_runs("backward", self._upstream):
            if names:
                # Not autograd.grad, which a kernel that recomputes its forward may refuse.
                torch.autograd.backward([ends[name] for name in names], gradients)

    def gradients(self, operands: tuple[str, ...]) -> dict[str, torch.Tensor | None]:
        """What the backward gave, on the host. A gradient that never arrived is None."""
        arrived = {GRADIENT + name: self._arrived.get(name, []) for name in operands}
        for name, parts in arrived.items():
            for part in parts:
                require_plain(name, part)
        with self._blamed_on_kernel("backward"):
            return {
                name: self._site.device.fetch(sum(parts[1:], parts[0]).to_dense()) if parts else None
                for name, parts in arrived.items()
            }

    def damage(self, outputs: Mapping[str, torch.Tensor | None]) -> Iterator[Finding]:
        """Inspects every buffer. The next forward restores those that changed."""
        named = [(name, name, buffer) for name, buffer in self._buffers.items()]
        named += [
            (UPSTREAM, f"the upstream gradient of {name}", each) for name, each in self._upstream.items()
        ]
        for name, label, buffer in named:
            inside, outside = buffer.damage()
            if inside or outside:
                self._changed.append(buffer)
            if inside and name not in self._plan.overwrites:
                hint = f"if the kernel is meant to, declare overwrites=[{name!r}]"
                yield Finding("intact", f"{label} was overwritten: {inside}; {hint}")
            result = outputs.get(name) if name in self._plan.updates else None
            if inside and result is not None and not same_bits(buffer.contents(), result):
                yield Finding(
                    "intact", f"{name} is neither untouched nor equal to the returned {name}: {inside}"
                )
            if outside:
                yield Finding("bounds", f"the kernel wrote outside {label}: {outside}")

    @contextmanager
    def _kernel_runs(self, direction: str, operands: Mapping[str, Buffer]) -> Iterator[None]:
        device, copies = self._site.device, self._plan.copies
        sizes = (self._arguments[name].nbytes * copies.of(name) for name in self._buffers)
        with device.poisoning(itertools.chain(self._plan.output_bytes, sizes)):
            if self.ahead:
                self.ahead(list(operands.values()))
            with self._blamed_on_kernel(direction), settings_restored():
                try:
                    with self._mode:
                        yield
                except Unsupported:
                    self._settle(direction)
                    raise
                except Exception:
                    with suppress(RuntimeError):
                        device.check_launches()
                    raise
                self._settle(direction)

    def _settle(self, direction: str) -> None:
        """A device reports errors late. They belong to this call, not to whatever runs next."""
        try:
            self._site.device.check_launches()
            if not self.ahead:
                self._site.device.synchronize()
        except RuntimeError as error:
            if reason := self._site.too_large(error):
                raise Unsupported(reason) from error
            cause = f"a launch of the {direction} was refused or failed: after it, the device raised"
            raise Finding("raised", f"{cause} {_text(error)}") from error

    @contextmanager
    def _blamed_on_kernel(self, direction: str) -> Iterator[None]:
        try:
            with self._site.watch(direction):
                yield
        except (Unsupported, Finding):
            raise
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and _may_be_interrupted():
                raise
            if reason := self._site.too_large(error):
                raise Unsupported(reason) from error
            raise Finding("raised", f"the {direction} raised {_describe(error)}") from error


def _may_be_interrupted() -> bool:
    """A worker ignores Ctrl-C, so there a KeyboardInterrupt is the kernel's own doing."""
    return signal.getsignal(signal.SIGINT) is not signal.SIG_IGN


def _text(error: BaseException) -> str:
    return traceback.format_exception_only(error)[-1].strip()[:_MESSAGE_LIMIT]


def _describe(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{_text(error)} ({Path(frame.filename).name}:{frame.lineno})"
