"""Correct sparse indexers. They round their scores differently, and break ties differently."""

from functools import partial

from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import SEQUENTIAL
from .._shared.sums import matrix_unit
from .kernels import filled_up, hidden, scores_of, sparse_indexer

catalogue = Catalogue()
correct = partial(catalogue.correct, "sparse_indexer")


def _stored_steps(q: Tensor, k: Tensor, weights: Tensor) -> Tensor:
    """The coarsest that is allowed: a scaled q, q·k, the weights, their products and the sum are stored."""
    dots = ((q * 0.7).float() @ k.float().T).to(q.dtype)
    return (dots.relu() * weights.to(q.dtype)[..., None]).sum(1).float()


def _on_tensor_cores(q: Tensor, k: Tensor, weights: Tensor) -> Tensor:
    dots = matrix_unit(q, k.T).relu()
    return dots.mul(weights[..., None] * q.shape[-1] ** -0.5).flip(1).sum(1)


def _ties_to_the_last(scores: Tensor, last: Tensor, top: int) -> Tensor:
    """The ids come in rising order, after the padding."""
    ids = hidden(scores, last).argsort(dim=1, stable=True)[:, -top:]
    return filled_up(ids, last, top).sort().values


correct("stores each step", plain=True)(partial(sparse_indexer, score=_stored_steps))
correct("sequential sums")(partial(sparse_indexer, score=partial(scores_of, ops=SEQUENTIAL)))
correct("like DeepGEMM: tensor cores, scaled weights; ties go to the last key")(
    partial(sparse_indexer, score=_on_tensor_cores, select=_ties_to_the_last)
)
