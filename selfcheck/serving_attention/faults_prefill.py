"""Faults of paged prefill: what each query sees, how the batch is read, and the options."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults
from .._shared.planting import GITHUB, Misunderstanding, Planter
from .._shared.types import Pair
from .kernels import CORRECT, from_scores, in_float32
from .launch import Launch, prefill

OP = "paged_prefill"
catalogue = Catalogue()
plant, common, right = Planter(catalogue, CORRECT), CommonFaults(catalogue, CORRECT), CORRECT[OP]


def _has_window(case: Any) -> bool:
    return case.window_left not in (None, -1)


def _has_sinks(case: Any) -> bool:
    return bool(case.sinks != "none")


def _has_codes(case: Any) -> bool:
    return case.k_scale is not None


def _places(launch: Launch) -> SimpleNamespace:
    """`row` counts a sequence's queries, and `own` is each one's place among the keys."""
    assert launch.scoring.lengths is not None
    (count, length), row = launch.scoring.lengths, torch.arange(launch.q.shape[2])[:, None]
    left, ahead = launch.scoring.window or (-1, -1)
    key, context = torch.arange(launch.k.shape[2]), length - count
    oldest = context + row - (math.inf if left == -1 else left)
    return SimpleNamespace(
        key=key, row=row, count=count, context=context, own=context + row, oldest=oldest, ahead=ahead
    )


def _sees(name: str, bounds: Callable[[Any], tuple[Tensor, Tensor]], **declared: Any) -> None:
    """`bounds` gives the first and the last key that each query sees."""

    def core(launch: Launch) -> Pair:
        at = _places(launch)
        first, last = bounds(at)
        mask = (at.key >= first) & (at.key <= last)
        return in_float32(
            replace(launch, scoring=replace(launch.scoring, causal=False, window=None, mask=mask))
        )

    catalogue.fault(OP, name, **declared)(prefill(core))


_sees("the diagonal starts at the top left", lambda at: (at.oldest, at.row))
_sees(
    "the new tokens all see each other",
    lambda at: (at.oldest, at.context + at.count),
    report=GITHUB + "lightseekorg/tokenspeed/pull/178",
)
_sees(
    "after 1024 cached tokens, a query sees one key too many",
    lambda at: (at.oldest, at.own + (at.context > 1024)),
    when=lambda case: case.context > 1024,
)
_sees(
    "each tile of 128 queries has the first tile's diagonal",
    lambda at: (at.oldest, at.context + at.row % 128),
    when=lambda case: case.seq_q > 128,
)
_sees(
    "a context of whole tiles hides a query's own key",
    lambda at: (at.oldest, at.own - ((at.context % 64 == 0) & (at.context > 0)).int()),
    when=lambda case: case.context >= 64,
)
_sees(
    "a window's right side opens the future",
    lambda at: (at.oldest, at.own + max(at.ahead, 0)),
    when=lambda case: case.window_right,
)
_sees(
    "every query has the last one's window",
    lambda at: ((at.oldest + at.count - 1 - at.row).minimum(at.own), at.own),
    when=lambda case: _has_window(case) and case.seq_q <= 8,
    report=GITHUB + "flashinfer-ai/flashinfer/pull/4137",
)
_sees("every query has the first one's window", lambda at: (at.oldest - at.row, at.own), when=_has_window)
_sees("the window hides no new token", lambda at: (at.oldest.minimum(at.context), at.own), when=_has_window)
_sees(
    "a long window loses its oldest key",
    lambda at: (at.oldest + 1, at.own),
    when=lambda case: (case.window_left or 0) > 1000,
)
plant.misled(
    OP, "a window of 0 means none", lambda true: {"window": None}, when=lambda case: case.window_left == 0
)


@plant.reported(
    OP,
    "pages before the window get weight zero instead of being skipped",
    "vllm-project/vllm/pull/30887",
    when=lambda case: case.freed_pages,
)
def _zero_times_freed(**call: Any) -> Any:
    counts, block = call["cu_seqlens_q"].diff(), call["v_cache"].shape[1]
    # Only those in the window's first tile of 32 keys.
    tile = (call["seq_lens"] - counts - call["window"][0]).clamp_min(0) // 32 * 32
    pages = call["block_table"].gather(1, tile[:, None].long() // block)[:, 0]
    junk = call["v_cache"][pages, tile % block].float().mul(0).sum((1, 2))
    return right(
        **call | {"q": call["q"] + junk.repeat_interleave(counts)[:, None, None].to(call["q"].dtype)}
    )


def _evenly(true: Any) -> dict[str, Tensor]:
    share, rest = divmod(len(true.q), len(true.seq_lens))
    return {} if rest else {"cu_seqlens_q": torch.arange(len(true.seq_lens) + 1) * share}


def _bounds(counts: Tensor) -> dict[str, Tensor]:
    return {"cu_seqlens_q": F.pad(counts.cumsum(0), (1, 0))}


plant.misled(
    OP,
    "as many queries as sequences are taken for one each",
    lambda true: _evenly(true) if len(true.q) == len(true.seq_lens) else {},
    when=lambda case: case.seq_q == 2,
)
plant.misled(
    OP, "queries that divide evenly are taken for equal counts", _evenly, when=lambda case: case.seq_q > 2
)
plant.misled(
    OP,
    "decodes are taken to come first",
    lambda true: _bounds((counts := true.cu_seqlens_q.diff())[(counts > 1).int().argsort(stable=True)]),
    when=lambda case: case.lengths == "mixed",
)
plant.misled(
    OP,
    "sequences with no query are dropped from the bounds, but not from the table",
    lambda true: _bounds((counts := true.cu_seqlens_q.diff())[(counts == 0).int().argsort(stable=True)]),
    when=lambda case: case.lengths == "empty",
)
common.stale_options(OP, "q", "window")
common.stale_options(OP, "q", "cu_seqlens_q")
common.stale_options(OP, "q", "k_scale", "v_scale")


def _by_kv_head(true: Any, per_head: Tensor) -> Tensor:
    return per_head[torch.arange(len(per_head)) // (len(per_head) // true.k_cache.shape[2])]


def _grouped(case: Any) -> bool:
    return bool(case.heads > case.kv_heads)


plant.misled(
    OP,
    "query heads take the KV heads in turn",
    lambda true: {
        name: getattr(true, name)[:, :, torch.arange(true.q.shape[1]) % true.k_cache.shape[2]]
        for name in ("k_cache", "v_cache")
    },
    when=_grouped,
)


@catalogue.fault(
    OP,
    "a tile of 64 packed rows is taken to hold whole groups",
    when=lambda case: 64 % (case.heads // case.kv_heads) and case.seq_q * case.heads > 64 * case.kv_heads,
)
def _split_groups(**call: Any) -> Any:
    heads = call["q"].shape[1]
    group = heads // call["k_cache"].shape[2]

    def core(launch: Launch) -> Pair:
        at = _places(launch)
        packed = at.row * group + torch.arange(heads)[:, None, None] % group
        row = packed // 64 * 64 // group + packed % 64 // group
        return from_scores(launch, launch.scores().masked_fill(at.key > at.context + row, -math.inf))

    return prefill(core)(**call)


def _slopes_without_context(launch: Launch) -> Pair:
    at, slopes = _places(launch), launch.scoring.alibi_slopes
    assert slopes is not None
    mistake = (at.own - at.key).abs() - (at.row - at.key).abs()
    return from_scores(launch, launch.scores() + slopes[:, None, None] * mistake)


def _slopes_from_the_start(launch: Launch) -> Pair:
    """Adding slope * key leaves a softmax alone, but not its sink or its lse."""
    slopes = launch.scoring.alibi_slopes
    assert slopes is not None
    return from_scores(launch, launch.scores() + slopes[:, None, None] * _places(launch).own)


catalogue.fault(OP, "ALiBi counts queries from 0", when=lambda case: case.alibi)(
    prefill(_slopes_without_context)
)
catalogue.fault(
    OP,
    "ALiBi's share of a row stays in lse",
    when=lambda case: case.alibi and case.return_lse and not _has_sinks(case),
)(prefill(_slopes_from_the_start))

_SINK_FAULTS: dict[str, Misunderstanding] = {
    "sinks are scaled": lambda true: {"sinks": true.sinks * true.scale},
    "sinks are read by KV head": lambda true: {"sinks": _by_kv_head(true, true.sinks)},
    "sinks are taken to be in base 2": lambda true: {"sinks": true.sinks * math.log(2)},
    "sinks are capped": lambda true: (
        {"sinks": (true.sinks / true.softcap).tanh() * true.softcap} if true.softcap else {}
    ),
}
for name, change in _SINK_FAULTS.items():
    plant.misled(OP, name, change, when=_has_sinks)


@catalogue.fault(OP, "lse leaves out the sink", when=lambda case: _has_sinks(case) and case.return_lse)
def _lse_without_sinks(**call: Any) -> Pair:
    return right(**call)[0], right(**call | {"sinks": None})[1]


def _recoded(change: Callable[[Tensor], Tensor]) -> Misunderstanding:
    return lambda true: {name: change(getattr(true, name).float()) for name in ("k_cache", "v_cache")}


_CODE_FAULTS: dict[str, Misunderstanding] = {
    "v_scale is ignored": lambda true: {"v_scale": None},
    "k_scale serves for the values too": lambda true: {"v_scale": true.k_scale},
    "k_scale comes after the cap": lambda true: {
        "softcap": true.softcap and true.softcap * float(true.k_scale)
    },
    "subnormal codes are read as zero": _recoded(lambda codes: codes * (codes.abs() >= 2**-6)),
    "codes past 240 are read as 240": _recoded(lambda codes: codes.clamp(-240, 240)),
}
for name, change in _CODE_FAULTS.items():
    plant.misled(OP, name, change, when=_has_codes)

# Whether a case has each option.
_OPTIONS: dict[str, Callable[[Any], bool]] = {
    "window": _has_window,
    "softcap": lambda case: case.softcap is not None,
    "alibi_slopes": lambda case: case.alibi,
    "sinks": _has_sinks,
    "k_scale": _has_codes,
    "return_lse": lambda case: case.return_lse,
}
_PATHS: dict[str, Callable[[Any], bool]] = {
    "when all sequences decode": lambda case: case.seq_q == 1,
    "past 128 queries": lambda case: case.seq_q > 128,
    "past 1024 keys": lambda case: case.context > 1024,
}
_REPORTS = {("k_scale", "return_lse"): GITHUB + "flashinfer-ai/flashinfer/issues/1023"}


def _plant_lost(name: str, lost: str, beside: str = "", path: Callable[[Any], bool] = bool) -> None:
    """Most kernels take few options, so a case that has any other cannot catch their faults."""

    def when(case: Any) -> bool:
        return path(case) and all(is_on(case) == (each in (lost, beside)) for each, is_on in _OPTIONS.items())

    plant.misled(OP, name, lambda true: {lost: None}, when=when, report=_REPORTS.get((lost, beside), ""))


for option in [*_OPTIONS][:-1]:
    _plant_lost(f"{option} is ignored", option)
    for where, path in _PATHS.items():
        _plant_lost(f"{option} is ignored {where}", option, path=path)
for first, second in itertools.combinations(_OPTIONS, 2):
    _plant_lost(f"{first} is ignored beside {second}", first, second)
