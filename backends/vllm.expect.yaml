# All are of the CPU build.
known_failures:
  - case: "*"
    where: {dtype: bfloat16}
    check: values
    message: rounded toward zero
    sometimes: true
    devices: &avx2 "CPU (x86_64, AVX2)"
    versions: &release {vllm: "~=0.35.0"}
    reason: Without AVX512-BF16, a float32 result becomes bfloat16 by dropping its low bits.

  - &misaligned_norm
    case: add_rms_norm-*
    where: {dtype: [float16, bfloat16], x: offset}
    check: crashed
    sometimes: true
    devices: *avx2
    versions: *release
    reason: Vectors of 16-bit numbers are loaded from any address, but stored as though it were a multiple of 16.
  - {<<: *misaligned_norm, where: {dtype: [float16, bfloat16], residual: offset}}

  - case: [paged_attention-*, paged_prefill-*]
    check: values
    message: got nan
    sometimes: true
    devices: *avx2
    versions: *release
    reason: >-
      The values behind a sequence's end in its last block are multiplied by weights of 0, so a NaN among them
      reaches the result.
