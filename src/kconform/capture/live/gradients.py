"""Recording the backward of a bound function, where that is one node of the autograd graph.

A binding only rearranges tensors. So applied to the vendor's gradients, it gives the op's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge
from torch.utils._pytree import tree_leaves, tree_map_only

from kconform.capture.live.conversion import Conversion
from kconform.capture.live.watcher import Watcher
from kconform.capture.recording import Recording
from kconform.capture.schema import Named
from kconform.contract.layouts import GRADIENT


@dataclass(frozen=True)
class _Slot:
    """Stands for a tensor that gets a gradient. A hook that held the tensor would keep its graph alive."""

    edge: Any
    zeros: Callable[[], Tensor]


def with_slots(tree: Any) -> Any:
    def slot(each: Tensor) -> object:
        if not each.requires_grad:
            return each
        edge = get_gradient_edge(each)
        zeros = partial(torch.zeros, each.shape, dtype=each.dtype, device=each.device)
        return _Slot((edge.node, edge.output_nr), zeros)

    return tree_map_only(Tensor, slot, tree)


def _slots(tree: Any) -> list[_Slot]:
    return [each for each in tree_leaves(tree) if isinstance(each, _Slot)]


class Backward:
    def __init__(
        self,
        watcher: Watcher,
        convert: Callable[[Sequence[Any], Named], Conversion],
        forwards: Sequence[tuple[Recording, list[str]]],
    ) -> None:
        """`forwards` has each part's recording, and the operands that get gradients."""
        self._watcher, self._convert, self._forwards = watcher, convert, forwards
        self._upstream: list[Tensor | None] = []

    def attach(self, arguments: Any, returned: Any) -> bool:
        """`arguments` came from `with_slots` before the call. False if the backward is not one node."""
        returned = with_slots(returned)
        nodes = {each.edge[0] for each in _slots(returned)}
        if len(nodes) != 1:
            return False
        (node,), edges = nodes, [each.edge for each in _slots(arguments)]
        if any(node.next_functions.count(each) != 1 for each in edges):
            return False
        self._arguments = tree_map_only(
            _Slot, lambda each: replace(each, edge=node.next_functions.index(each.edge)), arguments
        )
        self._returned = tree_map_only(_Slot, lambda each: replace(each, edge=each.edge[1]), returned)
        node.register_prehook(self._before)
        node.register_hook(self._after)
        return True

    def _before(self, upstream: Sequence[Tensor | None]) -> None:
        # The kernel may write its gradients over these.
        with torch._C._DisableTorchDispatch(), torch.no_grad():
            self._upstream = [each if each is None else each.clone() for each in upstream if self._forwards]

    def _after(self, gradients: Sequence[Tensor | None], _: object) -> None:
        forwards, upstream, self._forwards, self._upstream = self._forwards, self._upstream, (), []
        # A caller of autograd.grad may ask for only some of them.
        if not forwards or any(gradients[each.edge] is None for each in _slots(self._arguments)):
            return
        watcher, function = self._watcher, forwards[0][0].call.function
        with watcher.sparing_the_script(function), torch._C._DisableTorchDispatch(), torch.no_grad():
            conversion = self._convert(*_filled(self._arguments, gradients))
            seeds = conversion.results(_filled(self._returned, upstream))
            for (recording, wanted), named, results in zip(forwards, conversion.parts, seeds, strict=True):
                forward = recording.call
                # Where rows were sampled, a weight's gradient lacks the other rows' terms.
                kept = [name for name in wanted if not forward.picks or any(forward.tensors[name].labels)]
                made = recording.copies({GRADIENT + name: named[name] for name in kept})
                floats = {name: each for name, each in results.items() if each.is_floating_point()}
                call = replace(forward, results=forward.results | made, upstream=recording.copies(floats))
                watcher.link.calls += 1
                call.context = watcher.context(watcher.places.module())
                if made:
                    watcher.link.send(call)


def _filled(tree: Any, gradients: Sequence[Tensor | None]) -> Any:
    return tree_map_only(
        _Slot, lambda each: each.zeros() if gradients[each.edge] is None else gradients[each.edge], tree
    )
