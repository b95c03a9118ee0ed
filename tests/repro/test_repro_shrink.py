import pytest

from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from repro.planted import ROWS, repro

CASE = f"rms_norm-a-float16-{ROWS}"
BUSY = f"{CASE}-eps:1e-05-rank:4-values:large-x:padded-grad:stepped-after-seed:3"
SMALLEST = "rms_norm-shrunk-float32-batch:1-seq:1-hidden:{}-forward\n"


def test_all_that_does_not_matter_goes(vendor):
    ran = vendor.repro("tail", BUSY, "--shrink")
    ran.expect(1, SMALLEST.format(65), "What matters\n  fails at hidden 65, passes at 64\n\n")
    file = vendor.write("shrunk.yaml", ran.text.partition("As a case file:")[2])
    (case,) = load_cases(Suites(), Selection([file]))
    assert case.id + "\n" == SMALLEST.format(65)


def test_what_matters_stays(vendor):
    vendor.repro("strides", f"{CASE}-x:stepped-weight:offset", "--shrink").expect(
        1, "-x:stepped-forward\n", "fails with x stepped, passes with it contiguous"
    )
    vendor.repro("remembers", f"{CASE}-after-forward", "--shrink").expect(1, "-after-forward\n")


def test_sizes_that_the_kernel_refuses_are_stepped_over(vendor):
    vendor.repro("aligned", CASE, "--shrink").expect(1, SMALLEST.format(48), "at hidden 48, passes at 40")


def test_it_keeps_to_the_same_exception(vendor):
    vendor.repro("raises", CASE, "--shrink").expect(1, SMALLEST.format(21), "at hidden 21, passes at 20")


def test_state_left_by_an_earlier_trial_does_not_mislead_it(vendor):
    vendor.repro("primed", CASE, "--shrink").expect(1, SMALLEST.format(31))


def test_a_crash_shrinks(vendor):
    vendor.repro("crashes", BUSY, "--shrink").expect(1, SMALLEST.format(2), "SIGSEGV", "passes at 1")


@pytest.mark.slow
def test_a_hang_shrinks(vendor):
    case = "rms_norm-a-float32-batch:1-seq:2-hidden:12-forward"
    vendor.repro("hangs", case, "--shrink", "--timeout", 2).expect(1, SMALLEST.format(5), "Result: timeout")


@pytest.mark.slow
def test_a_case_across_ranks_shrinks(vendor):
    case = "all_reduce-a-float32-ranks:4-rows:9-hidden:5"
    vendor.repro("sums", case, "--shrink").expect(
        1, "ranks:3-rows:1\n", "step 2, every rank", "fails at ranks 3, passes at 2"
    )


def test_tied_sizes_keep_their_constraints(vendor):
    vendor.write(
        "a suite/backends/grouped.py",
        """
        import torch
        from kconform import Backend

        backend = Backend("grouped")

        @backend.kernel("attention")
        def attention(q, k, v, scale, causal=False):
            k, v = (each.repeat(1, q.shape[1] // k.shape[1], 1, 1) for each in (k, v))
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, scale=scale)
        """,
    )
    case = "attention-a-float32-batch:2-heads:12-kv_heads:3-seq_q:9-head_dim:8-forward"
    repro("--backend", "grouped", "--suite", vendor.suite, case, "--shrink").expect(
        1, "{batch: 1, heads: 4, kv_heads: 2, seq_q: 1, seq_k: 1, head_dim: 1}"
    )


def test_the_budget_is_kept_and_a_pass_is_left_alone(vendor):
    vendor.repro("tail", CASE, "--shrink", "--budget", "1e-9").expect(1, "the time ran out", "hidden: 200")
    vendor.repro("right", CASE, "--shrink").expect(0, "nothing to shrink")
