"""The sparse indexer against loops, and what its judge accepts and says."""

import pytest
import torch

from verdict.one_case import SUITES, check, make_case

OP = SUITES.op("sparse_indexer")
SHAPES = {"tokens": 20, "keys": 24, "heads": 3, "head_dim": 16, "top": 8}


@pytest.mark.parametrize(("tokens", "keys", "top"), [(6, 6, 3), (2, 9, 4), (7, 4, 6)])
def test_the_reference_takes_the_best_visible_keys(tokens, keys, top):
    torch.manual_seed(0)
    q, k, weights = (torch.randn(shape).double() for shape in ((tokens, 24, 5), (keys, 5), (tokens, 24)))
    for token, ids in enumerate(OP.compute(q, k, weights, top).tolist()):
        scores = {
            key: sum(
                weight * max(head @ k[key], 0) for head, weight in zip(q[token], weights[token], strict=True)
            )
            for key in range(token + keys - tokens + 1)
        }
        best = sorted(scores, key=scores.get, reverse=True)[:top]
        assert ids == best + [-1] * (top - len(best))


def with_row(row, change):
    def kernel(q, k, weights, top):
        ids = OP.compute(q.double(), k.double(), weights.double(), top)
        ids[row] = torch.tensor(change(ids[row].tolist()))
        return ids.short()

    return check(kernel, make_case("sparse_indexer", shapes=SHAPES))


def test_any_order_and_any_integer_dtype_pass():
    assert with_row(0, lambda ids: ids[::-1])["status"] == "passed"


@pytest.mark.parametrize(
    ("row", "change", "message"),
    [
        (19, lambda ids: [24, *ids[1:]], "Row 19 holds 24, which is neither -1 nor one of the 24 keys"),
        (0, lambda ids: [*ids[:-1], -2], "Row 0 holds -2, which is neither"),
        (0, lambda ids: [*ids[:-1], 5], "Row 0 holds the future key 5: its token sees only 5 keys"),
        (0, lambda ids: [0, 1, 2, 3, 3, -1, -1, -1], "Row 0 holds key 3 more than once"),
        (0, lambda ids: [-1, *ids[1:]], "Row 0 has -1 in 4 places, not in 3"),
        (19, lambda ids: [min(set(range(24)) - set(ids)), *ids[1:]], "Rounding explains a gap of"),
    ],
)
def test_a_wrong_row_is_named_with_its_fault(row, change, message):
    result = with_row(row, change)
    assert result["check"] == "values"
    assert "1 of 20 rows" in result["message"] and message in result["message"]


def objection(second_key, chosen, first_key=1.0):
    """One token with one head of one channel, so a key is its own score."""
    q, k = torch.ones(1, 1, 1).double(), torch.tensor([[first_key], [second_key]]).double()
    return OP.own_judge.function({"ids": torch.tensor([[chosen]])}, q=q, k=k, weights=q[0], top=1)


def test_keys_that_the_relu_ties_both_pass():
    assert objection(-5.0, 0, first_key=-1.0) is None and objection(-5.0, 1, first_key=-1.0) is None


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_only_a_lead_within_the_rounding_of_the_dtype_may_be_missed(dtype):
    last_place = torch.finfo(dtype).eps
    assert objection(1 + last_place, 0) is None
    assert "lacks key 1" in objection(1 + 17 * last_place, 0)
