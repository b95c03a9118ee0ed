"""Faults of state that outlives a call, forward and backward, planted in every op."""

from typing import Any

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults, among_other_calls
from .._shared.planting import backward_only, gradient_of, misreading, then, with_gradient, writing
from .kernels import CORRECT, FORWARD_ONLY, OPERANDS

catalogue = Catalogue()
common = CommonFaults(catalogue, CORRECT)
# For the ops whose gradient does not depend on their main input.
_READ_BY_THE_BACKWARD = {"embedding": "ids", "gather": "index", "index_add": "index", "rope": "cos"}
_BACKWARD_READS_NO_INPUT = ("cumsum", "dropout", "interpolate")


def _plant_stale_copy(op: str, operand: str) -> None:
    kept: dict[object, Tensor] = {}

    def prepared(x: Tensor) -> Tensor:
        return kept.setdefault((x.data_ptr(), x.shape), x.detach().clone())

    name = f"{operand} is cached by its address"
    catalogue.fault(op, name, when=among_other_calls, reset=kept.clear)(
        misreading(CORRECT[op], operand, prepared)
    )


def _plant_shared_output(op: str) -> None:
    kept: dict[object, Tensor] = {}

    def into_workspace(y: Tensor) -> Tensor:
        return kept.setdefault(y.shape, torch.empty_like(y)).data.copy_(y)

    name = "every call returns the same buffer"
    catalogue.fault(op, name, when=among_other_calls, reset=kept.clear)(writing(CORRECT[op], into_workspace))


def _plant_replay(op: str, operand: str, warm_up: int) -> None:
    seen: dict[int, list[Any]] = {}

    def replaying(**arguments: Any) -> Any:
        calls = seen.setdefault(arguments[operand].data_ptr(), [])
        results = CORRECT[op](**arguments)
        calls.append([each.clone() for each in results] if isinstance(results, tuple) else results.clone())
        return calls[:warm_up][-1]

    name = f"after {warm_up} calls at one address, the last result is replayed"
    catalogue.fault(op, name, when=among_other_calls, reset=seen.clear, backward=False)(replaying)


def _plant_stale_backward(op: str, operand: str) -> None:
    kept: dict[object, Tensor] = {}

    def kernel(**arguments: Any) -> Any:
        value = arguments[operand]
        key, copy = (value.data_ptr(), value.shape), value.detach().clone()

        def keep(upstream: Tensor) -> Tensor:
            kept.setdefault(key, copy)
            return upstream

        stale = misreading(CORRECT[op], operand, lambda x: kept.get(key, copy))
        return then(backward_only(CORRECT[op], stale), lambda y: with_gradient(y, keep))(**arguments)

    name = f"the backward caches {operand} by its address"
    catalogue.fault(op, name, when=among_other_calls, reset=kept.clear)(kernel)


def _plant_stale_upstream(op: str) -> None:
    kept: dict[object, Tensor] = {}

    def prepared(upstream: Tensor) -> Tensor:
        return kept.setdefault((upstream.data_ptr(), upstream.shape), upstream.clone())

    name = "the upstream gradient is cached by its address"
    catalogue.fault(op, name, when=among_other_calls, reset=kept.clear)(
        then(CORRECT[op], lambda y: with_gradient(y, prepared))
    )


def _plant_shared_gradient(op: str, operand: str) -> None:
    kept: dict[object, Tensor] = {}

    def into_workspace(gradient: Tensor) -> Tensor:
        return kept.setdefault(gradient.shape, torch.empty_like(gradient)).copy_(gradient)

    name = f"every backward returns grad {operand} in the same buffer"
    catalogue.fault(op, name, when=among_other_calls, reset=kept.clear)(
        gradient_of(CORRECT[op], operand, into_workspace)
    )


for op, names in OPERANDS.items():
    operands = names.split()
    _plant_shared_output(op)
    _plant_stale_copy(op, operands[-1])
    for warm_up in (3, 10):
        _plant_replay(op, operands[0], warm_up)
    if op not in FORWARD_ONLY:
        if op not in _BACKWARD_READS_NO_INPUT:
            _plant_stale_backward(op, _READ_BY_THE_BACKWARD.get(op, operands[0]))
        _plant_stale_upstream(op)
        _plant_shared_gradient(op, operands[0])

for op, *options in (
    ("activation", "kind"),
    ("attention", "causal"),
    ("attention", "scale"),
    ("attention", "window"),
    ("attention", "softcap"),
    ("attention_varlen", "causal"),
    ("attention_varlen", "window", "softcap"),
    ("cross_entropy", "ignore_index"),
    ("cross_entropy", "label_smoothing"),
    ("ffn", "activation"),
    ("layer_norm", "eps"),
    ("moe_topk", "renormalize"),
    ("paged_attention", "scale"),
    ("paged_attention", "window"),
    ("rms_norm", "eps"),
    ("add_rms_norm", "eps"),
    ("rope", "interleaved"),
    ("rope_table", "base"),
    ("self_attention", "causal"),
    ("softmax", "scale"),
):
    common.stale_options(op, OPERANDS[op].split()[0], *options)

for op, operand in (("attention", "q"), ("layer_norm", "bias"), ("linear", "weight"), ("rms_norm", "weight")):
    common.uncleared_gradient(op, operand)
