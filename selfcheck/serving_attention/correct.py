"""Correct kernels for attention over caches."""

import torch

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import SEQUENTIAL, stored
from .._shared.types import Pair
from .kernels import SplitKeys, Tiled, in_float32
from .launch import Core, Launch, family

catalogue = Catalogue()


def eager(launch: Launch) -> Pair:
    """Keys, scores and normalised weights are stored in the case's dtype."""
    dtype = launch.q.dtype
    k, v = stored(launch.k * launch.k_scale, dtype), stored(launch.v * launch.v_scale, dtype)
    scores, _ = launch.scoring.all_scores(launch.q.float(), k)
    # Scores that float16 cannot hold belong in float32.
    scores = scores.where(scores.abs() > torch.finfo(dtype).max / 2, stored(scores, dtype))
    scores = torch.cat([scores, launch.sink_scores], -1)
    weights = scores.softmax(-1).masked_fill(scores.isneginf(), 0)
    return stored(weights[..., :-1], dtype) @ v, scores.logsumexp(-1, keepdim=True)


_CORES: dict[str, Core] = {
    "eager steps": eager,
    "float32 throughout": in_float32,
    "key tiles from the sink on, sequential sums": Tiled(SEQUENTIAL),
    "q scaled first, stored splits merged by their logs": SplitKeys(),
}
for name, core in _CORES.items():
    for op, kernel in family(core).items():
        catalogue.correct(op, name, plain=core is eager)(kernel)
