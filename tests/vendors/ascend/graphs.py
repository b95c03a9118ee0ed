"""A stand-in for torch_npu's graphs: launches are recorded with their host arguments, and replayed."""

from contextlib import nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from kconform.checks.device import Device

from ..device import tensors_in
from .cann import check

state = SimpleNamespace(capturing=None, updating=None)


class NPUGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.launches, self.events = [], []

    def __enter__(self):
        state.capturing = self
        return super().__enter__()

    def __exit__(self, *error):
        state.capturing = None
        return super().__exit__(*error)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        check(
            op is not torch.ops.aten._local_scalar_dense.default, "a captured stream cannot be synchronised"
        )
        if op.is_view or "empty" in op.name():
            return op(*args, **kwargs or {})
        return launch(lambda: op(*args, **kwargs or {}))

    def replay(self):
        for event in self.events:
            check(event.recorded, "the graph waits for an event that nobody has recorded")
            event.recorded = False
        for run, results in self.launches:
            for old, new in zip(tensors_in(results), tensors_in(run()), strict=True):
                if old is not new:
                    old.copy_(new)


def launch(run):
    if state.updating:
        graph, place = state.updating
        graph.launches[place] = run, None
        return None
    graph, state.capturing = state.capturing, None  # what runs inside belongs to this launch
    try:
        results = run()
    finally:
        state.capturing = graph
    if graph:
        graph.launches.append((run, results))
    return results


class ExternalEvent:
    recorded = False

    def wait(self, stream):
        state.capturing.events.append(self)

    def reset(self, stream):
        self.recorded = False

    def record(self, stream):
        self.recorded = True


def _begin_update(stream, handle):
    check(not state.capturing, "a task is updated outside the capture")
    state.updating = handle


API = {
    "NPUGraph": NPUGraph,
    "ExternalEvent": ExternalEvent,
    "Stream": object,
    "stream": nullcontext,
    "current_stream": object,
    "is_current_stream_capturing": lambda: state.capturing is not None,
    "graph_task_group_begin": lambda stream: check(state.capturing, "no capture is under way"),
    "graph_task_group_end": lambda stream: (state.capturing, len(state.capturing.launches) - 1),
    "graph_task_update_begin": _begin_update,
    "graph_task_update_end": lambda stream: setattr(state, "updating", None),
}


class WithGraphs(Device):
    has_graphs = True

    def new_graph(self):
        return (graph := NPUGraph()), graph
