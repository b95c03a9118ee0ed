"""Faults of the softmax over tiles and splits, and of precision and size, in all three ops."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import stored
from .._shared.common_faults import CommonFaults
from .._shared.planting import GITHUB, Planter, is_short, without_low_bits, writing
from .._shared.types import HALVES, Pair
from .kernels import CORRECT, SplitKeys, from_scores, in_float32
from .launch import Core, Launch, family

catalogue = Catalogue()
plant, common = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT)
PREFILL, DECODE, SPARSE = CORRECT


def _slots(case: Any) -> int:
    """The most that a query's loop goes over."""
    sizes = case.shapes
    return int(sizes.get("top") or sizes.get("seq") or sizes["context"] + sizes["seq_q"])


def _past(slots: int) -> Callable[[Any], bool]:
    return lambda case: _slots(case) > slots


def _plant(name: str, core: Core, *ops: str, reports: dict[str, str] | None = None, **declared: Any) -> None:
    for op in ops or CORRECT:
        report = GITHUB + reports[op] if reports and op in reports else ""
        catalogue.fault(op, name, report=report, **declared)(family(core)[op])


def _rescored(change: Callable[[Tensor], Tensor]) -> Core:
    return lambda launch: from_scores(launch, change(launch.scores()))


def _nan_where(spoilt: Callable[[Tensor], Tensor]) -> Core:
    """`spoilt` maps the mask of the hidden scores to that of the rows."""

    def core(launch: Launch) -> Pair:
        y, lse = in_float32(launch)
        return y.masked_fill(spoilt(launch.scores().isneginf()), math.nan), lse

    return core


def _weighted(slot: int, factor: float) -> Core:
    shift = torch.tensor(factor).log()
    return _rescored(lambda scores: scores + torch.where(torch.arange(scores.shape[-1]) == slot, shift, 0))


_plant(
    "a first tile with no visible key gives NaN",
    _nan_where(lambda hidden: hidden[..., :64].all(-1, keepdim=True) & ~hidden.all(-1, keepdim=True)),
    PREFILL,
    SPARSE,
    reports={SPARSE: "vllm-project/vllm/issues/48364"},
    when=_past(64),
)
_plant(
    "a row with no key gives NaN",
    _nan_where(lambda hidden: hidden.all(-1, keepdim=True)),
    SPARSE,
    reports={SPARSE: "radixark/miles/pull/2079"},
    when=lambda case: case.padding == "empty",
)
_plant(
    "hidden keys score -50000",
    _rescored(lambda scores: scores.nan_to_num(neginf=-5e4).where(scores.isfinite().any(-1, True), scores)),
    when=lambda case: case.sharpness > 100,
)
_plant("the key at 4096 is lost", _weighted(4096, 0), when=_past(4096))
_plant("the key at 1023 counts in two splits", _weighted(1023, 2), when=_past(1024))
_plant(
    "past 2048 keys, the last is lost",
    _rescored(
        lambda scores: scores.masked_fill(scores.isfinite().flip(-1).cumsum(-1).flip(-1) == 1, -math.inf)
    ),
    when=_past(2048),
)


def _without_a_maximum(launch: Launch) -> Pair:
    y, lse = in_float32(launch)
    return y * (lse.exp() / lse.exp()).where(lse.isfinite(), 1), lse


_plant("exp is taken of the scores as they are", _without_a_maximum, when=lambda case: case.shift)


class _Overflowing(SplitKeys):
    def merge(self, parts: Tensor, log_sums: Tensor, sink: Tensor) -> Pair:
        total = log_sums.exp2().sum(2, keepdim=True) + sink.exp2()
        return (parts * log_sums.exp2()).sum(2, keepdim=True) / total.where(total > 0, 1), total.log2()


class _EmptySplitsCount(SplitKeys):
    def merge(self, parts: Tensor, log_sums: Tensor, sink: Tensor) -> Pair:
        return super().merge(parts, log_sums.nan_to_num(neginf=0), sink)


class _MixedBases(SplitKeys):
    def merge(self, parts: Tensor, log_sums: Tensor, sink: Tensor) -> Pair:
        y, _ = super().merge(parts, log_sums * math.log(2), sink * math.log(2))
        return y, super().merge(parts, log_sums, sink)[1]


class _FirstLogSum(SplitKeys):
    def merge(self, parts: Tensor, log_sums: Tensor, sink: Tensor) -> Pair:
        y, _ = super().merge(parts, log_sums, sink)
        return y, super().merge(parts[:, :, :1], log_sums[:, :, :1], sink)[1]


