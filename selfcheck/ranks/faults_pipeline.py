"""Planted faults in the pipeline exchange."""

from typing import Any

import torch.distributed as dist
from torch import Tensor

from kconform.contract import CaseSettings
from kconform.selfcheck import Catalogue

from .._shared.memory import as_if_dense
from .._shared.planting import GITHUB
from .._shared.types import Change
from .transport import exchange, told_shapes

catalogue = Catalogue()
_OP = "pipeline_exchange"
_CROSSWISE = GITHUB + "NVIDIA/Megatron-LM/pull/5271"
_FREED_EARLY = GITHUB + "NVIDIA/Megatron-LM/pull/4047"
_kept: dict[object, Tensor] = {}

Arrivals = tuple[Tensor | None, Tensor | None]


def _unchanged(tensor: Tensor) -> Tensor:
    return tensor


def _plant(name: str, sent: Change = _unchanged, received: Change = _unchanged, **declared: Any) -> None:
    """An exchange that does something to each tensor on its way out, or on its way in."""

    @catalogue.fault(_OP, name, **declared)
    def kernel(to_next: Tensor | None, to_prev: Tensor | None, **call: Any) -> Arrivals:
        first, second = (None if each is None else sent(each) for each in (to_next, to_prev))
        arrived = exchange(first, second, call["recv_prev"], call["recv_next"], call["dtype"])
        first, second = (None if each is None else received(each) for each in arrived)
        return first, second


def _zero_from(tensor: Tensor, start: int) -> Tensor:
    flat = tensor.flatten().clone()
    flat[start:] = 0
    return flat.view(tensor.shape)


def _in_first_buffer(tensor: Tensor) -> Tensor:
    return _zero_from(tensor, _kept.setdefault("first", tensor).numel())


def _released(tensor: Tensor) -> Tensor:
    copy = tensor.clone()
    if tensor.is_contiguous():
        tensor.zero_()
    return copy


_plant("strides are ignored", sent=as_if_dense)
_plant("the payload travels as float16", lambda x: x.half().to(x.dtype), dtypes=["float32", "bfloat16"])
_plant("the payload is sent batch first", lambda x: x.transpose(0, 1).reshape(x.shape))
_plant("the last part of a vector is not sent", lambda x: _zero_from(x, x.numel() // 8 * 8))
_plant("the sender's tensor is released", _released)
_plant(
    "the count of elements has 16 bits",
    lambda x: _zero_from(x, x.numel() % (1 << 16)),
    when=lambda case: case.seq * case.batch * case.hidden > 1 << 15,
)
_plant(
    "the send buffer is reused before the transfer ends",
    lambda x: _kept.setdefault(x.shape, x.clone()).copy_(x),
    reset=_kept.clear,
    report=_FREED_EARLY,
)
_plant("the receive buffer never grows", received=_in_first_buffer, reset=_kept.clear)
_plant(
    "arrivals of one shape share a buffer",
    received=lambda x: _kept.setdefault(x.shape, x).copy_(x),
    reset=_kept.clear,
)


def _ring_of_two(case: CaseSettings) -> bool:
    return bool(case.ranks == 2 and case.ring and case.direction == "both")


def _arguments(call: dict[str, Any]) -> tuple[Any, Any, bool, bool]:
    return call["to_next"], call["to_prev"], call["recv_prev"], call["recv_next"]


@catalogue.fault(
    _OP,
    "two ranks pair their payloads crosswise",
    when=lambda case: _ring_of_two(case) and case.lengths == "fixed",
    report=_CROSSWISE,
)
def crosswise_payloads(**call: Any) -> Arrivals:
    return exchange(*_arguments(call), call["dtype"], crosswise=True)


@catalogue.fault(_OP, "two ranks pair their shapes crosswise", when=_ring_of_two, report=_CROSSWISE)
def crosswise_shapes(**call: Any) -> Arrivals:
    return exchange(*_arguments(call), call["dtype"], told_shapes(*_arguments(call), crosswise=True))


@catalogue.fault(
    _OP, "a stage in the middle returns its arrivals swapped", when=lambda case: case.lengths == "fixed"
)
def swapped(**call: Any) -> Arrivals:
    first, second = exchange(*_arguments(call), call["dtype"])
    return (first, second) if first is None or second is None else (second, first)


@catalogue.fault(_OP, "the link that closes the ring carries nothing", when=lambda case: case.ring)
def unclosed(**call: Any) -> Arrivals:
    from_prev, from_next = exchange(*_arguments(call), call["dtype"])
    return from_prev if dist.get_rank() or from_prev is None else from_prev * 0, from_next


@catalogue.fault(_OP, "every rank sends before it receives", dtypes=["float32"], when=lambda case: case.ring)
def blocking(**call: Any) -> Arrivals:
    to_next, to_prev, recv_prev, recv_next = _arguments(call)
    exchange(to_next, None, False, False, call["dtype"])
    from_prev, _ = exchange(None, None, recv_prev, False, call["dtype"])
    return from_prev, exchange(None, to_prev, False, recv_next, call["dtype"])[1]
