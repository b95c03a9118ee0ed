"""The training ops and the fused quantisers against torch's layers and optimiser."""

import pytest
import torch
import torch.nn.functional as F
from reference_calls import assert_same_with_gradients, random, reference
from torch.testing import assert_close

from kconform.contract import Peers

GATES = {"relu": F.relu, "silu": F.silu, "gelu": F.gelu, "gelu_tanh": torch.nn.GELU("tanh")}


@pytest.mark.parametrize(("ignore_index", "softcap"), [(-100, None), (0, None), (-100, 1.5)])
def test_the_fused_loss_is_a_linear_layer_and_a_mean_loss(ignore_index, softcap):
    x, weight, target = random(6, 5), random(9, 5), torch.tensor([8, ignore_index, 0, 3, ignore_index, 3])
    logits = F.linear(x, weight)
    logits = torch.tanh(logits / softcap) * softcap if softcap else logits
    assert_same_with_gradients(
        reference("linear_cross_entropy", x, weight, target, ignore_index, softcap),
        F.cross_entropy(logits, target, ignore_index=ignore_index),
        (x, weight),
    )


@pytest.mark.parametrize(("betas", "eps", "decay"), [((0.9, 0.999), 1e-8, 0.0), ((0.0, 0.5), 0.1, 0.3)])
def test_adamw_follows_the_optimiser_step_by_step(betas, eps, decay):
    theirs = random(4, 7)
    optimizer = torch.optim.AdamW([theirs], 0.1, betas, eps, decay)
    param, moments = theirs.detach().clone(), (torch.zeros_like(theirs),) * 2
    for step in range(1, 5):
        theirs.grad = torch.randn_like(theirs)
        optimizer.step()
        param, *moments = reference("adamw", param, theirs.grad, *moments, step, 0.1, *betas, eps, decay)
        state = optimizer.state[theirs]
        assert_close((param, *moments), (theirs, state["exp_avg"], state["exp_avg_sq"]))


def assert_quantised(codes, scale, values, to):
    assert_close(scale, values.abs().amax(-1) / (127 if to == torch.int8 else torch.finfo(to).max))
    if to == torch.int8:
        rows, zeros = values.float(), torch.zeros(len(values), dtype=torch.int32)
        expected = torch.fake_quantize_per_channel_affine(rows, scale.float(), zeros, 0, -127, 127)
        assert_close((codes * scale[:, None]).float(), expected)
    else:
        assert torch.equal(codes.double(), (values / scale[:, None]).to(to).double())


@pytest.mark.parametrize("to", [torch.int8, torch.float8_e4m3fn])
def test_the_norm_of_the_sum_is_quantised(to):
    x, residual, weight = (each.detach() for each in (random(3, 20), random(3, 20), random(20)))
    codes, scale, total = reference("add_rms_norm_quantize", x, residual, weight, 0.5, to)
    assert_close(total, x + residual)
    assert_quantised(codes, scale, F.rms_norm(x + residual, (20,), weight, 0.5), to)


@pytest.mark.parametrize("to", [torch.int8, torch.float8_e4m3fn])
@pytest.mark.parametrize("kind", GATES)
def test_the_gated_activation_is_quantised(kind, to):
    x = random(3, 40).detach()
    assert_quantised(*reference("activation_quantize", x, kind, to), GATES[kind](x[:, :20]) * x[:, 20:], to)


def test_every_rank_norms_the_sum_of_all():
    parts, residual, weight = random(3, 4, 8), random(4, 8), random(8)
    total = parts.sum(0) + residual
    for rank, x in enumerate(parts):
        group = Peers(rank, [{"x": each} for each in parts])
        got = reference("all_reduce_rms_norm", x, residual, weight, 0.5, group, weight_offset=1.0)
        assert_close(got, (F.rms_norm(total, (8,), weight + 1, 0.5), total))


def test_the_ranks_rows_make_up_the_unsplit_layer():
    x, weight = random(6, 12), random(5, 12)
    shards = [{"x": a, "weight": b} for a, b in zip(x.chunk(3, 1), weight.chunk(3, 1), strict=True)]
    rows = [
        reference("linear_reduce_scatter", **own, group=Peers(rank, shards))
        for rank, own in enumerate(shards)
    ]
    assert_close(torch.cat(rows), F.linear(x, weight))
