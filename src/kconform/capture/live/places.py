"""Where a call stands: its module's name in the model, and its line of Python.

Both are read from the stack. Hooks on the modules would change what torch.compile and fast paths do.
"""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from types import FrameType
from typing import NamedTuple

import torch
from torch.nn import Module

import kconform
from kconform.results.records import WatchedCall

_MODULE_CALL = Module._call_impl.__code__
_NOT_THE_MODELS = (
    *(os.path.dirname(each.__file__ or "") + os.sep for each in (torch, kconform)),
    threading.__file__,
    "<frozen ",
)
_MOST_FRAMES = 12
_MOST_NODES = 200_000


class ModuleName(NamedTuple):
    path: str = ""
    kind: str = ""


_OUTSIDE = ModuleName()


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


@cache
def _is_the_models(file: str) -> bool:
    return not file.startswith(_NOT_THE_MODELS)


def _lines() -> Iterator[str]:
    for frame in _frames():
        if _is_the_models((code := frame.f_code).co_filename):
            yield f"{code.co_filename}:{frame.f_lineno} in {code.co_name}"


class Places:
    def __init__(self) -> None:
        self._names: dict[int, tuple[ModuleName, object]] = {}
        self._forwards: dict[int, tuple[ModuleName, str]] = {}
        """Where each node of the autograd graph was made, by its number."""
        self._newest = threading.local()

    def note_new_node(self) -> None:
        """Autograd makes an op's node just before the op runs."""
        number = torch._C._autograd._get_sequence_nr()
        if number != getattr(self._newest, "number", 0):
            self._newest.number = number
            if len(self._forwards) > _MOST_NODES:
                self._forwards = dict(list(self._forwards.items())[_MOST_NODES // 2 :])
            self._forwards[number - 1] = self.module(), next(_lines(), "")

    def module(self) -> ModuleName:
        """In a backward, the module whose forward it belongs to."""
        node = torch._C._current_autograd_node()
        # With gradients on, a backward may be running a checkpointed forward again.
        if (node is None or torch.is_grad_enabled()) and (running := self._running()) is not None:
            return (self._names.get(id(running)) or self._name(running))[0]
        return self._forwards.get(node._sequence_nr(), (_OUTSIDE,))[0] if node else _OUTSIDE

    def describe(self, module: ModuleName) -> WatchedCall:
        stack = list(islice(_lines(), _MOST_FRAMES))
        line, direction = next(iter(stack), ""), "forward"
        node = torch._C._current_autograd_node()
        if node and not (torch.is_grad_enabled() and self._running() is not None):
            line, direction = self._forwards.get(node._sequence_nr(), (module, line))[1], "backward"
        return {
            "module": module.path,
            "module_type": module.kind,
            "line": line,
            "stack": stack,
            "direction": direction,
        }

    def _running(self) -> Module | None:
        frame: FrameType | None = sys._getframe(2)
        direct = None
        while frame:
            if (code := frame.f_code) is _MODULE_CALL:
                module: Module = frame.f_locals["self"]
                return module
            if direct is None and code.co_name == "forward":
                direct = frame
            frame = frame.f_back
        owner = direct.f_locals.get("self") if direct else None
        return owner if isinstance(owner, Module) else None

    def _name(self, module: Module) -> tuple[ModuleName, object]:
        """Names all modules of the largest model that holds this one, among those that the stack can see."""
        scopes = [scope for frame in _frames() for scope in (frame.f_locals, frame.f_globals)]
        seen = [
            each for scope in {id(each): each for each in scopes}.values() for each in list(scope.values())
        ]
        candidates = {id(each): each for each in (*seen, module) if issubclass(type(each), Module)}
        models = (list(Module.named_modules(each)) for each in candidates.values())
        members = max((each for each in models if any(part is module for _, part in each)), key=len)
        for path, each in members:
            kind = type(each).__name__
            # Another module may get its id once it is gone.
            reference = weakref.ref(each, partial(self._names.pop, id(each)))
            self._names[id(each)] = ModuleName(path or kind, kind), reference
        return self._names[id(module)]
