"""Block formats, against values worked out from the formats' definitions."""

import pytest
import torch
from reference_calls import reference
from torch.testing import assert_close

E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
BLOCKS = {"fp8": 128, "mxfp8": 32, "mxfp4": 32, "nvfp4": 16}


def nibbles(packed):
    return torch.tensor(
        [[half for byte in row for half in (byte % 16, byte // 16)] for row in packed.tolist()]
    )


def decoded(codes, scales, format):
    if codes.dtype == torch.uint8:
        codes = torch.tensor([*E2M1, *(-each for each in E2M1)])[nibbles(codes)]
    steps = 2.0 ** (scales.double() - 127) if scales.dtype == torch.uint8 else scales.double()
    return codes.double() * steps.repeat_interleave(BLOCKS[format], 1)[:, : codes.shape[1]]


@pytest.mark.parametrize(
    ("format", "options", "scale"),
    [
        ("fp8", {}, 14 / 448),
        ("fp8", {"round_up": True}, 2**-5),
        ("mxfp8", {}, 127 + 3 - 8),
        ("mxfp4", {}, 127 + 3 - 2),
        ("mxfp4", {"round_up": True}, 127 + 2),
        ("nvfp4", {}, 2.25),
        ("nvfp4", {"global_scale": torch.tensor(0.001)}, 448),
    ],
)
def test_the_scale_of_a_block_whose_peak_is_14(format, options, scale):
    x = torch.linspace(-14, 3, BLOCKS[format], dtype=torch.float64)[None]
    assert reference("block_quantize", x, format, **options)[1].tolist() == [[scale]]


def test_four_bit_codes_are_the_nearest_and_saturate():
    x = torch.zeros(1, 32, dtype=torch.float64)
    x[0, :6] = torch.tensor([7.9, -0.3, 0.2, 2.6, -4.9, 1.3])
    got = decoded(*reference("block_quantize", x, "mxfp4"), "mxfp4")
    assert got[0, :6].tolist() == [6, -0.5, 0, 3, -4, 1.5]


@pytest.mark.parametrize("format", BLOCKS)
def test_a_product_of_codes_is_that_of_their_values(format):
    width = 160
    x, weight = torch.randn(3, width, dtype=torch.float64), torch.randn(130, width, dtype=torch.float64)
    x_codes, x_scale = reference("block_quantize", x, format)
    codes, scale = reference("block_quantize", weight, format, square=format == "fp8")
    by_row = scale.repeat_interleave(128, 0)[:130] if format == "fp8" else scale
    rows, columns = decoded(x_codes, x_scale, format), decoded(codes, by_row, format)
    assert (rows - x).norm() < 0.2 * x.norm() and (columns - weight).norm() < 0.2 * weight.norm()
    got = reference("block_scaled_linear", x_codes, codes, x_scale, scale, format, torch.float32)
    assert_close(got, rows @ columns.T)


@pytest.mark.parametrize(("format", "middle"), [("int4", 8), ("int8", 128)])
@pytest.mark.parametrize("with_zeros", [False, True])
def test_integer_weights(format, middle, with_zeros):
    stored = torch.randint(256, (5, 24), dtype=torch.uint8)
    codes = nibbles(stored) if format == "int4" else stored.long()
    x, scales = (torch.randn(size, dtype=torch.float64) for size in [(2, codes.shape[1]), (5, 3)])
    zeros, group = torch.randint(16, (5, 3), dtype=torch.uint8), codes.shape[1] // 3
    centred = codes - (zeros.repeat_interleave(group, 1) if with_zeros else middle)
    got = reference("weight_only_linear", x, stored, scales, format, group, zeros if with_zeros else None)
    assert_close(got, x @ (centred * scales.repeat_interleave(group, 1)).T)


def test_each_group_of_rows_meets_its_own_expert():
    x, weight = torch.randint(-128, 128, (5, 7)).double(), torch.randint(-128, 128, (3, 4, 7)).double()
    x_scale, weight_scale, experts = torch.rand(5).double(), torch.rand(3, 4).double(), [0, 0, 2, 2, 2]
    sizes = torch.tensor([2, 0, 3])
    got = reference("scaled_grouped_linear", x, weight, x_scale, weight_scale, sizes, torch.float32)
    assert_close(got, torch.einsum("tk,tnk,t,tn->tn", x, weight[experts], x_scale, weight_scale[experts]))
