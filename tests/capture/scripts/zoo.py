"""The ops that models use, forward and backward, on torch's own kernels: zoo.py DTYPE..."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

ACTIVATIONS = """relu relu6 silu gelu mish elu selu celu softplus softsign hardswish hardsigmoid hardtanh
    leaky_relu logsigmoid tanhshrink softshrink glu sigmoid tanh"""
UNARY = "exp expm1 exp2 sin cos tan atan sinh erf erfc abs neg sign floor round frac square sinc"
POSITIVE = "log log2 log10 log1p sqrt rsqrt reciprocal lgamma digamma"
REDUCTIONS = "sum mean amax amin std var logsumexp prod cumsum cumprod logcumsumexp softmax log_softmax"
LOSSES = "mse_loss l1_loss smooth_l1_loss huber_loss binary_cross_entropy_with_logits soft_margin_loss"


def pointwise(r):
    for name in ACTIVATIONS.split():
        yield getattr(F, name)(r(9, 34) * 3)
    for name in UNARY.split():
        yield getattr(torch, name)(r(9, 34))
    for name in POSITIVE.split():
        yield getattr(torch, name)(r(9, 34).abs() + 0.1)
    a, b, c = r(9, 34), r(34), r(9, 1)
    yield F.gelu(a, approximate="tanh") + F.prelu(a, r(1)) + torch.logit(a.sigmoid(), 1e-2)
    yield (a + 0.7) * (1.3 - b) / (c.abs() + 1) + a.add(b, alpha=-0.37) + a**3 + a.abs() ** 0.3 + 2**a
    yield a.lerp(b, 0.1) + a.lerp(b, c) + a.addcmul(b, c, value=0.3) + a.addcdiv(b, c.abs() + 1, value=-3)
    yield a.clamp(-0.3, 0.1) + a.maximum(b) + a.where(b > 0.1, c) + a.masked_fill(b < 0, 0.3) + a.atan2(b)
    yield a.remainder(0.5) + a.hypot(b) + a.logaddexp(b) + torch.xlogy(a, b.abs() + 1) + a * a.float().mean()


def reductions(r):
    for name in REDUCTIONS.split():
        yield getattr(torch, name)(r(5, 70, 3) * 0.3 + 1, 1)
    x = r(40, 130)
    yield x.norm() + x.norm(1) + x.sum() + x.max() + x.mean() + x.sum(dtype=torch.float32)
    yield F.normalize(x) + F.cosine_similarity(x, r(40, 130))[:, None] + sum(torch.var_mean(x, 0))
    ties = (x * 2).round()
    yield ties.max(1).values + ties.median(1).values + ties.kthvalue(3).values + ties.argmax(1)
    yield ties.topk(5).values + ties.topk(5, sorted=False).values + ties.sort().values[:, :5]
    yield ties.cummax(0).values + ties.sort(stable=True, descending=True).values


def products(r):
    a, b = r(3, 17, 200), r(200, 33)
    yield a @ b + F.linear(a, b.T, r(33)) + torch.baddbmm(r(33), a, b.expand(3, -1, -1), alpha=0.3)
    yield a[0] @ b[:, 0] + b[:, 0] @ b[:, 1] + torch.outer(r(17), r(4)).sum(1) + r(17).addmv(a[1], b[:, 2])
    yield torch.einsum("bik,bjk->bij", a, a[:, ::2]) + F.bilinear(r(9, 4), r(9, 5), r(9, 4, 5)).sum(0)
    q, k, v = r(2, 4, 19, 16), r(2, 2, 19, 16), r(2, 2, 19, 16)
    keys, values = k.repeat_interleave(2, 1), v.repeat_interleave(2, 1)
    padding = torch.zeros(2, 1, 19, 19, dtype=q.dtype)
    padding[0, ..., :5] = torch.finfo(q.dtype).min
    yield F.scaled_dot_product_attention(q, keys, values, is_causal=True)
    yield F.scaled_dot_product_attention(q * 4, keys, values, padding, scale=0.2)
    yield F.scaled_dot_product_attention(q, keys, values, torch.rand(19, 19) > 0.3)
    yield F.scaled_dot_product_attention(q, keys, values, dropout_p=0.1)
    yield F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def images(r):
    x = r(3, 8, 13, 14)
    for each in (x, x.contiguous(memory_format=torch.channels_last)):
        yield F.conv2d(each, r(6, 8, 3, 3), r(6), 2, 1)
        yield F.max_pool2d(each.relu(), 3, 2, 1) + F.avg_pool2d(each, 3, 2, 1, count_include_pad=False)
        mean, variance = r(8).detach(), r(8).detach().abs() + 0.1
        for training in (True, False):
            yield F.batch_norm(each + 3, mean, variance, r(8), r(8), training)
    yield F.conv2d(x, r(8, 1, 3, 3), None, 1, 2, 2, 8) + F.conv_transpose2d(x, r(8, 8, 1, 1))
    yield F.conv1d(x[0], r(4, 13, 3)).sum() + F.conv3d(x[None], r(2, 3, 2, 2, 2)).sum()
    yield F.adaptive_avg_pool2d(x, 3) + F.adaptive_max_pool2d(x, 3) + F.adaptive_avg_pool2d(x, 1)
    yield F.max_pool1d(x[0], 2) + F.avg_pool1d(x[0], 2)
    yield F.group_norm(x, 2, r(8), r(8)) + F.instance_norm(x) + F.layer_norm(x, [14], r(14), r(14))
    yield F.rms_norm(x, [14], r(14), 1e-6)
    for mode in ("nearest", "bilinear", "bicubic", "area"):
        yield F.interpolate(x, (20, 9), mode=mode)
    for mode in ("constant", "reflect", "replicate", "circular"):
        yield F.pad(x, (1, 2, 2, 1), mode)
    yield F.fold(F.unfold(x, 3), (13, 14), 3).sum() + F.pixel_shuffle(x, 2).sum()
    yield F.grid_sample(x, r(3, 5, 5, 2).tanh(), align_corners=False)


def indexing(r):
    x, ids = r(20, 12), torch.randint(20, (4, 7))
    flat, columns = ids.flatten(), torch.randint(12, (20, 5))
    yield F.embedding(ids, x, padding_idx=3) + x[ids] + x.index_select(0, flat).view(4, 7, 12)
    yield F.embedding_bag(ids, x) + F.embedding_bag(ids, x, mode="sum")
    yield x.gather(1, columns).sum() + x.scatter(1, columns, r(20, 5)) + x.scatter_add(1, columns, r(20, 5))
    yield x.index_add(0, flat, r(28, 12)) + x.index_put((flat,), r(28, 12)) + x.index_copy(0, flat, r(28, 12))
    yield x.index_put((flat,), r(28, 12), accumulate=True) + x.scatter_reduce(1, columns, r(20, 5), "amax")
    yield x.masked_scatter(x > 0, r(240)) + x[x > 0].sum() + x.tril().roll(2, 0).flip(1) + x.diag().sum()
    yield torch.cat([x[:3], x[::2]]).repeat(2, 1).sum() + torch.stack(x.chunk(2)).unfold(2, 4, 2).sum()
    (ids * 3 // 2 % 5 << 1 & 6).cumsum(0).float().histc(4), flat.bincount(), flat.unique(return_counts=True)
    F.one_hot(ids), ids.nonzero(), ids / 3, torch.searchsorted(flat.sort().values, ids), torch.isin(ids, flat)
    torch.arange(0, 5, 0.1, dtype=x.dtype), torch.linspace(-1, 1, 33), torch.full((3, 4), 0.1), torch.eye(3)


def losses(r):
    logits, target = r(24, 50) * 3, torch.randint(50, (24,))
    target[::5] = -100
    for reduction in ("mean", "none"):
        yield F.cross_entropy(logits, target, reduction=reduction)
        yield F.cross_entropy(logits, target, r(50).detach().abs(), label_smoothing=0.1, reduction=reduction)
    yield F.cross_entropy(r(2, 5, 6, 7), torch.randint(5, (2, 6, 7)))
    for name in LOSSES.split():
        yield getattr(F, name)(logits, r(24, 50).detach().sigmoid())
    yield F.binary_cross_entropy(r(24, 5).sigmoid(), r(24, 5).detach().sigmoid())
    yield F.kl_div(logits.log_softmax(1), r(24, 50).softmax(1), reduction="batchmean")


def layers(r):
    x = r(2, 7, 16)
    for kind in (nn.LSTM, nn.GRU):
        yield kind(16, 8, dtype=x.dtype)(x)[0]
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, dtype=x.dtype)
    yield layer(x)
    with torch.inference_mode():
        layer.eval()(x), F.linear(x[:, -2:], layer.linear1.weight).softmax(-1).to(torch.float64)
    with torch.autocast("cpu", torch.bfloat16):
        yield nn.Sequential(nn.Linear(16, 9), nn.GELU(), nn.Softmax(-1))(x.float())
    turns = torch.polar(torch.ones(7, 8), r(7, 8).float())
    yield torch.view_as_real(torch.view_as_complex(x.float().unflatten(-1, (8, 2))) * turns.conj())
    yield torch.fft.irfft(torch.fft.rfft(x.float())) + torch.cdist(x.float(), x.float()).sum()
    yield torch.linalg.solve_triangular(x[0, :, :7].float() + 9 * torch.eye(7), x[1].float(), upper=True)


def in_place(r):
    x, y = r(12, 10).detach(), r(12, 10).detach()
    x.T[::2].mul_(3).add_(y.T[1::2]).sigmoid_(), x[:, 3].zero_(), x[2:4].copy_(y[:1]), x.add_(x).clamp_(-1, 1)
    torch.add(x, y, out=x), torch.mm(x, y.T, out=x.new_empty(0)), torch.cumsum(x, 0, out=y.T.contiguous().T)
    torch.max(x, 1, out=(x.new_empty(12), torch.empty(12, dtype=torch.int64))), x.addmm_(y, y[:10], beta=0.5)
    x.uniform_(), F.dropout(x), torch.multinomial(x.float() + 1, 2)
    for kind in ("AdamW", "Adam", "SGD", "RMSprop", "Adagrad"):
        for how in ({"foreach": False}, {"foreach": True}, {"fused": True})[: 2 + (kind in ("AdamW", "SGD"))]:
            weights = [r(30, 9), r(9), r()]
            options = {"momentum": 0.9} if kind == "SGD" else {"eps": 1e-4}
            optimizer = getattr(torch.optim, kind)(weights, lr=0.01, weight_decay=0.1, **how, **options)
            for _ in range(2):
                for each in weights:
                    each.grad = torch.randn_like(each) * torch.randn_like(each) * 3
                nn.utils.clip_grad_norm_(weights, 9.0, foreach=how.get("foreach"))
                optimizer.step()
    return ()


def run(dtype):
    def r(*shape):
        return torch.randn(shape).to(dtype).requires_grad_()

    for group in (pointwise, reductions, products, images, indexing, losses, layers, in_place):
        for y in group(r):
            y.backward(torch.randn_like(y), retain_graph=True)
            yield y.detach()


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.save([y for name in sys.argv[1:] for y in run(getattr(torch, name))], "results.pt")
