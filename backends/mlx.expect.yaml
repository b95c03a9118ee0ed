known_failures:
  - &no_visible_key
    case: attention-*
    where: {causal: true, seq_q: "> seq_k"}
    check: values
    message: expected 0.0
    sometimes: true
    versions: &tested {mlx: 0.32.5}
    reason: A query that sees no key gives the mean of the values, not zeros.
  - {<<: *no_visible_key, where: {empty_rows: true}}
  - {<<: *no_visible_key, where: {window_right: "< -1"}}
  - {<<: *no_visible_key, where: {window_right: ">= 0", seq_q: "> seq_k"}}

  - &overflow
    case: attention-*
    where: {dtype: float16, sharpness: "> 65504"}
    check: values
    message: got nan
    sometimes: true
    versions: *tested
    reason: On the CPU, the scores and their gradients are stored in float16, and overflow past 65504.
  - {<<: *overflow, where: {dtype: float16, values: huge}, check: gradients, message: "inf, expected"}

  - case: cumsum-*
    where: {dtype: &half [float16, bfloat16]}
    check: [values, gradients]
    sometimes: true
    versions: *tested
    reason: The running sum is kept in 16 bits. In bfloat16, a sum of ones stops at 256.

  - case: embedding-*
    where: {dtype: *half, backward: true, d0*d1*d2*d3*d4*d5: "> 64"}
    check: gradients
    sometimes: true
    versions: *tested
    reason: The gradients of a repeated id are added up in 16 bits.

  - case: reduce-*
    where: {dtype: float16, fn: [mean, logsumexp]}
    check: values
    sometimes: true
    versions: *tested
    reason: The sum is stored in float16, and overflows.

  - case: reduce-*
    where: {dtype: *half, fn: var}
    check: values
    sometimes: true
    versions: *tested
    reason: The mean and the sum of squares are stored in 16 bits. So a variance is lost, or overflows.

  - &rounded_quotient
    case: binary-*
    where: {dtype: *half, fn: floor_divide}
    check: values
    sometimes: true
    versions: *tested
    reason: a / b is rounded to 16 bits before its floor is taken, which may then be 1 too high.
  - {<<: *rounded_quotient, where: {dtype: *half, fn: remainder}, check: gradients, message: "grad b:"}

  - &squared_divisor
    case: binary-*
    where: {dtype: float16, fn: div}
    check: gradients
    message: "grad b:"
    sometimes: true
    versions: *tested
    reason: The backward squares the divisor in float16, which overflows past 256 and underflows too.
  - {<<: *squared_divisor, case: unary-*, where: {dtype: float16, fn: reciprocal}, message: "grad x:"}

  - case: binary-*
    where: {fn: [maximum, minimum]}
    check: gradients
    sometimes: true
    versions: *tested
    reason: At a tie, b gets the whole gradient. torch gives half to each.

  - case: binary-*
    where: {dtype: [int64, int32, int8], fn: pow, numbers: special}
    check: values
    sometimes: true
    versions: *tested
    reason: A negative power of an integer is 0, even that of −1.

  - case: unary-*
    where: {fn: exp}
    check: values
    message: got inf
    sometimes: true
    versions: *tested
    reason: exp overflows from about 88.4, though its result fits up to 88.7.

  - case: unary-*
    where: {dtype: float16, fn: sigmoid, numbers: [range, special]}
    check: values
    message: got 0.0
    sometimes: true
    versions: *tested
    reason: exp(−x) is stored in float16, so the sigmoid is 0 below about −11.1.

  - &empty
    case: reduce-*
    where: {fn: [argmax, logsumexp], d0*d1*d2*d3*d4*d5: 0}
    check: raised
    sometimes: true
    versions: *tested
    reason: argmax and logsumexp refuse an empty array, even if the reduced axis is not empty.
  - {<<: *empty, case: sample-*, where: {batch: 0}}
