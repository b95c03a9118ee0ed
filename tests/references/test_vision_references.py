"""Products, convolutions, group norms and resizing, against numpy and torch's own kernels."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from reference_calls import assert_same_with_gradients, random, reference
from torch.testing import assert_close


@pytest.mark.parametrize(("a", "b"), [((4,), (4,)), ((4,), (2, 4, 3)), ((2, 1, 5, 4), (3, 4, 6))])
def test_batched_matmul(a, b):
    a, b = random(*a).detach(), random(*b).detach()
    assert_close(reference("batched_matmul", a, b), torch.as_tensor(np.matmul(a.numpy(), b.numpy())))


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("groups", [1, 3])
def test_conv(axes, groups):
    x, weight = random(2, 6, *(7, 9, 8)[:axes]), random(9, 6 // groups, *(3, 2, 1)[:axes])
    bias, geometry = random(9), ((2, 1, 3)[:axes], (1, 4, 0)[:axes], (2, 3, 1)[:axes], groups)
    expected = getattr(F, f"conv{axes}d")(x, weight, bias, *geometry)
    assert_same_with_gradients(reference("conv", x, weight, *geometry, bias), expected, (x, weight, bias))


def test_conv_is_exact_on_integers_that_no_float_holds():
    x, weight = torch.tensor([[[2**60 + 1, 3, 5]]]), torch.tensor([[[2, -1]]])
    assert reference("conv", x, weight, (1,), (0,), (1,), 1).tolist() == [[[2**61 - 1, 1]]]


@pytest.mark.parametrize("pixels", [(), (5,), (3, 4), (2, 3, 2)])
def test_group_norm(pixels):
    x, weight, bias = random(2, 12, *pixels), random(12), random(12)
    got, expected = reference("group_norm", x, 3, weight, bias, 0.1), F.group_norm(x, 3, weight, bias, 0.1)
    assert_same_with_gradients(got, expected, (x, weight, bias))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("align_corners", [None, True])
@pytest.mark.parametrize("antialias", [False, True])
def test_filtered_resizing(mode, align_corners, antialias):
    options = {"mode": mode, "align_corners": align_corners, "antialias": antialias}
    for extents, size in itertools.product([(1, 2), (5, 17)], [(1, 3), (5, 4), (12, 40)]):
        x = random(2, 3, *extents)
        got, expected = reference("interpolate", x, size, **options), F.interpolate(x, size, **options)
        assert_same_with_gradients(got, expected, (x,))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiased_resizing_to_one_column_is_that_to_one_row_turned(mode):
    """torch is wrong on the first."""
    x = random(1, 2, 5, 7)
    turned = F.interpolate(x.mT.contiguous(), (1, 3), mode=mode, antialias=True).mT
    assert_same_with_gradients(reference("interpolate", x, (3, 1), mode, antialias=True), turned, (x,))


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_nearest_resizing(axes):
    x, size = random(2, 3, *(5, 11, 3)[:axes]), (8, 7, 4)[:axes]
    assert_same_with_gradients(reference("interpolate", x, size, "nearest"), F.interpolate(x, size), (x,))
