"""The general ops, against numpy."""

import numpy as np
import pytest
import torch
from reference_calls import reference
from torch.testing import assert_close

NUMPY_NAMES = {"neg": "negative", "sub": "subtract", "mul": "multiply", "div": "divide", "pow": "power"}
NUMPY_NAMES |= {"eq": "equal", "lt": "less"}


def numbers(*shape):
    return 3 * torch.randn(shape, dtype=torch.float64)


def assert_like(got, expected):
    assert_close(got, torch.as_tensor(expected), equal_nan=True)


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(
    "fn", ["exp", "log", "log1p", "expm1", "sqrt", "sin", "tanh", "neg", "floor", "round"]
)
def test_unary(fn):
    x = torch.cat([numbers(50), torch.tensor([0, -0.0, 0.5, 1.5, 2.5, -1, np.inf, -np.inf, np.nan])])
    assert_like(reference("unary", x, fn), getattr(np, NUMPY_NAMES.get(fn, fn))(x.numpy()))


@pytest.mark.parametrize(
    "fn", ["sub", "mul", "div", "pow", "maximum", "remainder", "floor_divide", "eq", "lt"]
)
@pytest.mark.parametrize("whole", [False, True])
def test_binary(fn, whole):
    a, b = numbers(4, 1, 5), numbers(3, 1)
    if whole:
        a, b = a.long(), torch.tensor([[2], [3], [1 if fn == "pow" else -4]])
    assert_like(reference("binary", a, b, fn), getattr(np, NUMPY_NAMES.get(fn, fn))(a.numpy(), b.numpy()))


@pytest.mark.parametrize("keepdim", [False, True])
def test_reduce(keepdim):
    x, options = numbers(3, 4, 5), {"axis": (-1, 0), "keepdims": keepdim}
    expected = {fn: getattr(np, fn)(x.numpy(), **options) for fn in ("sum", "mean", "amax", "amin")}
    expected["var"] = x.numpy().var(ddof=1, **options)
    expected["logsumexp"] = np.log(np.exp(x.numpy()).sum(**options))
    for fn, values in expected.items():
        assert_like(reference("reduce", x, fn, (-1, 0), keepdim), values)


def test_ties_go_to_the_first():
    x = torch.randint(3, (6, 40)).double()
    assert_like(reference("reduce", x, "argmax", (1,), False), x.numpy().argmax(1))
    assert_like(reference("sort", x, 1, True, True)[1], (-x).numpy().argsort(1, kind="stable"))
    assert_like(reference("topk", x, 2, 0, False)[0], np.sort(x.numpy(), 0)[:2])


def test_indexing():
    x, index, source = numbers(4, 6), torch.tensor([5, 0, 5]), numbers(4, 3)
    added = x.numpy().copy()
    np.add.at(added, (slice(None), index.numpy()), source.numpy())
    assert_like(reference("index_add", x, 1, index, source), added)
    assert_like(reference("gather", x, 1, index.expand(2, 3)), x.numpy()[:2, index.numpy()])


def test_the_padding_row_is_read_but_gets_no_gradient():
    weight = numbers(4, 2).requires_grad_()
    rows = reference("embedding", torch.tensor([3, 1, 1, 3]), weight, -1)
    rows.sum().backward()
    assert torch.equal(rows, weight[[3, 1, 1, 3]]) and weight.grad[:, 0].tolist() == [0, 2, 0, 0]
