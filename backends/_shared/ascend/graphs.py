"""What an adapter does differently while torch_npu captures a graph."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from ..vendor_library import require


def is_capturing() -> bool:
    import torch_npu

    return hasattr(torch_npu.npu, "NPUGraph") and bool(torch_npu.npu.is_current_stream_capturing())


def require_no_capture(name: str) -> None:
    require(not is_capturing(), f"torch_npu does not support {name} in a graph")


class StagedWeight:
    """A weight that `prepare` converts, in memory that stays in place from a capture to its replays."""

    tensor: Tensor = torch.empty(0)

    def put(self, converted: Tensor) -> None:
        if all(
            getattr(converted, each) == getattr(self.tensor, each) for each in ("shape", "dtype", "device")
        ):
            self.tensor.copy_(converted)
        else:
            self.tensor = converted


class GraphTask:
    """A captured launch whose host arguments can change: `update` must precede each replay."""

    def __init__(self, launch: Callable[[], object]) -> None:
        import torch_npu

        self._npu = npu = torch_npu.npu
        self._launch = launch
        stream = npu.current_stream()
        self._updated = npu.ExternalEvent()
        self._updated.wait(stream)
        self._updated.reset(stream)
        npu.graph_task_group_begin(stream)
        launch()
        self._handle = npu.graph_task_group_end(stream)

    def update(self) -> None:
        npu, stream = self._npu, self._npu.Stream()
        with npu.stream(stream):
            npu.graph_task_update_begin(stream, self._handle)
            self._launch()
            npu.graph_task_update_end(stream)
            self._updated.record(stream)
