known_failures:
  - case: cross_entropy-*
    where: {target: [stepped, expanded, expanded_last, expanded_all], tokens: "> 1"}
    check: values
    sometimes: true
    reason: The Triton kernel takes the logits' stride, but reads the labels as if they were dense.
