known_failures:
  - &no_visible_key
    case: attention-*
    where: {causal: true, seq_q: "> seq_k"}
    check: values
    message: expected 0.0
    sometimes: true
    versions: &tested {jax: 0.10.2}
    reason: A query that sees no key gives the mean of the values, not zeros.
  - {<<: *no_visible_key, where: {empty_rows: true}}
  - {<<: *no_visible_key, where: {window_right: "< -1"}}
  - {<<: *no_visible_key, where: {window_right: ">= 0", seq_q: "> seq_k"}}

  - case: softmax-*
    where: {dtype: &half [float16, bfloat16]}
    check: values
    sometimes: true
    versions: *tested
    reason: x − max is rounded to 16 bits. In bfloat16, small probabilities are then off by up to a quarter.

  - &scattered_sums
    case: [embedding-*, gather-*]
    where: {dtype: *half, backward: true}
    check: gradients
    sometimes: true
    versions: *tested
    reason: The terms of a repeated index are added up in 16 bits. In bfloat16, a sum of ones stops at 256.
  - {<<: *scattered_sums, case: index_add-*, where: {dtype: *half}, check: values}

  - case: cumsum-*
    where: {dtype: *half}
    check: [values, gradients]
    sometimes: true
    versions: *tested
    reason: The partial sums of its tree are stored in 16 bits. In bfloat16, 256 + 1 − 256 gives 0.

  - case: binary-*
    where: {dtype: *half, fn: floor_divide}
    check: values
    sometimes: true
    versions: *tested
    reason: a − fmod(a, b) is rounded to 16 bits before it is divided.

  - case: binary-*
    where: {dtype: [int64, int32, int8], fn: pow, numbers: special}
    check: values
    sometimes: true
    versions: *tested
    reason: A negative power of an integer gives an arbitrary number.

  - case: reduce-*
    where: {dtype: float16, fn: logsumexp, d0*d1*d2*d3*d4*d5: "> 65504"}
    check: values
    message: got inf
    sometimes: true
    versions: *tested
    reason: logsumexp stores its sum of exponentials in float16, which overflows.

  - case: unary-*
    where: {dtype: float16, fn: sigmoid}
    check: values
    message: got 0.0
    sometimes: true
    versions: *tested
    reason: exp(−x) is stored in float16, so the sigmoid is 0 below about −11.1.
