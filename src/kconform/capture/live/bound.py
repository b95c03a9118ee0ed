"""The calls of vendors' functions and of Triton kernels: judged where they have a binding, else listed."""

from __future__ import annotations

import functools
import runpy
from collections.abc import Callable, Sequence
from typing import Any

import torch

from kconform import bindings
from kconform.bindings import Binding
from kconform.capture.live.conversion import Conversion
from kconform.capture.live.gradients import Backward, with_slots
from kconform.capture.live.interception import is_capturing
from kconform.capture.live.patches import Patches
from kconform.capture.live.watcher import IN_GRAPH, Watcher
from kconform.capture.options import is_selected
from kconform.capture.recording import Recording, device_of
from kconform.capture.schema import Named, tensors_in
from kconform.suite.discovery import Suites, failure_in

_LAUNCHERS = ("triton.runtime.jit.JITFunction.run", "triton.runtime.interpreter.InterpretedFunction.run")
_UNBOUND_LAUNCH = "it is a Triton kernel with no binding"
_NOT_ONE_NODE = "its backward is made of several ops, so its gradients are not judged as a whole"


@functools.cache
def _read(path: str) -> None:
    """By itself, so that no adapter of its backend is imported into the model's process."""
    runpy.run_path(path)


class BoundFunctions:
    def __init__(self, watcher: Watcher, suites: Suites, patches: Patches) -> None:
        self._watcher, self._suites, self._patches = watcher, suites, patches
        self._by_target: dict[str, Binding] = {}
        self._owners: list[object] = []
        for path in (each for root in suites.roots for each in sorted(root.glob("backends/*/bindings.py"))):
            try:
                _read(str(path))
            except Exception as error:
                raise failure_in(path, error) from error
        for each in bindings.declared:
            self.add(each)
        for launcher in _LAUNCHERS:
            patches.when_defined(launcher, self._wrap_launcher)

    def add(self, binding: Binding) -> None:
        """A later binding takes the place of an earlier one."""
        if binding.target not in self._by_target and "::" not in binding.target:
            self._patches.when_defined(binding.target, functools.partial(self._wrap, binding.target))
        self._by_target[binding.target] = binding

    def has(self, op: str) -> bool:
        return op in self._by_target

    def call(self, target: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Named) -> Any:
        watcher, binding, name = self._watcher, self._by_target[target], target.removesuffix(".apply")
        is_wanted = is_selected(watcher.options.ops, name, binding.op)
        if watcher.thread.bound_depth or watcher.link.is_closed or not is_wanted:
            return function(*args, **kwargs)
        finish = None
        with watcher.sparing_the_script(name), torch._C._DisableTorchDispatch():
            finish = self._begin(binding, args, kwargs)
        watcher.thread.bound_depth += 1
        try:
            with watcher.noting_inner_calls() as inner:
                returned = function(*args, **kwargs)
        finally:
            watcher.thread.bound_depth -= 1
        if finish:
            with watcher.sparing_the_script(name), torch._C._DisableTorchDispatch():
                finish(returned, sorted(inner))
        return returned

    def _begin(
        self, binding: Binding, args: Sequence[Any], kwargs: Named
    ) -> Callable[[Any, list[str]], None] | None:
        watcher, name = self._watcher, binding.target.removesuffix(".apply")
        given = [*args, *kwargs.values()]
        device = device_of(each for _, each in tensors_in({"": given})).partition(":")[0]
        if device == "meta" or watcher.device_type not in (None, device):
            return None
        if is_capturing(device):
            watcher.refuse(name, IN_GRAPH)
            return None
        module = watcher.places.module()
        hashable = [each if isinstance(each, (torch.Tensor, int, float, str)) else None for each in given]
        budget, is_first = watcher.choose(name, hashable, module)
        if not budget:
            return None
        convert = functools.partial(Conversion, binding, self._suites)
        conversion = convert(args, kwargs)
        parts: list[tuple[Recording, list[str]]] = []
        for named in conversion.parts:
            parts.append((conversion.recording(named), conversion.differentiable(named)))
            watcher.begin(parts[-1][0], module, budget, is_first)
        if any(recording.call.refusal for recording, _ in parts):
            return None
        has_backward = torch.is_grad_enabled() and any(wanted for _, wanted in parts)
        slots = with_slots((args, kwargs)) if has_backward else None

        def finish(returned: Any, inner: list[str]) -> None:
            for (recording, _), results in zip(parts, conversion.results(returned), strict=True):
                call = recording.finish(results)
                call.inner = inner
                if origin := watcher.origin(name, results, call.values(call.tensors)):
                    call.context["nonfinite"] = origin
                watcher.link.send(call)
            if has_backward and not Backward(watcher, convert, parts).attach(slots, returned):
                watcher.refuse(name, _NOT_ONE_NODE)

        return finish

    def _wrap(self, target: str, owner: Any, name: str) -> None:
        original = getattr(owner, name)
        if hasattr(original, "run") and hasattr(original, "__getitem__"):
            self._patches.put(original, "run", self._bound_launch(target, original.run))
            return

        @functools.wraps(original, updated=())
        def watched(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling():
                return original(*args, **kwargs)
            return self.call(target, original, args, kwargs)

        # Such as the overloads of a torch op.
        vars(watched).update(getattr(original, "__dict__", {}))
        self._owners.append(owner)
        is_bound_already = isinstance(owner, type) and hasattr(original, "__self__")
        self._patches.put(owner, name, staticmethod(watched) if is_bound_already else watched)

    def _bound_launch(self, target: str, run: Callable[..., Any]) -> Callable[..., Any]:
        def launch(*args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
            ready = functools.partial(run, grid=grid, warmup=warmup)
            return ready(*args, **kwargs) if warmup else self.call(target, ready, args, kwargs)

        return launch

    def _wrap_launcher(self, owner: Any, name: str) -> None:
        original, watcher = getattr(owner, name), self._watcher

        @functools.wraps(original)
        def run(kernel: Any, *args: Any, **kwargs: Any) -> Any:
            node = torch._C._current_autograd_node()
            is_covered = (
                watcher.thread.inner is not None or getattr(node, "_forward_cls", None) in self._owners
            )
            # With no mode on the stack, it is the kernel of an op that is being watched.
            if not is_covered and torch._C._len_torch_dispatch_stack():
                watcher.refuse(f"{kernel.fn.__module__}.{kernel.fn.__name__}", _UNBOUND_LAUNCH)
            # The interpreter's own copies are not the model's.
            with torch._C._DisableTorchDispatch():
                return original(kernel, *args, **kwargs)

        self._patches.put(owner, name, run)
