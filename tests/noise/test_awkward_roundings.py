"""Correct kernels on the inputs where their roundings add up, or are magnified."""

from dataclasses import replace

import pytest

from kconform.repro.lookup import case_from_id
from kconform.selfcheck.loading import load_known_kernels
from verdict.one_case import SUITES, check

# A part of the kernel's name, and the case.
AWKWARD = {
    "runs of like terms that cancel": (
        "sequential sums",
        "group_norm-test-float32-batch:1-groups:16-per_group:8-width:166-axes:1-grad:expanded_all-seed:1",
    ),
    "an unweighted gradient that underflows": (
        "the weight before the down product",
        "fused_moe-test-float16-tokens:32769-hidden:2-inter:4-experts:2-k:2-activation:silu-weights:normalized"
        "-dropped:last_slot-values:huge-seed:1",
    ),
    "weighted values that underflow": (
        "the weight before the down product",
        "fused_moe-test-float16-tokens:100-hidden:8-inter:8-experts:32-k:32-activation:silu-weights:normalized"
        "-values:tiny",
    ),
    "scores whose rounding is as large as the weights": (
        "eager steps",
        "attention-test-bfloat16-batch:2-heads:66-kv_heads:33-seq_q:1-seq_k:64-head_dim:2-scale:0.11-shift:-400"
        "-bias:keys-values:tiny_grad-seed:2083522189",
    ),
    "splits merged by their logs, beside values of zero": (
        "split keys",
        "attention_varlen-test-float32-sequences:9-heads:8-seq_q:8-seq_k:24-head_dim:6-causal-sharpness:8"
        "-shift:-120-values:zero_rows-seed:1421444523",
    ),
    "scores that hold slope * key": (
        "flash, sequential sums",
        "attention_varlen-test-float32-sequences:1-heads:2-seq_q:11-seq_k:7169-head_dim:2-causal-alibi"
        "-softcap:1.5-values:tiny-seed:1194434188",
    ),
    "taps that are added to the bias": (
        "like fla",
        "causal_conv1d-test-float32-seq:895-channels:1-width:16-bias-values:small-seed:34067569-forward",
    ),
    "a short sum of like weights": (
        "sequential sums",
        "moe_route-test-bfloat16-tokens:49-experts:496-k:58-score:softmax-bias:raised-groups:2-top_groups:1"
        "-renormalize-factor:16-nan_rows-values:tiny-seed:1052993700",
    ),
    "a lone row whose total is stored": (
        "eager steps",
        "linear_cross_entropy-test-float16-tokens:16-hidden:768-vocab:2-ignored:all_but_one-ignore_index:255"
        "-spread:0.25-plain-values:large-seed:1149554489",
    ),
    "equal values that are rounded once": (
        "in float32",
        "binary-test-float32-d5:15872-fn:remainder-b_along:one-a_dtype:float16-grad:expanded-seed:58",
    ),
    "huge scores of which many are equal": (
        "sequential sums",
        "softmax-test-float32-batch:1-seq:6-hidden:1056-infinities:scattered-shift:-10000000-rank:4"
        "-seed:263702598-forward",
    ),
    "like squares about an exact mean": (
        "sequential sums",
        "reduce-test-float32-d4:48-d5:2048-fn:var-dims:last-numbers:lowest-seed:84327588-forward",
    ),
    "whole powers of a negative base": (
        "in float32",
        "binary-test-float32-d1:2-d2:327-d4:9-fn:pow-a_along:d2-b_dtype:int64-numbers:special-values:huge"
        "-seed:2082870255",
    ),
    "runs of like terms at one address": (
        "last term first",
        "embedding-test-float32-d0:2-d4:60-d5:16-vocab:31-hidden:1-padding_idx:-1-picks:sorted-extremes"
        "-values:huge-grad:expanded_last-seed:19",
    ),
    "equal rows under one loss": (
        "float32 throughout",
        "linear_cross_entropy-test-float32-tokens:11-hidden:33-vocab:56-ignore_index:47-spread:0.1-shift:-12"
        "-values:tiny_grad-x:expanded-seed:234579475",
    ),
    "a split's mean whose terms cancel": (
        "the sink merged with stored splits",
        "attention-test-bfloat16-batch:8-heads:5-seq_q:23-seq_k:24-head_dim:1-causal-scale:0.11-window_right:2"
        "-alibi-sinks:near-return_lse-values:uneven_rows-seed:941428113",
    ),
    "keys that tie once their scores are stored": (
        "eager steps",
        "attention-test-bfloat16-batch:4-heads:7-seq_q:49-seq_k:96-head_dim:27-scale:0.11-sharpness:60"
        "-shift:-20000-values:outliers",
    ),
    "a state whose terms cancel when it is read": (
        "with a fast exp",
        "ssm_scan-test-float32-sequences:2-seq:40-heads:27-groups:9-head_dim:97-state_dim:2-d-decay:none"
        "-values:uneven_rows-seed:167087374-forward",
    ),
    "a heavy gate under a heavy upstream gradient": (
        "eager steps",
        "activation-test-float16-batch:16-seq:8-hidden:48-kind:silu-gated-rank:2-limit:10-alpha:0.6"
        "-values:heavy_end-seed:128335581",
    ),
    "a bias that cancels a sum in TF32": (
        "cuts its factors off",
        "conv-test-float32-batch:8-in_per_group:3-out_per_group:160-width:200-kernel_w:48-axes:1-stride_w:2"
        "-padding_w:1-dilation_w:4-bias-values:positive-seed:66500780",
    ),
    "equal squares halfway between two places of their sum": (
        "sequential sums",
        "rms_norm-test-float32-batch:32-seq:16-hidden:208-eps:1e-05-weight_offset:-0.3-values:flat_rows"
        "-seed:907344461",
    ),
    "odd squares that all tie, and round down": (
        "sequential sums",
        "reduce-test-float32-d1:8-d2:40-d5:128-fn:var-dims:d1_d2-numbers:lowest-values:negative-seed:1",
    ),
    "the targets' rows added up apart, with a common offset": (
        "torch's own",
        "linear_cross_entropy-test-float32-tokens:4727-hidden:3-vocab:1-spread:0.25-shift:-120-plain"
        "-values:offset-seed:226702161",
    ),
    "an enlarged pixel's gradient in one sum": (
        "torch's own",
        "interpolate-test-float32-batch:1-channels:1-width:1-out_height:16-out_width:217-mode:bilinear"
        "-values:large-grad:expanded_all-seed:710683971",
    ),
    "two runs of like terms, of which the last loses most": (
        "torch's own",
        "interpolate-test-float32-batch:768-channels:1-width:1-out_height:2-out_width:37-mode:nearest"
        "-grad:expanded_last-seed:409048831",
    ),
    "a rounded weight that lowers one row among zeros": (
        "the running sum in the rows' dtype",
        "moe_unpermute-test-float16-tokens:2-hidden:577-k:2-weights:normalized-dropped:most-values:positive"
        "-seed:1258878546",
    ),
    "a normalised key that lies along its query": (
        "token by token",
        "gated_delta_rule-test-float32-sequences:2-seq:1-heads:37-key_dim:16-value_dim:8-scale:0.37"
        "-normalize_qk-per_channel-decay:weak-values:offset-seed:1079067532",
    ),
    "a token deep in the kernel's chunk, and first in the model's": (
        "chunks of 48",
        "gated_delta_rule-test-bfloat16-sequences:5-seq:160-heads:16-key_heads:8-key_dim:1-value_dim:24"
        "-strength:full-lengths:equal-initial_state-values:large-seed:1117375621-forward",
    ),
    "a tie that leaves a router no scores to divide by": (
        "ties to the first",
        "moe_route-test-bfloat16-tokens:960-experts:256-k:8-score:sigmoid-bias:wide-groups:8-top_groups:4"
        "-renormalize-factor:2.5-logits:tied-shift:-200-values:outliers-seed:472838486",
    ),
    "a repeated key in TF32": (
        "cuts its factors off",
        "gated_delta_rule-test-float32-seq:64-heads:2-key_dim:2-value_dim:9-scale:0.37-decay:weak-strength:full"
        "-repeated_keys-lengths:equal-initial_state-final_state_grad-values:tiny-seed:905151418",
    ),
}


