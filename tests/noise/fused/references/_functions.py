"""Fused torch calls, as a vendor would write them in a private reference.

Each takes x [batch, channels, length], filters [channels, channels, 3] and a bias [channels].
"""

import torch
import torch.nn.functional as F


def ids(x):
    """For each position, one of three places to go."""
    return torch.arange(x.shape[-1]) ** 2 % 5 % 3


def as_image(x):
    return x[:, None]


def solve(x, filters, bias):
    return torch.linalg.solve_triangular(filters[..., 0] / 4, x, upper=False, unitriangular=True)


def attention(x, filters, bias):
    rows = x.mT[:, None]
    scores = (rows.flip(2) / rows.detach().abs().max(), bias.expand_as(rows) * rows.sign())
    return F.scaled_dot_product_attention(*(each.contiguous() for each in (*scores, rows)), is_causal=True)


FUNCTIONS = {
    "conv1d": lambda x, filters, bias: F.conv1d(x, filters, bias, padding=1),
    "conv_transpose1d": lambda x, filters, bias: F.conv_transpose1d(x, filters, None, 2, groups=2),
    "group_norm": lambda x, filters, bias: F.group_norm(x, 2, filters[0, :, 0], bias),
    "layer_norm": lambda x, filters, bias: F.layer_norm(x.mT, bias.shape, filters[0, :, 0], bias),
    "cumsum": lambda x, filters, bias: x.cumsum(-1),
    "var": lambda x, filters, bias: x.var(-1),
    "norm": lambda x, filters, bias: x.norm(dim=-1),
    "logsumexp": lambda x, filters, bias: x.logsumexp(-1),
    "softmax": lambda x, filters, bias: x.softmax(-1),
    "log_softmax": lambda x, filters, bias: x.log_softmax(-1),
    "index_add": lambda x, filters, bias: x[..., :3].index_add(2, ids(x), x),
    "scatter_add": lambda x, filters, bias: x[..., :3].scatter_add(2, ids(x).expand_as(x), x),
    "embedding": lambda x, filters, bias: F.embedding(ids(x), x[0].T, padding_idx=2),
    "indexing": lambda x, filters, bias: x[..., ids(x)] * bias[:, None],
    "pow": lambda x, filters, bias: (x.abs() + 1) ** (bias[:, None] / 4),
    "log1p_expm1": lambda x, filters, bias: x.abs().log1p() + (-x.abs()).expm1() / 2,
    "softplus": lambda x, filters, bias: F.softplus(x),
    "solve_triangular": solve,
    "nearest": lambda x, filters, bias: F.interpolate(x, scale_factor=8),
    "bilinear": lambda x, filters, bias: F.interpolate(as_image(x), (11, 77), mode="bilinear"),
    "bicubic": lambda x, filters, bias: F.interpolate(as_image(x), (11, 77), mode="bicubic", antialias=True),
    "addmm": lambda x, filters, bias: torch.addmm(x[0], filters[..., 0], x[-1]),
    "attention": attention,
}
