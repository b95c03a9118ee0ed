"""From a call that `kconform watch` saw to the entry of a case file with its shapes and layouts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Fields = dict[str, Any]
Entry = tuple[str, Fields] | None
Given = Mapping[str, Any]
"""A call's arguments, as in its result line. A tensor is a dict with its dtype, shape and layout."""

_UNARY = "exp log log1p expm1 sqrt rsqrt reciprocal sin cos tanh sigmoid erf abs neg floor round"
_BINARY = "add sub mul div pow maximum minimum remainder floor_divide eq lt"
_REDUCTIONS = "sum mean amax amin var logsumexp argmax"


def entry_for(result: Mapping[str, Any]) -> Entry:
    """The op, and the entry's fields. None if no op covers the call."""
    name = result["op"].removeprefix("aten::").removesuffix("_")
    if "scaled_dot_product" in name:
        name = "attention"
    describe = (_ATEN if result["op"].startswith("aten::") else _BOUND).get(name)
    try:
        return describe(name, result["arguments"]) if describe else None
    except (KeyError, TypeError, IndexError, ValueError):
        # Another overload, or another number of axes.
        return None


def _entry(op: str, shapes: Fields, params: Fields | None = None, **operands: Given) -> Entry:
    layouts = {name: each["layout"] for name, each in operands.items() if each["layout"] != "contiguous"}
    given = {name: each for name, each in (params or {}).items() if each is not None and each is not False}
    dtype = next(iter(operands.values()))["dtype"]
    return op, {"shapes": shapes, "params": given, "dtypes": dtype, "layouts": layouts}


def _rows(shape: Sequence[int]) -> tuple[Fields, Fields]:
    """The sizes and the rank of an op that takes any leading axes."""
    if len(shape) < 3:
        return {"batch": 1, "seq": math.prod(shape[:-1])}, {"rank": 2}
    return {"batch": shape[0], "seq": math.prod(shape[1:-1])}, {}


def _rowwise(op: str, x: Given, params: Fields | None = None, width: int = 0) -> Entry:
    sizes, rank = _rows(x["shape"])
    return _entry(op, {**sizes, "hidden": width or x["shape"][-1]}, {**(params or {}), **rank}, x=x)


def _general(op: str, tensor: Given, params: Fields, sizes: Fields | None = None, **operands: Given) -> Entry:
    shape = tensor["shape"]
    axes = {f"d{axis}": size for axis, size in enumerate(shape)} or {"d0": 1}
    return _entry(op, axes | (sizes or {}), {**params, "rank": len(shape)}, **(operands or {"x": tensor}))


def _linear(name: str, a: Given) -> Entry:
    x, right = a["mat1" if name == "addmm" else "self"], a["mat2"]
    if name == "mm" and right["strides"][0] != 1:
        return _product(name, a)
    weight = {"layout": "contiguous" if right["strides"][0] == 1 else "transposed"}
    sizes = {
        "batch": 1,
        "seq": x["shape"][0],
        "in_features": x["shape"][1],
        "out_features": right["shape"][1],
    }
    return _entry("linear", sizes, {"bias": name == "addmm", "rank": 2}, x=x, weight=weight)


def _bound_linear(name: str, a: Given) -> Entry:
    x, (outputs, inputs) = a.get("x") or a["input"], a["weight"]["shape"]
    sizes, rank = _rows(x["shape"])
    sizes |= {"in_features": inputs, "out_features": outputs}
    return _entry("linear", sizes, {"bias": bool(a.get("bias")), **rank}, x=x, weight=a["weight"])


def _product(name: str, a: Given) -> Entry:
    left, right = (a["batch1"], a["batch2"]) if name == "baddbmm" else (a["self"], a["mat2"])
    *batch, rows, inner = left["shape"]
    sizes = {"batch": math.prod(batch), "rows": rows, "inner": inner, "columns": right["shape"][-1]}
    return _entry(
        "batched_matmul", sizes, dict.fromkeys(("a_rank", "b_rank"), 2 + len(batch)), a=left, b=right
    )


