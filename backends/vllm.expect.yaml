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

  - &misaligned
    case: add_rms_norm-*
    where: {dtype: bfloat16, x: offset}
    check: crashed
    sometimes: true
    devices: *avx2
    versions: *release
    reason: A vector of bfloat16 is loaded from any address, but stored as though that were a multiple of 16.
  - {<<: *misaligned, where: {dtype: bfloat16, residual: offset}}
  - {<<: *misaligned, case: rope-*, where: {dtype: bfloat16, interleaved: false}}

  - case: quantize-*
    where: {to: int8, values: zero_rows}
    check: values
    message: got -128.0, expected 0.0
    sometimes: true
    devices: *avx2
    versions: *release
    reason: A row of zeros is multiplied by 1 / 0, and the NaN becomes the code -128.

  - case: gated_delta_rule-*
    where: {normalize_qk: true, values: [small, tiny, uneven_rows]}
    check: values
    sometimes: true
    devices: *avx2
    versions: *release
    reason: q and k are normalised with an eps of 1e-5, where the models and vLLM's GPU kernels have 1e-6.

  - case: [paged_attention-*, paged_prefill-*]
    check: values
    message: got nan
    sometimes: true
    devices: *avx2
    versions: *release
    reason: >-
      The values behind a sequence's end in its last block are multiplied by weights of 0, so a NaN among them
      reaches the result.
