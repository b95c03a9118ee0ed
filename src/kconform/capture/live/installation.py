"""Starting to watch this process, with the threads that it goes on to start, and stopping again."""

from __future__ import annotations

import atexit
import os
import platform
import sys
import threading
from types import CodeType
from typing import Any

import torch

from kconform import bindings
from kconform.backend import Session
from kconform.capture.live import overrides
from kconform.capture.live.bound import BoundFunctions
from kconform.capture.live.imports import when_imported
from kconform.capture.live.interception import Interceptor
from kconform.capture.live.patches import Patches
from kconform.capture.live.watcher import Watcher
from kconform.capture.options import Options
from kconform.suite.discovery import Suites

_COMPILED = "it was compiled by torch.compile, whose kernels cannot be seen"
_ABOVE_WATCH = "a kernel is registered for it above autograd, where only the ops that it calls can be seen"


class Installation:
    def __init__(self, options: Options) -> None:
        """Raises InputError or Unavailable if the backend's set-up fails."""
        suites, self._patches = Suites(options.suites), Patches()
        session = Session(options.device or "cpu")
        session.versions = {"python": platform.python_version(), "torch": str(torch.__version__)}
        overrides.forget()
        self._watcher = watcher = Watcher(options, session)
        self._bound = BoundFunctions(watcher, suites, self._patches)
        self._mode = Interceptor(watcher, self._bound)
        self._compile_hook: Any = None
        bindings.listeners.append(self._bound.add)
        try:
            if options.backend:
                _set_up(suites, options, session)
        except BaseException:
            self.stop()
            raise
        self._watch_new_threads()
        when_imported("torch._dynamo", self._watch_compilation)
        os.register_at_fork(after_in_child=watcher.restart)
        atexit.register(self.stop)
        torch._C._push_on_torch_dispatch_stack(self._mode)

    def stop(self) -> None:
        if self._bound.add not in bindings.listeners:
            return
        bindings.listeners.remove(self._bound.add)
        depth = torch._C._len_torch_dispatch_stack()
        if depth and torch._C._get_dispatch_stack_at(depth - 1) is self._mode:
            torch._C._pop_torch_dispatch_stack(None)
        self._patches.undo()
        if self._compile_hook:
            self._compile_hook.remove()
        for name in overrides.above_autograd():
            self._watcher.refuse(name, _ABOVE_WATCH)
        self._watcher.link.close()

    def _watch_new_threads(self) -> None:
        """A mode holds for one thread."""
        original, mode = threading.Thread._bootstrap_inner, self._mode  # type: ignore[attr-defined]

        def bootstrap(thread: threading.Thread) -> None:
            with mode.pushed():
                original(thread)

        self._patches.put(threading.Thread, "_bootstrap_inner", bootstrap)

    def _watch_compilation(self) -> None:
        if self._watcher.link.is_closed:
            return
        dynamo = sys.modules["torch._dynamo"]
        dynamo.eval_frame.skip_code(Interceptor.__torch_dispatch__.__code__)

        def note(code: CodeType, compiled: CodeType) -> None:
            place = f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"
            self._watcher.refuse(f"{code.co_name} ({place})", _COMPILED)

        self._compile_hook = dynamo.convert_frame.register_bytecode_hook(note)


def _set_up(suites: Suites, options: Options, session: Session) -> None:
    """Only the backend's own set-up. The device's would pin precision switches, and so change the model."""
    from kconform.worker.loading import load_backend, run_setups

    assert options.backend
    backend = load_backend(suites, options.backend)
    session.device = options.device or backend.device
    os.environ.update(backend.env)
    run_setups(backend, session)
