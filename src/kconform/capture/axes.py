"""The axes along which an op treats each slice on its own. A sample of those slices is a valid call.

Such axes get letters, as in einsum. A dot marks an axis that must stay whole.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from string import ascii_lowercase as LETTERS

import torch

from kconform.capture.schema import RESULT, Named, Schema, argument_of

Labels = tuple[str | None, ...]
Letters = Callable[[str, int], str]
"""From an argument's name, or RESULT, and its number of axes."""

_ELEMENTWISE = frozenset(
    """_to_copy copy fill zero clone masked_fill zeros ones full new_zeros new_ones new_full zeros_like
    ones_like full_like gelu gelu_backward silu_backward threshold_backward native_dropout_backward
    hardswish hardswish_backward hardtanh hardtanh_backward leaky_relu leaky_relu_backward elu elu_backward
    softplus softplus_backward mish mish_backward floor_divide rsub _fused_adam _fused_adamw _fused_sgd
    """.split()  # noqa: SIM905
)
_ALONG_DIMS = frozenset(
    """sum mean prod amax amin argmax argmin max min all any var std var_mean std_mean logsumexp
    linalg_vector_norm softmax log_softmax _softmax _safe_softmax _log_softmax _softmax_backward_data
    _log_softmax_backward_data cumsum cumprod sort topk cat gather scatter scatter_add index_select
    index_add index_copy
    """.split()  # noqa: SIM905
)
_IMAGES = re.compile(r".*pool[123]d.*|_?upsample.*[123]d(_aa)?")
# Aligned with the last axes, as broadcasting aligns them.
_PRODUCTS = {
    "mm": {"self": "m.", "mat2": ".n", RESULT: "mn"},
    "addmm": {"self": "mn", "mat1": "m.", "mat2": ".n", RESULT: "mn"},
    "bmm": {"self": "bm.", "mat2": "b.n", RESULT: "bmn"},
    "baddbmm": {"self": "bmn", "batch1": "bm.", "batch2": "b.n", RESULT: "bmn"},
    "mv": {"self": "m.", RESULT: "m"},
    "linear": {"input": "bm.", "weight": "n.", "bias": "n", RESULT: "bmn"},
    "embedding": {"weight": ".n", "indices": "bm", RESULT: "bmn"},
    "embedding_dense_backward": {"grad_output": "n", RESULT: "n"},
}
_PRODUCTS["_int_mm"] = _PRODUCTS["mm"]


@dataclass(frozen=True)
class Axes:
    letters: Letters = lambda name, ndim: "." * ndim
    per_list: bool = False
    """Each place of the op's lists has axes of its own."""
    scratch: int = 1
    """The elements that the reference makes for each combination of the labels."""

    def labels(self, key: str, ndim: int) -> Labels:
        name = argument_of(key)
        place = key[len(name) :] if self.per_list else ""
        return tuple(None if each == "." else each + place for each in self.letters(name, ndim))


def _right(letters: str, ndim: int) -> str:
    return letters.rjust(ndim, ".")[-ndim:] if ndim else ""


def _left(letters: str, ndim: int) -> str:
    return letters.ljust(ndim, ".")[:ndim]


def aligned_left(table: dict[str, str], scratch: int = 1) -> Axes:
    return Axes(lambda name, ndim: _left(table.get(name, table.get("*", "")), ndim), scratch=scratch)


def _aligned_right(table: dict[str, str]) -> Axes:
    return Axes(lambda name, ndim: _right(table.get(name, table.get("*", "")), ndim))


