known_failures:
  - &merge_empty_part
    case: merge_attention-*
    where: {empty: a, tokens: "> 0"}
    check: values
    versions: {torch: 2.13.0}
    reason: >-
      _SDPAMerger computes a - logsigmoid(a - b), which is NaN where the first part has no keys. If neither part
      has any, out is NaN too.
  - {<<: *merge_empty_part, where: {empty: tokens, tokens: "> 1"}}
  - {<<: *merge_empty_part, where: {empty: heads, tokens*heads: "> 1"}}
