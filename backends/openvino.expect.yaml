known_failures:
  - &rounded_eps
    case: layer_norm-*
    where: {dtype: float16, rank: 4, eps: "< 0.00000003", values: [tiny, zero_rows]}
    check: values
    versions: &tested {openvino: 2026.5.1}
    reason: At rank 4, MVN rounds eps to float16. A small one becomes 0, so a constant row gives NaN.
  # Whether a row's variance is near eps depends on the values drawn.
  - <<: *rounded_eps
    where: {dtype: float16, rank: 4, eps: "< 1e-5", values: [small, tiny, zero_rows, flat_rows, uneven_rows]}
    sometimes: true

  - case: cast-*
    where: {to: bfloat16, dtype: [float16, float32, int32]}
    check: values
    message: it must be exact
    # Processors with an instruction for it round rightly.
    sometimes: true
    versions: *tested
    reason: Convert rounds up to bfloat16 only if the last kept bit is odd. So 254.75 becomes 254, not 255.

  - case: unary-*
    where: {fn: exp}
    check: values
    message: got inf
    sometimes: true
    versions: *tested
    reason: Exp overflows from about 88.4, though its result fits up to 88.7.

  - case: binary-*
    where: {fn: remainder}
    check: values
    sometimes: true
    versions: *tested
    reason: FloorMod is a − b·trunc(a / b) with a rounded quotient, so 1 mod 0.1 is 0, not 0.09999999.

  - &no_visible_key
    case: attention-*
    where: {causal: true, seq_q: "> seq_k"}
    check: values
    message: expected 0.0
    sometimes: true
    versions: *tested
    reason: A query that sees no key gives NaN or other numbers, not zeros.
  - {<<: *no_visible_key, where: {empty_rows: true}}
  - {<<: *no_visible_key, where: {seq_k: 0}}

  - case: embedding-*
    where: {d0*d1*d2*d3*d4*d5: 0}
    check: crashed
    sometimes: true
    versions: *tested
    reason: Gather kills the process with SIGFPE when there are no ids.
