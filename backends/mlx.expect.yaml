known_failures:
  - &no_visible_key
    case: attention-*
    where: {causal: true, seq_q: "> seq_k"}
    check: values
    message: expected 0.0
    sometimes: true
    reason: A query that sees no key gives the mean of the values, not zeros.
  - {<<: *no_visible_key, where: {empty_rows: true}}
  - {<<: *no_visible_key, where: {window_right: "< -1"}}
  - {<<: *no_visible_key, where: {window_right: ">= 0", seq_q: "> seq_k"}}
