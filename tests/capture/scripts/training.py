"""A model's day, which ends without a word. Its arguments are the code to exit with."""

import multiprocessing
import os
import sys
import threading

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.up, self.act, self.down = nn.Linear(16, width), nn.SiLU(), nn.Linear(width, 16)
        self.squash = nn.Tanh()

    def forward(self, x):
        inner = self.act(self.up(x))  # first
        return self.squash(self.down(inner))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(Block(32), Block(40))

    def forward(self, x):
        return self.blocks(x)


torch.manual_seed(0)
model, x = Model(), torch.randn(2, 6, 16)
with torch.inference_mode():
    model(x)
model(x).square().mean().backward()
with torch.no_grad():
    weights = list(model.parameters())
    torch._foreach_addcdiv_(
        weights, [each.grad for each in weights], [each.abs() + 1 for each in weights], -1
    )
torch.bmm(torch.randn(1, 70000, 64), torch.randn(1, 64, 8))
for _ in range(1000):
    x.cos()
x.clone().erf(), x.sinh(), torch.arange(9).argmax(0)
(x * 1000).exp().softmax(-1)
for other in (
    threading.Thread(target=x.atan),
    multiprocessing.get_context("fork").Process(target=x.tanh().asin),
):
    other.start()
    other.join()
os._exit(int(sys.argv[1]))
