"""Planted faults in the collectives."""

import time
from collections.abc import Callable
from itertools import accumulate

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from kconform.selfcheck import Catalogue

from .._shared.memory import as_if_dense
from .._shared.planting import GITHUB
from .transport import combined, gathered, scattered, traded

catalogue = Catalogue()
_kept: dict[object, Tensor] = {}
_kept_counts: dict[object, list[int]] = {}
_results: dict[int, list[Tensor]] = {}
_reductions: dict[object, str] = {}
_OVERLAPPING_CALLS = GITHUB + "vllm-project/vllm/pull/25892"

Collect = Callable[[Tensor], list[Tensor]]


def _plant_reductions(op: str, collect: Collect) -> None:
    @catalogue.fault(op, "the average always halves", when=lambda case: case.reduce == "avg")
    def halves(x: Tensor, reduce: str) -> Tensor:
        return combined(collect(x), "sum") / 2

    @catalogue.fault(op, "the average is a running mean of two", when=lambda case: case.reduce == "avg")
    def running_mean(x: Tensor, reduce: str) -> Tensor:
        result, *rest = collect(x)
        for part in rest:
            result = combined([result, part], reduce)
        return result

    @catalogue.fault(op, "the maximum starts at zero", when=lambda case: case.reduce == "max")
    def from_zero(x: Tensor, reduce: str) -> Tensor:
        return combined(collect(x), reduce).clamp_min(0)

    @catalogue.fault(op, "ranks past a power of two are left out", when=lambda case: case.ranks == 3)
    def power_of_two(x: Tensor, reduce: str) -> Tensor:
        return combined(collect(x)[:2], reduce)

    @catalogue.fault(op, "the remainder of an even split is not reduced")
    def remainder(x: Tensor, reduce: str, group: ProcessGroup) -> Tensor:
        parts = collect(x)
        result = combined(parts, reduce).flatten()
        done = len(result) - len(result) % (8 * group.size())
        return torch.cat([result[:done], parts[group.rank()].flatten()[done:]]).view(parts[0].shape)

    @catalogue.fault(op, "the path for long messages only sums", when=lambda case: case.rows > 1000)
    def long_path(x: Tensor, reduce: str) -> Tensor:
        return combined(collect(x), "sum" if x.numel() > 1 << 14 and reduce == "max" else reduce)

    @catalogue.fault(
        op,
        "after 3 calls at one address, the last result is replayed",
        when=lambda case: case.after is not None,
        reset=_results.clear,
    )
    def replaying(x: Tensor, reduce: str) -> Tensor:
        calls = _results.setdefault(x.data_ptr(), [])
        calls.append(combined(collect(x), reduce))
        return calls[:3][-1]

    @catalogue.fault(op, "a sum is rounded toward zero", dtypes=["bfloat16"])
    def truncated(x: Tensor, reduce: str) -> Tensor:
        wide = combined([part.float() for part in collect(x)], reduce)
        return (wide.view(torch.int32) & -0x10000).view(torch.float32).to(x.dtype)

    @catalogue.fault(
        op, "the last call's tail is still in the workspace", reset=_kept.clear, report=_OVERLAPPING_CALLS
    )
    def stale_tail(x: Tensor, reduce: str) -> Tensor:
        result = combined(collect(x), reduce).contiguous()
        earlier = _kept.get("workspace", result.flatten())
        _kept["workspace"] = result.flatten().clone()
        if len(earlier) > result.numel() > 0:
            result.view(-1)[-1] += earlier[result.numel() - 1]
        return result

    @catalogue.fault(op, "the first reduction of a shape is replayed", reset=_reductions.clear)
    def replayed(x: Tensor, reduce: str) -> Tensor:
        return combined(collect(x), _reductions.setdefault(x.shape, reduce))

    @catalogue.fault(
        op,
        "the parts are added in the order in which their ranks arrive",
        dtypes=["float32"],
        when=lambda case: case.ranks > 2 and case.reduce == "sum",
        check="deterministic",
        promises=["deterministic"],
    )
    def first_come(x: Tensor, reduce: str) -> Tensor:
        arrivals = torch.cat(gathered(torch.tensor([time.monotonic_ns()])))
        parts = collect(x)
        first, *rest = (parts[rank] for rank in arrivals.argsort().tolist())
        return sum(rest, first) if reduce == "sum" else combined(parts, reduce)

    _plant_common(op, lambda x, reduce: combined(collect(x), reduce))


