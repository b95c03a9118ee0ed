known_failures:
  - case: weight_only_linear-*
    where: {format: int8, zeros: true, group_size: ">= in_features"}
    check: values
    versions: &tested {torchao: 0.18.0}
    reason: With one group in a row, Int8Tensor's product leaves out the zero points. Its dequantize uses them.

  - case: quantize-*
    where: {to: float8_e4m3fn, values: zero_rows}
    check: values
    message: got nan
    versions: *tested
    reason: A row of zeros gets a scale of 0, and then codes of 0 / 0.

  - case: block_quantize-*
    where: {format: [mxfp8, mxfp4], blocks: extreme}
    check: values
    sometimes: true
    versions: *tested
    reason: Where to_mx stores a scale of 2^-127, it divides by 2^-126. So those blocks come back halved.

  - case: quantize-*
    where: {hidden: 1, batch*seq: "> 1"}
    check: raised
    message: is invalid for input of size 1
    versions: *tested
    reason: Rows of one element leave no axis to reduce, which torch reads as all axes.

  - case: block_scaled_linear-*
    where: {format: mxfp4, out_features: 1}
    check: raised
    message: AssertionError
    versions: *tested
    reason: A transposed weight of one row counts as dense, so its codes are unpacked along the wrong axis.

  - &empty
    case: ["block_quantize-*", "block_scaled_linear-*"]
    where: {tokens: 0}
    check: raised
    sometimes: true
    versions: *tested
    reason: The quantisers and dequantize cannot work out the blocks of an empty tensor.
  - {<<: *empty, case: quantize-*, where: {batch*seq: 0}}

  - case: weight_only_linear-*
    where: {format: int8, dtype: float16, group_size: ">= in_features"}
    check: values
    message: inf, expected
    versions: *tested
    sometimes: true
    reason: With one group in a row, Int8Tensor multiplies by the plain codes in float16, and scales later.
