"""What a training step has beside the layers' backward passes."""

from __future__ import annotations

from .._decoder import Decoder
from .vocabulary import rows_on_a_rank
from .writer import Writer

# As large language models are usually trained.
_ADAMW = {"lr": 3e-4, "beta1": 0.9, "beta2": 0.95, "eps": 1e-8, "weight_decay": 0.1}


def step(write: Writer, model: Decoder) -> None:
    plan, hidden, tokens = write.plan, model.hidden, write.prompt
    loss = {"tokens": tokens, "hidden": hidden, "vocab": rows_on_a_rank(model, plan)}
    options = {"ignored": "some", "softcap": model.final_softcap}
    plan.add("linear_cross_entropy", "train", loss, params=options, backward=True, cut="vocab")
    if model.dropouts:
        params = {"p": model.dropouts, "rank": 2}
        plan.add("dropout", "train", {"d0": tokens, "d1": hidden}, params=params, backward=True)

    # Mixed precision steps a float32 copy of each parameter.
    for dtype in ({}, {"dtypes": "float32"}):
        plan.add("adamw", "norm_train", {"rows": 1, "columns": hidden}, params={**_ADAMW, "rank": 1}, **dtype)
        matrix = {"rows": max(1, hidden // plan.ranks), "columns": hidden}
        plan.add("adamw", "matrix_train", matrix, params=_ADAMW, cut="rows", **dtype)
    if plan.ranks > 1:
        _sequence_parallelism(write, model)
        plan.lacks("a loss over the logits of all ranks: the cases have one rank's rows, or the whole logits")


def _sequence_parallelism(write: Writer, model: Decoder) -> None:
    """Between the layers, each rank has its share of the tokens."""
    plan, steady = write.plan, {"steady": True}
    share = {"ranks": plan.ranks, "rows": max(1, write.prompt // plan.ranks)}
    for op in ("reduce_scatter", "all_gather"):
        plan.add(op, "train", {**share, "hidden": model.hidden}, params=steady)
    if inter := model.inter or (model.experts and model.experts.inter):
        product = {"in_features": inter // plan.ranks, "out_features": model.hidden}
        plan.add("linear_reduce_scatter", "down_train", {**share, **product}, params=steady)