def _plant_common(op: str, right: Callable[..., Tensor]) -> None:
    """Faults of any transport, around a kernel that is right."""

    def call(x: Tensor, options: dict[str, object]) -> Tensor:
        return right(x, **{name: value for name, value in options.items() if name != "group"})

    @catalogue.fault(op, "strides are ignored")
    def dense(x: Tensor, **options: object) -> Tensor:
        return call(as_if_dense(x), options)

    @catalogue.fault(op, "the payload travels as float16", dtypes=["float32", "bfloat16"])
    def narrowed(x: Tensor, **options: object) -> Tensor:
        return call(x.half().to(x.dtype), options)

    @catalogue.fault(op, "what lies past the staging buffer is lost", when=lambda case: case.rows > 1000)
    def staged(x: Tensor, **options: object) -> Tensor:
        sent = x.flatten().clone()
        sent[1 << 16 :] = 0
        return call(sent.view(x.shape), options)

    @catalogue.fault(op, "every result of a shape shares one buffer", reset=_kept.clear)
    def shared(x: Tensor, **options: object) -> Tensor:
        result = call(x, options)
        return _kept.setdefault(result.shape, result).copy_(result)

    @catalogue.fault(op, "a buffer is staged once for each address", reset=_kept.clear)
    def by_address(x: Tensor, **options: object) -> Tensor:
        return call(_kept.setdefault((x.data_ptr(), x.shape), x.clone()), options)

    @catalogue.fault(op, "a flag is written past the input's end")
    def overrun(x: Tensor, **options: object) -> Tensor:
        result = call(x, options)
        if x.is_contiguous():
            x.as_strided((1,), (1,), int(x.storage_offset()) + x.numel()).fill_(1)
        return result


_plant_reductions("all_reduce", gathered)
_plant_reductions("reduce_scatter", scattered)
_plant_common("all_gather", lambda x: torch.cat(gathered(x)))
_plant_common(
    "all_to_all", lambda x, send_counts, recv_counts: torch.cat(traded(x.split(send_counts), recv_counts))
)


@catalogue.fault("all_reduce", "only the root gets the result")
def root_only(x: Tensor, reduce: str, group: ProcessGroup) -> Tensor:
    result = combined(gathered(x), reduce)
    return x if group.rank() else result


@catalogue.fault("reduce_scatter", "rows are dealt out instead of cut into slices")
def dealt(x: Tensor, reduce: str, group: ProcessGroup) -> Tensor:
    return combined(gathered(x), reduce)[group.rank() :: group.size()]


@catalogue.fault("reduce_scatter", "the input is used as the workspace")
def input_as_workspace(x: Tensor, reduce: str, group: ProcessGroup) -> Tensor:
    whole = combined(gathered(x), reduce)
    if x.is_contiguous():
        x.copy_(whole)
    return whole.tensor_split(group.size())[group.rank()]


@catalogue.fault("all_gather", "parts stand in their order of arrival")
def arrival_order(x: Tensor, group: ProcessGroup) -> Tensor:
    parts = gathered(x)
    return torch.cat(parts[group.rank() :] + parts[: group.rank()])


@catalogue.fault("all_gather", "recursive doubling swaps its second round", when=lambda case: case.ranks == 4)
def doubling(x: Tensor, group: ProcessGroup) -> Tensor:
    parts = gathered(x)
    return torch.cat(parts[2:] + parts[:2] if group.rank() == 3 else parts)


@catalogue.fault("all_gather", "rows are interleaved")
def interleaved(x: Tensor) -> Tensor:
    return torch.stack(gathered(x), 1).flatten(0, 1)


@catalogue.fault("all_to_all", "parts start where an even split would")
def even_offsets(x: Tensor, send_counts: list[int], recv_counts: list[int]) -> Tensor:
    starts = [len(x) // len(send_counts) * peer for peer in range(len(send_counts))]
    return _trade_from(x, starts, send_counts, recv_counts)


@catalogue.fault("all_to_all", "an empty part still moves the offset")
def empty_part(x: Tensor, send_counts: list[int], recv_counts: list[int]) -> Tensor:
    return _trade_from(x, [0, *accumulate(max(1, count) for count in send_counts)], send_counts, recv_counts)


@catalogue.fault("all_to_all", "offsets are kept for each total of rows", reset=_kept_counts.clear)
def kept_offsets(x: Tensor, send_counts: list[int], recv_counts: list[int]) -> Tensor:
    earlier = _kept_counts.setdefault((len(x), sum(recv_counts)), send_counts)
    return _trade_from(x, [0, *accumulate(earlier)], send_counts, recv_counts)


@catalogue.fault("all_to_all", "a rank's own rows come first")
def own_first(x: Tensor, send_counts: list[int], recv_counts: list[int], group: ProcessGroup) -> Tensor:
    parts = traded(x.split(send_counts), recv_counts)
    return torch.cat([parts.pop(group.rank()), *parts])


def _trade_from(x: Tensor, starts: list[int], send_counts: list[int], recv_counts: list[int]) -> Tensor:
    parts = [x.roll(-start, 0)[:count] for start, count in zip(starts, send_counts, strict=False)]
    return torch.cat(traded(parts, recv_counts))
