"""The dispatch mode through which every op of a watched thread goes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from kconform.capture import kinds
from kconform.capture.live import overrides
from kconform.capture.live.watcher import IN_GRAPH, Watcher
from kconform.capture.memory import is_plain, may_hold_nonfinite
from kconform.capture.options import is_selected
from kconform.capture.recording import NOT_DENSE
from kconform.capture.schema import ATEN, Named, Schema

if TYPE_CHECKING:
    from kconform.capture.live.bound import BoundFunctions

Key = torch.DispatchKey
NO_BINDING = "it is not an ATen op, and has no binding"
_IN_FLIGHT = "it is a copy to the host that may still be under way"
_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
# torch turns these off inside a mode. Without them, a composite op would take other paths, and lose signs.
_STILL_NEEDED = (Key.ADInplaceOrView, Key.Conjugate, Key.Negative, Key.ZeroTensor)
# The calls of replaced kernels that are judged inside one call of another op.
_MOST_INNER_CALLS = 64


class _Op(Schema):
    def __init__(self, op: Any, selected: Sequence[str]) -> None:
        super().__init__(op)
        self.is_aten = self.name.startswith(ATEN)
        is_bookkeeping = op.namespace in ("prim", "profiler") or not torch._C._dispatch_has_kernel(self.name)
        self.is_composite = not is_bookkeeping and _has_kernel(self.name, Key.CompositeImplicitAutograd)
        if self.is_composite and op.is_view and _has_kernel(self.name, Key.ADInplaceOrView):
            self.is_composite = False
        self.is_ignored = is_bookkeeping or (self.is_aten and kinds.computes_nothing(self))
        self.is_view = self.is_aten and op.is_view
        self.is_selected = is_selected(selected, self.name)
        takes_numbers = torch._C._should_allow_numbers_as_tensors(op.overloadpacket.__name__)
        self.tensor_places = (
            () if takes_numbers else [at for at, name in enumerate(self.names) if name in self.takes_tensor]
        )
        self.may_be_refused = kinds.is_random(self) or bool(kinds.refusal(self, {}))
        self.is_simple = (
            self.is_aten and self.is_functional and not (self.is_composite or self.may_be_refused)
        )
        """Most calls are of such ops, and take a short cut when they are not judged."""
        self.is_screened = kinds.may_overflow(self)
        self.kernel = op._op


class Interceptor(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, watcher: Watcher, bound: BoundFunctions) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._watcher, self._bound = watcher, bound
        self._ops: dict[int, _Op] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # That would import torch._dynamo, which takes seconds.
        return False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        # Otherwise torch.compile would run the model uncompiled, with other bits.
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Between two of its graphs, torch.compile would otherwise compile the watch itself.
        compiler = torch._C._dynamo.eval_frame.set_eval_frame(None)
        try:
            return self._dispatch(func, types, args, kwargs or {})
        finally:
            torch._C._dynamo.eval_frame.set_eval_frame(compiler)

    def _dispatch(self, func: Any, types: Any, args: Any, kwargs: Named) -> Any:
        watcher = self._watcher
        if watcher.link.is_closed:
            return func(*args, **kwargs)
        if (op := self._ops.get(id(func))) is None:
            if not isinstance(func, torch._ops.OpOverload):
                watcher.refuse(f"higher_order::{func.name()}", "what runs inside it cannot be seen")
                return func(*args, **kwargs)
            op = self._ops[id(func)] = _Op(func, watcher.options.ops)
        if types and (subclasses := [each for each in types if each is not Tensor]):
            return self._on_subclasses(op, subclasses, args, kwargs)
        watcher.places.note_new_node()
        is_idle = op.is_ignored or (op.is_view and op.name not in overrides.on(None))
        if is_idle and not op.is_composite:
            return op.kernel(*args, **kwargs)
        if op.is_simple and watcher.passes_over(op.name, (*args, *kwargs.values())):
            result = op.kernel(*args, **kwargs)
            if op.is_screened and may_hold_nonfinite(result):
                watcher.screen(op, op.named(args, kwargs), result)
            return result
        return self._closely(op, is_idle, args, kwargs)

    def _closely(self, op: _Op, is_idle: bool, args: Any, kwargs: Named) -> Any:
        watcher, func = self._watcher, op.op
        tensors = list(_tensors((*args, *kwargs.values())))
        device = _device(tensors, kwargs)
        for at in op.tensor_places:
            if tensors and at < len(args) and isinstance(args[at], (int, float, complex)):
                # torch hands a mode a number where a kernel made a tensor of one, and will not take it back.
                dtype = torch.result_type(tensors[0], args[at])
                args = (*args[:at], torch.scalar_tensor(args[at], dtype=dtype), *args[at + 1 :])
        if device == "meta" or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE):
            return func(*args, **kwargs)
        if not all(map(is_plain, tensors)):
            return self._unjudged(op, "" if is_idle else NOT_DENSE, args, kwargs)
        if not op.is_aten and self._bound.has(op.name):
            return self._bound.call(op.name, func, args, kwargs)
        if op.is_composite and not _has_own_kernel(op.name, device):
            # In inference mode, autograd has not taken it apart.
            with _keys_restored(_STILL_NEEDED), self.pushed():
                return func._op_dk(Key.CompositeImplicitAutograd, *args, **kwargs)
        if not op.is_aten:
            return self._custom_op(op, device, args, kwargs)
        if is_idle or not op.is_selected or watcher.device_type not in (None, device):
            return func(*args, **kwargs)
        if any(each.is_complex() for each in tensors):
            with _keys_restored(_STILL_NEEDED[1:]):
                return self._aten_op(op, device, args, kwargs)
        return self._aten_op(op, device, args, kwargs)

    @contextmanager
    def pushed(self) -> Iterator[None]:
        """Unlike `with self`, this leaves torch's global flags alone, which threads would mix up."""
        torch._C._push_on_torch_dispatch_stack(self)
        try:
            yield
        finally:
            torch._C._pop_torch_dispatch_stack(None)

    def _aten_op(self, op: _Op, device: str, args: Any, kwargs: Named, is_forced: bool = False) -> Any:
        named = op.named(args, kwargs)
        if op.may_be_refused and (reason := kinds.refusal(op, named)):
            return self._unjudged(op, reason, args, kwargs)
        if device != "cpu" and (reason := _unreadable(device, named)):
            return self._unjudged(op, reason, args, kwargs)

        def run(is_recorded: bool) -> Any:
            # Its kernel may call a replaced one, which is then the one to blame.
            if is_recorded and overrides.has_other_aten(device, op.name):
                return self._looking_inside(_Inside(self), op, device, args, kwargs)
            return op.op(*args, **kwargs)

        return self._watcher.aten_call(op, named, run, is_forced)

    def _custom_op(self, op: _Op, device: str, args: Any, kwargs: Named) -> Any:
        if op.is_selected and not self._watcher.thread.bound_depth:
            self._watcher.refuse(op.name, NO_BINDING)
        # One that is written in Python may be a whole layer.
        if op.name in overrides.on(device):
            return self._looking_inside(self, op, device, args, kwargs)
        return op.op(*args, **kwargs)

    def _looking_inside(self, mode: Interceptor, op: _Op, device: str, args: Any, kwargs: Named) -> Any:
        named = op.named(args, kwargs)
        takes_number = not all(isinstance(named.get(name), Tensor) for name in op.takes_tensor)
        # Going straight to the device's kernel would pass over other modes, and cannot wrap a number.
        if takes_number or torch._C._len_torch_dispatch_stack() or any(map(_is_lazy, _tensors(args))):
            return op.op(*args, **kwargs)
        with mode.pushed():
            return op.op.redispatch(torch._C.DispatchKeySet(overrides.key_of(device)), *args, **kwargs)

    def _on_subclasses(self, op: _Op, subclasses: list[type], args: Any, kwargs: Named) -> Any:
        if torch._C._len_torch_dispatch_stack():
            # torch is tracing, or another mode is at work.
            return op.op(*args, **kwargs)
        if all(hasattr(each, "__tensor_flatten__") for each in subclasses):
            # Such as DTensor. It calls ops on the tensors that it wraps, and those come back here.
            return NotImplemented
        return self._unjudged(op, "" if op.is_ignored or op.is_view else NOT_DENSE, args, kwargs)

    def _unjudged(self, op: _Op, reason: str, args: Any, kwargs: Named) -> Any:
        if reason and op.is_selected:
            self._watcher.refuse(op.name, reason)
        return op.op(*args, **kwargs)