class _SinkInEverySplit(SplitKeys):
    def merge(self, parts: Tensor, log_sums: Tensor, sink: Tensor) -> Pair:
        return super().merge(parts, log_sums, sink + log_sums.isfinite().sum(2, keepdim=True).log2())


class _SinkInAnEmptySplit(SplitKeys):
    def merge(self, parts: Tensor, log_sums: Tensor, sink: Tensor) -> Pair:
        return super().merge(parts, log_sums, sink + log_sums[:, :, :1].isneginf())


_plant(
    "the merge of splits subtracts no maximum",
    _Overflowing(),
    reports={DECODE: "NVIDIA/cutlass/issues/2274"},
    when=lambda case: case.sharpness > 1 and _slots(case) > 256,
)
_plant(
    "an empty split has a weight in the merge",
    _EmptySplitsCount(),
    reports={DECODE: "ROCm/aiter/pull/3641"},
    when=_past(256),
)
_plant("natural logs are merged in base 2", _MixedBases(), when=_past(256))
_plant(
    "lse is the first split's",
    _FirstLogSum(),
    PREFILL,
    DECODE,
    when=lambda case: case.return_lse and _slots(case) > 1024,
)
_plant(
    "every split counts the sink",
    _SinkInEverySplit(),
    PREFILL,
    when=lambda case: case.sinks != "none" and _slots(case) > 1024,
)
_plant(
    "a first split before the window counts the sink again",
    _SinkInAnEmptySplit(),
    PREFILL,
    reports={PREFILL: "ROCm/rocm-libraries/issues/12227"},
    when=lambda case: case.sinks != "none" and case.window_left and _slots(case) > 1024,
)


def _plant_in_lse(name: str, change: Callable[[Tensor], Tensor], **declared: Any) -> None:
    def kernel(op: str) -> Callable[..., Pair]:
        def changed(**arguments: Any) -> Pair:
            y, lse = CORRECT[op](**arguments)
            return y, change(lse)

        return changed

    for op in (PREFILL, DECODE):
        catalogue.fault(op, name, when=lambda case: case.return_lse, **declared)(kernel(op))


_plant_in_lse("lse is in base 2", lambda lse: lse / math.log(2))
_plant_in_lse("lse is written with the heads first", lambda lse: lse.T.reshape(lse.shape))
_plant_in_lse("lse passes through bfloat16", lambda lse: stored(lse, torch.bfloat16), dtypes=["float32"])
_plant_in_lse("lse is too large by 0.1", lambda lse: lse + 0.1)


def _in_tf32(launch: Launch) -> Pair:
    return in_float32(replace(launch, q=without_low_bits(launch.q, 13), k=without_low_bits(launch.k, 13)))


def _narrow_accumulator(launch: Launch) -> Pair:
    scores, (_, lse) = launch.scores(), in_float32(launch)
    weights, step = (scores - lse).exp().nan_to_num(0), max(16, scores.shape[-1] // 512)
    total = torch.zeros(())
    for part, v in zip(weights.split(step, -1), launch.v.split(step, 2), strict=True):
        total = stored(total + part @ v * launch.v_scale, launch.q.dtype)
    return total, lse


_plant("products run in TF32", _in_tf32, when=is_short, dtypes=["float32"])
_plant("the accumulator is held in 16 bits", _narrow_accumulator, when=_past(2048), dtypes=HALVES)

for op, values, rows, reach in (
    (PREFILL, "v_cache", "seq_q", 1024),
    (DECODE, "cache", "batch", 512),
    (SPARSE, "kv", "tokens", 8192),
):
    catalogue.fault(op, "the result is 2% too large")(writing(CORRECT[op], lambda y: y * 1.02))
    plant.misled(op, "the scale is 2% too large", lambda true: {"scale": true.scale * 1.02})
    plant.misled(op, "the scale is derived from q's width", lambda true: {"scale": true.q.shape[2] ** -0.5})
    common.operand_through_float16(op, values)
    common.result_through_bfloat16(op)
    common.stale_options(op, "q", "scale")
    common.grid_ends(op, rows, 0, reach)
    common.grid_ends(op, "heads", 1, 64 if op == PREFILL else 128)

common.own_path_is_short(PREFILL, "head_dim", 256)
common.tail_unread(PREFILL, "q", "head_dim", 2, 64)
