known_failures:
  - &empty
    case: attention-*
    where: {batch: 0}
    check: raised
    message: must be greater than 0
    versions: {onnxruntime: 1.32.0}
    devices: cpu
    reason: Attention refuses an empty batch or sequence, which the ONNX operator allows.
  - {<<: *empty, where: {seq_q: 0}}
  - {<<: *empty, where: {seq_k: 0}}

  - case: attention-*
    where: {dtype: float16, sharpness: "> 65504"}
    check: values
    message: got nan
    versions: {onnxruntime: 1.32.0}
    devices: cpu
    reason: Attention keeps float16 scores in float16, so a score past 65504 turns its row into NaN.

  - &through_float64
    case: binary-*
    where: {dtype: int64, fn: pow}
    check: values
    message: it must be exact
    versions: &tested {onnxruntime: 1.32.0}
    devices: cpu
    sometimes: true
    reason: Pow and ReduceSum take int64 through float64, so results past 2^53 lose their last digits.
  - {<<: *through_float64, case: reduce-*, where: {dtype: int64, fn: sum}}

  - case: cast-*
    where: {from_float8: true, to: bool}
    check: values
    message: got 1.0, expected 0.0
    versions: *tested
    devices: cpu
    sometimes: true
    reason: Cast reads float8's −0 as true.

  # In a group of few elements, the mean is often far larger than the spread.
  - &cancelled
    case: group_norm-*
    where: {values: offset}
    check: values
    versions: *tested
    sometimes: true
    reason: GroupNormalization takes the variance as E[x²] − E[x]², which cancels if the mean is large.
  - {<<: *cancelled, where: {dtype: float32, per_group*height*width: "<= 8"}}
  - {<<: *cancelled, where: {dtype: float32, axes: 0, per_group: "<= 8"}}

  - case: group_norm-*
    where: {batch: 0}
    check: raised
    message: Reshape node
    versions: *tested
    reason: GroupNormalization cannot reshape an empty batch into its groups.