def _attention(name: str, a: Given) -> Entry:
    (batch, heads, queries, width), (_, kv_heads, keys, _) = a["query"]["shape"], a["key"]["shape"]
    sizes = {"batch": batch, "heads": heads, "kv_heads": kv_heads, "seq_q": queries, "seq_k": keys}
    params: Fields = {"causal": bool(a.get("is_causal"))}
    if mask := a.get("attn_mask") or a.get("attn_bias"):
        params["bias"] = "full" if len(mask["shape"]) == 4 and mask["shape"][1] > 1 else "per_batch"
    if a["value"]["shape"][-1] != width:
        params["v_dim"] = a["value"]["shape"][-1]
    return _entry("attention", sizes | {"head_dim": width}, params, q=a["query"], k=a["key"], v=a["value"])


def _along(shape: Sequence[int], result: Sequence[int]) -> str:
    padded = [1] * (len(result) - len(shape)) + list(shape)
    if not shape or padded == list(result):
        return "all" if shape else "scalar"
    return "_".join(f"d{axis}" for axis, size in enumerate(padded) if size != 1) or "one"


def _binary(name: str, a: Given) -> Entry:
    first, second = a["self"], a.get("other", a.get("exponent"))
    if a.get("rounding_mode"):
        return None
    params: Fields = {"fn": name}
    if not isinstance(second, Mapping):
        # An exponent chooses a kernel. Any other number may be data.
        params["b_value"] = second if name == "pow" else None
        second = {"shape": [], "dtype": first["dtype"], "layout": "contiguous"}
    rank = max(len(first["shape"]), len(second["shape"]))
    padded = ([1] * (rank - len(each["shape"])) + each["shape"] for each in (first, second))
    shape = [other if size == 1 else size for size, other in zip(*padded, strict=True)]
    for operand, each in (("a", first), ("b", second)):
        params[f"{operand}_along"] = None if (along := _along(each["shape"], shape)) == "all" else along
    params["trimmed"] = any(0 < len(each["shape"]) < rank for each in (first, second))
    return _general("binary", {"shape": shape}, params, a=first, b=second)


def _reduction(name: str, a: Given) -> Entry:
    dims, rank = a.get("dim"), max(1, len(a["self"]["shape"]))
    axes = sorted(each % rank for each in ([dims] if isinstance(dims, int) else dims or ()))
    params = {"fn": name, "dims": "_".join(f"d{axis}" for axis in axes) or "all", "keepdim": a.get("keepdim")}
    return _general("reduce", a["self"], params)