class _Inside(Interceptor):
    """Inside another op's kernel, where only the replaced kernels are judged."""

    def __init__(self, outer: Interceptor) -> None:
        super().__init__(outer._watcher, outer._bound)
        self._ops, self._left = outer._ops, _MOST_INNER_CALLS

    def _aten_op(self, op: _Op, device: str, args: Any, kwargs: Named, is_forced: bool = False) -> Any:
        if op.name not in overrides.on(device):
            return self._looking_inside(self, op, device, args, kwargs)
        self._left -= 1
        return super()._aten_op(op, device, args, kwargs, self._left >= 0)

    def _unjudged(self, op: _Op, reason: str, args: Any, kwargs: Named) -> Any:
        return op.op(*args, **kwargs)


def _tensors(values: Iterable[Any]) -> Iterator[Tensor]:
    for each in values:
        if isinstance(each, Tensor):
            yield each
        elif type(each) is list and each and not isinstance(each[0], int):
            yield from _tensors(each)


def _is_lazy(tensor: Tensor) -> bool:
    return tensor.is_conj() or tensor.is_neg()


def _device(tensors: Iterable[Tensor], kwargs: Named) -> str:
    for each in tensors:
        if not each.is_cpu:
            return each.device.type
    return str(getattr(kwargs.get("device"), "type", "cpu"))


def _has_own_kernel(name: str, device: str) -> bool:
    return _has_kernel(name, overrides.key_of(device)) or _has_kernel(name, Key.CompositeExplicitAutograd)


def is_capturing(device: str) -> bool:
    asked: Callable[[], bool] = getattr(getattr(torch, device, None), "is_current_stream_capturing", bool)
    return asked()


def _unreadable(device: str, named: Named) -> str:
    if is_capturing(device):
        return IN_GRAPH
    target = named["self"].device if "src" in named else named.get("device")
    return _IN_FLIGHT if named.get("non_blocking") and getattr(target, "type", "") == "cpu" else ""


def _keys_restored(keys: Iterable[Any]) -> Any:
    excluded = torch._C._dispatch_tls_local_exclude_set()
    for key in keys:
        excluded = excluded.remove(key)
    return torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), excluded)
