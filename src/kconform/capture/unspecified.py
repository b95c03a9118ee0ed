"""What an ATen op leaves to the kernel: which of equal values it names, and which of two writes wins.

Reproducers carry this, so it needs only torch.
"""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from kconform.capture.schema import Named, Schema
from kconform.contract.layouts import GRADIENT

aten = torch.ops.aten
_SELECTING = ("topk", "sort", "kthvalue", "median", "nanmedian", "mode", "cummax", "cummin")


def as_reals(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: torch.view_as_real(each.resolve_conj()) if each.is_complex() else each
        for name, each in tensors.items()
    }


def comparable(schema: Schema, arguments: Named, results: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The results in a form that is the same for every valid choice."""
    outputs = {name: each for name, each in results.items() if not name.startswith(GRADIENT)}
    gradients = {name: each for name, each in results.items() if name not in outputs}
    return as_reals(_settled(schema, arguments, outputs) | gradients)


def _settled(schema: Schema, arguments: Named, results: Mapping[str, Tensor]) -> dict[str, Tensor]:
    base, named = schema.base, {**schema.defaults, **arguments}
    if len(results) == 2 and base in _SELECTING and not named.get("stable") and named["self"].dim():
        return _by_values(base, named, results)
    if len(results) == 2 and "max_pool" in base and "backward" not in base:
        (first, values), (second, indices) = results.items()
        start = values.dim() - int(base[base.index("pool") + 4])
        picked = _picked(named["self"].flatten(start), -1, indices.flatten(start))
        return {first: values, f"self at {second}": picked.view(values.shape)}
    if len(results) == 1 and (open_places := _open_places(base, named, *results.values())) is not None:
        return {name: each.masked_fill(open_places, 0) for name, each in results.items()}
    return dict(results)


def _picked(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    return x.gather(dim, indices.long().clamp(0, max(0, x.shape[dim] - 1)))


def _by_values(base: str, named: Named, results: Mapping[str, Tensor]) -> dict[str, Tensor]:
    (first, values), (second, indices) = results.items()
    x, dim = named["self"], named.get("dim", -1)
    indices = indices if indices.dim() == x.dim() else indices.unsqueeze(dim)
    picked = _picked(x, dim, indices).view(values.shape)
    invalid = ((indices < 0) | (indices >= x.shape[dim])).sum(dim)
    if base in ("topk", "sort"):
        invalid += (indices.sort(dim).values.diff(dim=dim) == 0).sum(dim)
    if named.get("sorted") is False:
        values, order = values.sort(dim)
        picked = picked.gather(dim, order)
    return {first: values, f"self at {second}": picked, f"{second} that repeat or are out of range": invalid}


def _open_places(base: str, named: Named, result: Tensor) -> Tensor | None:
    """A mask of the elements that may hold any of several values."""
    if base == "_grouped_mm" and named["self"].dim() == 2 and named["mat2"].dim() == 3:
        return torch.arange(len(result)).ge(named["offs"][-1])[:, None]
    is_put = base in ("index_put", "_index_put_impl", "put") and not named.get("accumulate")
    is_scatter = base == "scatter" and "src" in named and "reduce" not in named
    if not (is_put or is_scatter or base == "index_copy") or not result.dim():
        return None
    writes = torch.zeros(result.shape, dtype=torch.int32)
    if "indices" in named:
        writes = aten.index_put(writes, named["indices"], writes.new_ones(()), True)
    elif is_put:
        writes.put_(named["index"], writes.new_ones(named["index"].shape), True)
    elif is_scatter:
        writes.scatter_add_(named["dim"], named["index"].long(), writes.new_ones(named["index"].shape))
    else:
        writes.index_add_(named["dim"], named["index"], writes.new_ones(named["source"].shape))
    return writes > 1