def _convolution(name: str, a: Given) -> Entry:
    (batch, _, *extents), (filters, channels, *kernel) = a["input"]["shape"], a["weight"]["shape"]
    if a["transposed"]:
        return None
    groups, axes = a["groups"], len(extents)
    sizes = {"batch": batch, "groups": groups, "in_per_group": channels, "out_per_group": filters // groups}
    sizes |= dict(zip(("depth", "height", "width")[-axes:], extents, strict=True))
    sizes |= {f"kernel_{axis}": size for axis, size in zip("dhw"[-axes:], kernel, strict=True)}
    params = {"axes": axes, "bias": bool(a["bias"])}
    for option in ("stride", "padding", "dilation"):
        params |= {
            f"{option}_{axis}": each for axis, each in zip("dhw"[-axes:], a[option] * axes, strict=False)
        }
    return _entry("conv", sizes, params, x=a["input"], weight=a["weight"])


def _group_norm(name: str, a: Given) -> Entry:
    batch, channels, *extents = a["input"]["shape"]
    sizes = {"batch": batch, "groups": a["group"], "per_group": channels // a["group"]}
    sizes |= dict(zip(("width", "height", "depth"), reversed(extents), strict=False))
    return _entry("group_norm", sizes, {"axes": len(extents), "eps": a["eps"]}, x=a["input"])


def _embedding(name: str, a: Given) -> Entry:
    vocab, hidden = a["weight"]["shape"]
    return _general("embedding", a["indices"], {}, {"vocab": vocab, "hidden": hidden}, weight=a["weight"])


def _activation(name: str, a: Given) -> Entry:
    return _rowwise(
        "activation", a["self"], {"kind": "gelu_tanh" if a.get("approximate") == "tanh" else name}
    )


def _softmax(name: str, a: Given) -> Entry:
    return _rowwise("softmax", a["self"]) if a["dim"] in (-1, len(a["self"]["shape"]) - 1) else None


def _loss(name: str, a: Given) -> Entry:
    logits = a.get("logits") or a["self"]
    tokens, vocab = logits["shape"]
    return _entry("cross_entropy", {"tokens": tokens, "vocab": vocab}, logits=logits)


def _cast(name: str, a: Given) -> Entry:
    return _general("cast", a["self"], {"to": a["dtype"]}) if a["dtype"] != a["self"]["dtype"] else None


def _rope(name: str, a: Given) -> Entry:
    sizes = dict(zip(("batch", "seq", "heads", "head_dim"), a["x"]["shape"], strict=True))
    params = {"interleaved": a["interleaved"], "batched_tables": a["cos"]["shape"][0] > 1}
    return _entry("rope", sizes | {"rotary_dim": 2 * a["cos"]["shape"][-1]}, params, x=a["x"])


def _gated(name: str, a: Given) -> Entry:
    params = {option: a[option] for option in ("kind", "gated", "squared")}
    return _rowwise("activation", a["x"], params, a["x"]["shape"][-1] // (1 + a["gated"]))


def _routing(name: str, a: Given) -> Entry:
    tokens, experts = a["logits"]["shape"]
    sizes = {"tokens": tokens, "experts": experts, "k": a["k"]}
    return _entry("moe_topk", sizes, {"renormalize": a["renormalize"]}, logits=a["logits"])


def _norm(name: str, a: Given) -> Entry:
    params = {"eps": a.get("eps"), "weight_offset": a.get("weight_offset") or None}
    return _rowwise(name.removeprefix("native_").removeprefix("_fused_"), a.get("x") or a["input"], params)


def _table(rows: dict[str, Callable[[str, Given], Entry]]) -> dict[str, Callable[[str, Given], Entry]]:
    return {name: describe for names, describe in rows.items() for name in names.split()}


_ATEN = _table(
    {
        _UNARY: lambda name, a: _general("unary", a["self"], {"fn": name}),
        _BINARY: _binary,
        _REDUCTIONS: _reduction,
        "mm addmm": _linear,
        "linear": _bound_linear,
        "bmm baddbmm": _product,
        "attention": _attention,
        "convolution": _convolution,
        "native_layer_norm layer_norm rms_norm _fused_rms_norm": _norm,
        "native_group_norm": _group_norm,
        "embedding": _embedding,
        "silu gelu relu": _activation,
        "_softmax _safe_softmax softmax": _softmax,
        "nll_loss_forward cross_entropy_loss": _loss,
        "_to_copy": _cast,
        "cumsum": lambda name, a: _general("cumsum", a["self"], {"dim": a["dim"]}),
        "sort": lambda name, a: _general("sort", a["self"], {"dim": a.get("dim")}),
        "topk": lambda name, a: _general("topk", a["self"], {"dim": a.get("dim")}, {"k": a["k"]}),
    }
)
_BOUND = _table(
    {
        "rms_norm add_rms_norm layer_norm": _norm,
        "activation": _gated,
        "rope": _rope,
        "softmax": lambda name, a: _rowwise("softmax", a["x"]),
        "linear": _bound_linear,
        "cross_entropy": _loss,
        "moe_topk": _routing,
    }
)
