known_failures:
  - case: merge_attention-*
    where: {spread: "> 30", tokens: "> 0"}
    check: values
    sometimes: true
    versions: {deepspeed: 0.20.3}
    reason: >-
      update_out_and_lse computes a + log1p(exp(b - a)). Where b is over 88.7 above a, exp overflows: lse is
      infinite and out is zero.

  - &merge_empty_part
    case: merge_attention-*
    where: {empty: a, tokens: "> 0"}
    check: values
    versions: {deepspeed: 0.20.3}
    reason: update_out_and_lse computes a + log1p(exp(b - a)), which is NaN where the first part has no keys.
  - {<<: *merge_empty_part, where: {empty: tokens, tokens: "> 1"}}
  - {<<: *merge_empty_part, where: {empty: heads, tokens*heads: "> 1"}}