def axes_of(schema: Schema, arguments: Named) -> Axes:
    base, named = schema.base, {**schema.defaults, **arguments}
    if base in _PRODUCTS:
        return _aligned_right(_PRODUCTS[base])
    if base in _ALONG_DIMS:
        return _along_dims(schema, named)
    if _is_elementwise(base.removeprefix("_foreach_")):
        whole = ("scalars", "state_steps")
        return Axes(lambda name, ndim: _right("" if name in whole else LETTERS, ndim), schema.is_per_list)
    if schema.is_attention:
        return _attention(schema, named)
    if base.startswith("convolution"):
        return _convolution(base, named)
    if base in ("native_layer_norm", "layer_norm", "rms_norm", "_fused_rms_norm"):
        rows = LETTERS[: named["input"].dim() - len(named["normalized_shape"])]
        return aligned_left({"input": rows, RESULT: rows})
    if "batch_norm" in base:
        return Axes(lambda name, ndim: "c" if ndim == 1 else _left(".c", ndim))
    if _IMAGES.fullmatch(base):
        return Axes(lambda name, ndim: _left("bc" if ndim > 3 + ("3d" in base) else "b", ndim))
    if base in ("index", "index_put"):
        free = LETTERS[: max(0, named["self"].dim() - sum(map(_axes_indexed, named["indices"])))]
        return _aligned_right({"indices": "", "*": free})
    if base == "nll_loss_backward" and named["self"].dim() == 2:
        return aligned_left({"weight": "", "*": "b"})
    if base == "_grouped_mm":
        return _aligned_right({"mat2": "n", RESULT: "n"})
    return Axes()


@cache
def _is_elementwise(base: str) -> bool:
    packet = getattr(torch.ops.aten, base, None)
    overloads = [getattr(packet, each) for each in packet.overloads()] if packet else []
    is_tagged = any(torch.Tag.pointwise in each.tags for each in overloads)
    return base in _ELEMENTWISE or (is_tagged and base not in _ALONG_DIMS)


def is_elementwise(schema: Schema) -> bool:
    return _is_elementwise(schema.base.removeprefix("_foreach_"))


def _axes_indexed(index: torch.Tensor | None) -> int:
    return index.dim() if index is not None and index.dtype in (torch.bool, torch.uint8) else 1


def _along_dims(schema: Schema, named: Named) -> Axes:
    first, dims = named[schema.names[0]], named.get("dim")
    rank = max(each.dim() for each in (first if isinstance(first, (list, tuple)) else [first]))
    if not rank or dims is None or dims == []:
        return Axes()
    used = {each % rank for each in (dims if isinstance(dims, (list, tuple)) else [dims])}
    kept = "".join("." if axis in used else LETTERS[axis] for axis in range(rank))

    def letters(name: str, ndim: int) -> str:
        if ndim == rank:
            return kept
        return _left(kept.replace(".", "") if name == RESULT else "", ndim)

    return Axes(letters)


def _attention(schema: Schema, named: Named) -> Axes:
    """Where heads or queries are sampled, the reference is told which, for the groups and the causal mask."""
    query, key = named["query"], named["key"]
    is_grouped = query.shape[1] != key.shape[1]
    if schema.base.endswith("backward"):
        table = {"*": "b" if is_grouped else "bh", "cum_seq_q": "", "cum_seq_k": ""}
        table |= dict.fromkeys(("philox_seed", "philox_offset", "rng_state", "unused"), "")
        scratch = query.shape[2] * key.shape[2] * (query.shape[1] if is_grouped else 1)
    else:
        table = {"*": "bhq", **dict.fromkeys(("key", "value"), "b" if is_grouped else "bh")}
        scratch = key.shape[2]

    def letters(name: str, ndim: int) -> str:
        own = table.get(name, table["*"])
        return _right(own.ljust(4, "."), ndim) if name.startswith("attn_") else _left(own, ndim)

    return Axes(letters, scratch=scratch)


def _convolution(base: str, named: Named) -> Axes:
    is_plain = named["groups"] == 1 and not named["transposed"]
    if base == "convolution":
        filters = "o" * is_plain
        pixels = math.prod(named["input"].shape[2:]) // math.prod(named["stride"])
        return aligned_left({"input": "b", "weight": filters, "bias": filters, RESULT: "b" + filters}, pixels)
    # Each gradient sums over the batch or over the filters, but none over the input's channels.
    return aligned_left(dict.fromkeys(("input", "weight", RESULT), ".c")) if is_plain else Axes()
