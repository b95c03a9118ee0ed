"""Options that a kernel accepts and then loses: always, beside another, on one path, or in the backward."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from kconform import Unsupported
from kconform.selfcheck import Catalogue

from .._shared.planting import GITHUB, backward_only, given
from .._shared.types import Kernel
from .kernels import CORRECT

catalogue = Catalogue()

_SCORES: dict[str, Any] = {"window": None, "alibi_slopes": None, "softcap": None}
# Each op's options, with the value that turns each off.
_OFF: dict[str, dict[str, Any]] = {
    "attention": {"causal": False, **_SCORES, "mask": None, "bias": None},
    "attention_varlen": {"causal": False, **_SCORES},
    "paged_attention": _SCORES,
    "self_attention": {"causal": False, "mask": None},
    "softmax": {"scale": 1.0, "mask": None},
}
_REPORTS = {
    ("attention", "softcap"): GITHUB + "sgl-project/sgl-kernel-xpu/pull/491",
    ("paged_attention", "alibi_slopes"): GITHUB + "HabanaAI/vllm-fork/pull/503",
}
_PATHS: dict[str, dict[str, Callable[[Any], bool]]] = {
    "attention": {
        "for one query": lambda case: case.seq_q == 1,
        "past 1024 keys": lambda case: case.seq_k > 1024,
        "with more queries than keys": lambda case: case.seq_q > case.seq_k,
    },
    "attention_varlen": {
        "with shared KV heads": lambda case: case.kv_heads < case.heads,
        "past 512 keys": lambda case: case.seq_k > 512,
    },
    "paged_attention": {
        "past 1024 keys": lambda case: case.seq > 1024,
        "with one KV head": lambda case: case.kv_heads == 1,
    },
    "self_attention": {"when recomputing": lambda case: case.recompute},
    "softmax": {"past 4096 entries": lambda case: case.hidden > 4096},
}


def _is_on(op: str, option: str, case: Any) -> bool:
    if option == "window":
        return (case.window_left, case.window_right) != (None, None)
    return getattr(case, option.removesuffix("_slopes")) not in (_OFF[op][option], False, "none")


def _taking_only(op: str, taken: tuple[str, ...], kernel: Kernel, **arguments: Any) -> Any:
    """Most kernels take few options, so a case that needs any other cannot catch their faults."""
    for name, off in _OFF[op].items():
        if name not in taken and (arguments[name] is not None if off is None else arguments[name] != off):
            raise Unsupported(f"the kernel does not take {name}")
    return kernel(**arguments)


def _plant(
    op: str,
    name: str,
    kernel: Kernel,
    *options: str,
    path: Callable[[Any], bool] = lambda case: True,
    report: str = "",
) -> None:
    def when(case: Any) -> bool:
        return path(case) and all(_is_on(op, option, case) for option in options)

    catalogue.fault(op, name, when=when, report=report)(
        partial(_taking_only, op, (*options, "causal"), kernel)
    )


def _without(op: str, option: str) -> Kernel:
    return given(CORRECT[op], lambda true: {option: _OFF[op][option]})


for op, options in _OFF.items():
    for option in options:
        lost = _without(op, option)
        _plant(op, f"{option} is ignored", lost, option, report=_REPORTS.get((op, option), ""))
        if op != "paged_attention":
            _plant(op, f"the backward ignores {option}", backward_only(CORRECT[op], lost), option)
        for where, path in _PATHS[op].items():
            # A lone query is the last, and so sees every key anyway.
            if (option, where) != ("causal", "for one query"):
                _plant(op, f"{option} is ignored {where}", lost, option, path=path)
    for first, second in itertools.combinations(options, 2):
        _plant(op, f"{second} is ignored beside {first}", _without(op, second), first, second)
