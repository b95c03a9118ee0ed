"""The correct fused loss that faults are planted in. Each method is a step that a fault can replace."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .._shared.arithmetic import EXACT, Arithmetic, stored
from .._shared.fused import Backward, fused
from .._shared.types import Kernel, Pair


@dataclass(frozen=True)
class ChunkedLoss:
    """Works through the rows in chunks, and makes the gradients in the forward."""

    ops: Arithmetic = EXACT
    chunks: int = 2
    narrow: bool = False
    """Whether the logits, their gradient and the running gradient of the weight are stored in x's dtype."""

    def __call__(
        self, x: Tensor, weight: Tensor, target: Tensor, ignore_index: int, softcap: float | None
    ) -> Tensor:
        def run(x: Tensor, weight: Tensor) -> tuple[Tensor, Backward]:
            dtype = x.dtype if self.narrow else torch.float32
            counted, wide = self.counted(target, ignore_index), weight.float()
            losses, of_x, of_weight = [], [], torch.zeros_like(wide)
            for rows in torch.arange(len(x)).chunk(self.chunks):
                inputs, share = x[rows].float(), self.shares(counted, rows)
                logits, bend = self.capped(stored(self.ops.matmul(inputs, wide.T), dtype), softcap)
                shifted, log_total = self.normalised(logits)
                hit = self.hits(target[rows], len(weight))
                losses.append((log_total[:, 0] - shifted.where(hit, 0).sum(-1)) * share)
                slope = stored(self.slope(shifted - log_total, hit) * bend * share[:, None], dtype)
                of_x.append(stored(self.ops.matmul(slope, wide), dtype))
                of_weight = stored(self.added(of_weight, self.ops.matmul(slope.T, inputs)), dtype)
            gradients = torch.cat(of_x), of_weight
            return self.total(torch.cat(losses)), lambda upstream: [each * upstream for each in gradients]

        return fused(run, x, weight)

    def counted(self, target: Tensor, ignore_index: int) -> Tensor:
        return target != ignore_index

    def shares(self, counted: Tensor, rows: Tensor) -> Tensor:
        """Each of these rows' weight in the mean."""
        return counted[rows] / counted.sum()

    def capped(self, logits: Tensor, softcap: float | None) -> tuple[Tensor, Tensor | float]:
        """With the cap's slope."""
        if softcap is None:
            return logits, 1.0
        squashed = self.ops.tanh(logits / softcap)
        return softcap * squashed, 1 - squashed.square()

    def normalised(self, logits: Tensor) -> Pair:
        """Shifted logits, and their log-sum-exp."""
        shifted = logits - logits.amax(-1, keepdim=True)
        return shifted, self.ops.log(self.ops.sum(self.ops.exp(shifted)))

    def hits(self, target: Tensor, vocab: int) -> Tensor:
        return target[:, None] == torch.arange(vocab)

    def slope(self, log_probabilities: Tensor, hit: Tensor) -> Tensor:
        return self.ops.exp(log_probabilities) - hit.float()

    def added(self, total: Tensor, part: Tensor) -> Tensor:
        return total + part

    def total(self, losses: Tensor) -> Tensor:
        return self.ops.sum(losses)[0]


CORRECT: dict[str, Kernel] = {"linear_cross_entropy": ChunkedLoss()}
OPERANDS = {"linear_cross_entropy": "x target weight"}
FORWARD_ONLY: tuple[str, ...] = ()
