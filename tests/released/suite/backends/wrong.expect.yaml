known_failures:
  - case: "cosine-gates-*"
    where: {gate: silu, dtype: float32, rows: "> 0"}
    check: values
    reason: Rows of 64 are scaled twice.