@pytest.fixture(scope="module")
def correct():
    return [each for each in load_known_kernels(SUITES) if not each.faulty]


@pytest.mark.parametrize(("name", "case_id"), AWKWARD.values(), ids=AWKWARD)
def test_a_correct_kernel_passes(correct, name, case_id):
    op = SUITES.op(case_id.partition("-")[0])
    (kernel,) = (each.kernel for each in correct if each.kernel.op == op.name and name in each.name)
    # A quick stage may overrate the noise, and pass what the final limits would not.
    case = replace(case_from_id(op, case_id), final_limits=True)
    result = check(kernel.function, case, reduced=kernel.reduced)
    assert result["status"] == "passed", result["message"]


def from_the_bias(x, weight, bias):
    total = bias
    for column in range(x.shape[-1]):
        total = total + x[..., column, None] * weight[:, column]
    return total


def test_a_sum_may_start_from_a_bias_that_dwarfs_its_terms():
    def ffn(x, up_weight, down_weight, activation, up_bias, down_bias):
        return from_the_bias(from_the_bias(x, up_weight, up_bias).relu(), down_weight, down_bias)

    case_id = (
        "ffn-test-float32-batch:1-seq:64-hidden:1024-inter:2-activation:relu-up_bias-down_bias-values:small"
        "-forward"
    )
    result = check(ffn, case_from_id(SUITES.op("ffn"), case_id))
    assert result["status"] == "passed", result["message"]
