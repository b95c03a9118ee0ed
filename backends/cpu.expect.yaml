known_failures:
  - &saved_mean
    case: layer_norm-*
    where: {dtype: &half [float16, bfloat16], backward: true, values: offset}
    check: gradients
    message: "grad x:"
    devices: cpu
    sometimes: true
    reason: >-
      With 16-bit weights, torch's CPU kernel saves the mean and rstd in 16 bits, so rows with a large mean
      get wrong gradients.
  - {<<: *saved_mean, message: "grad weight:"}
  # In a row of few elements, the mean is often far larger than the spread.
  - {<<: *saved_mean, where: {dtype: *half, backward: true, hidden: "<= 4"}}

  # Over 25 seeds, up to 10 rows kept grad bias within 0.75 of its limit, and up to 25 rows grad weight.
  # At rank 4 there are twice as many rows. More threads make shorter sums, so any case may pass.
  - &bias_sums
    <<: *saved_mean
    where: {dtype: *half, backward: true, batch*seq: "> 10"}
    message: "grad bias:"
    reason: >-
      torch's CPU kernel adds up the rows of grad weight and grad bias in 16 bits. In bfloat16, a thread's
      sum of ones stops at 256.
  - <<: *bias_sums
    where: {dtype: *half, backward: true, batch*seq: "> 5", rank: 4}
  - &weight_sums
    <<: *bias_sums
    where: {dtype: *half, backward: true, batch*seq: "> 25"}
    message: "grad weight:"
  - <<: *weight_sums
    where: {dtype: *half, backward: true, batch*seq: "> 12", rank: 4}

  # Terms of mixed signs stay within the limit. An expanded gradient gives each head like terms.
  - &group_sums
    case: [attention-*, attention_varlen-*]
    where:
      dtype: *half
      heads: "> 8"
      kv_heads: "< heads"
      softcap: none
      sinks: none
      grad: &expanded [expanded, expanded_last, expanded_all]
    check: gradients
    message: "grad v:"
    devices: cpu
    sometimes: true
    reason: >-
      torch's CPU kernel adds up grad k and grad v in 16 bits, over a group's heads and over blocks of queries.
      In bfloat16, a sum of ones stops at 256.
  - {<<: *group_sums, message: "grad k:"}
  - {<<: *group_sums, where: {dtype: *half, seq_q: "> 4096", softcap: none, sinks: none, grad: *expanded}}

  # Dense operands that all have one layout pass.
  - &raw_memory
    case: adamw-*
    where: {param: &strided [transposed, permuted, stepped, padded, transposed_padded, channels_last, channels_last_padded, expanded, expanded_last, expanded_all, far]}
    check: [values, bounds, intact]
    devices: cpu
    sometimes: true
    reason: >-
      torch's fused CPU kernel ignores strides, and checks none. It pairs elements by their place in memory,
      and writes into the gaps of a view.
  - {<<: *raw_memory, where: {grad: *strided}}
  - {<<: *raw_memory, where: {exp_avg: *strided}}
  - {<<: *raw_memory, where: {exp_avg_sq: *strided}}

  # It makes about vocab / hidden chunks, and at most one for each token.
  - &chunk_sums
    case: linear_cross_entropy-*
    where: {dtype: *half, softcap: none, tokens: "> 48", vocab: "> 48", hidden: "<= 4"}
    check: [values, gradients]
    sometimes: true
    reason: >-
      F.linear_cross_entropy adds up its chunks' losses and gradients in 16 bits. Over hundreds of chunks
      the sums stall: in bfloat16, a loss of 7.24 comes out as 4.
  - {<<: *chunk_sums, where: {dtype: *half, softcap: none, tokens: "> 48", vocab: "> 500", hidden: "<= 32"}}

  - &row_sums
    case: embedding-*
    where: {dtype: *half, backward: true, d0*d1*d2*d3*d4*d5: "> 12", picks: [skewed, first, last]}
    check: gradients
    devices: cpu
    sometimes: true
    reason: >-
      torch's CPU kernel adds up the gradients of a repeated id in 16 bits. In bfloat16, a sum of ones stops
      at 256.
  - <<: *row_sums
    where: {dtype: *half, backward: true, d0*d1*d2*d3*d4*d5: "> 1000", vocab: "<= 1000"}
  - <<: *row_sums
    where: {dtype: *half, backward: true, d0*d1*d2*d3*d4*d5: "> 128", vocab: "<= 128"}
  - <<: *row_sums
    where: {dtype: *half, backward: true, d0*d1*d2*d3*d4*d5: "> 12", vocab: "<= 16"}
  - <<: *row_sums
    where: {dtype: *half, backward: true, d0*d1*d2*d3*d4*d5: "> 20000"}
  - <<: *row_sums
    where: {dtype: *half, backward: true, d0*d1*d2*d3*d4*d5: "> 12", ids: *expanded}

  - &index_sums
    case: index_add-*
    where: {dtype: *half, count: "> 12", d1*d2*d3*d4*d5: 1}
    check: values
    devices: cpu
    sometimes: true
    reason: >-
      For a vector, and along a middle dim, torch's CPU kernel adds up the terms of a repeated index in 16 bits.
      In bfloat16, a sum of ones stops at 256.
  - <<: *index_sums
    where: {dtype: *half, count: "> 12", dim: [1, 2, 3, 4, -2, -3, -4, -5], d2*d3*d4*d5: "> 1"}
  - <<: *index_sums
    where: {dtype: *half, count: "> 12", dim: [1, 2, 3, 4, -2, -3, -4, -5], rank: "> 2"}

  - case: gather-*
    where: {backward: true, dim: 0, index: expanded_last, shorter: [last, all], d1: ">= 24"}
    check: gradients
    devices: cpu
    reason: >-
      scatter_add has a CPU path for an expanded index of 16 columns or more. It takes the result's rows to be
      as wide as the index, so the gradients of a narrower index land in the wrong places.

  # oneDNN takes 16-bit convolutions only on some processors, so any of these cases may pass.
  - &tap_by_tap
    case: conv-*
    where: {dtype: *half, backward: true, kernel_d*kernel_h*kernel_w: "> 24"}
    check: gradients
    message: "grad x:"
    devices: cpu
    sometimes: true
    reason: Without oneDNN, torch's CPU kernel adds up a pixel's gradient tap by tap in 16 bits.
  - <<: *tap_by_tap
    case: causal_conv1d-*
    where: {dtype: *half, backward: true, width: "> 16"}
  - case: conv-*
    where: {dtype: *half, backward: true, batch: "> 12"}
    check: gradients
    message: "grad weight:"
    devices: cpu
    sometimes: true
    reason: Without oneDNN, torch's CPU kernel adds up grad weight image by image in 16 bits.

  # In a group of few elements, the mean is often far larger than the spread.
  - &group_mean
    case: group_norm-*
    where: {dtype: *half, backward: true, values: offset}
    check: gradients
    devices: cpu
    sometimes: true
    reason: >-
      With 16-bit weights, torch's CPU kernel saves the mean and rstd in 16 bits, so groups whose mean is
      large beside their spread get wrong gradients.
  - {<<: *group_mean, where: {dtype: *half, backward: true, values: [positive, negative], grad: *expanded}}
  - {<<: *group_mean, where: {dtype: *half, backward: true, per_group*height*width: "<= 8"}}
  - {<<: *group_mean, where: {dtype: *half, backward: true, axes: 1, per_group*width: "<= 8"}}
  - {<<: *group_mean, where: {dtype: *half, backward: true, axes: 0, per_group: "<= 8"}}
  - &one_pass
    case: group_norm-*
    where: {x: &channels_last [channels_last, channels_last_padded], values: offset}
    check: [values, gradients]
    devices: cpu
    sometimes: true
    reason: >-
      On channels-last memory, torch's CPU kernel takes the variance as E[x²] − E[x]², which cancels if the
      mean is large.
  - {<<: *one_pass, where: {x: *channels_last, dtype: float32, per_group*height*width: "<= 8"}}

  - case: interpolate-*
    where: {antialias: true, out_width: 1}
    check: values
    devices: cpu
    sometimes: true
    reason: With antialias and a result of width 1, torch's CPU kernel gives the first row in every row.

  - case: interpolate-*
    where: {mode: nearest, dtype: float64, backward: true}
    check: gradients
    devices: cpu
    sometimes: true
    reason: >-
      In float64, torch's backward takes other pixels than its forward. From width 2 to 164,
      each pixel is copied 82 times, and they get 83 and 81 gradients.

  - case: scaled_grouped_linear-*
    where: {format: int8, in_features: 1}
    check: values
    devices: cpu
    # The processor decides whether oneDNN is called.
    sometimes: true
    reason: torch._int_mm returns arbitrary numbers if its second matrix is one row whose strides are both 1.

  - case: binary-*
    where: {fn: floor_divide, dtype: *half}
    check: values
    message: it must be exact
    devices: cpu
    sometimes: true
    reason: torch's CPU kernel rounds a − fmod(a, b) to 16 bits before it divides. In bfloat16, 560 // 3 gives 187.

  - case: reduce-*
    where: {fn: logsumexp, dtype: float16, d0*d1*d2*d3*d4*d5: "> 65504"}
    check: values
    message: got inf
    sometimes: true
    reason: logsumexp stores its sum of exponentials in float16, which overflows on over 65,504 like elements.

  - case: [linear-models_full-*, ffn-models_full-*, self_attention-models_full-*, linear_cross_entropy-models_full-*]
    where: {dtype: *half}
    check: timeout
    message: backward
    devices: cpu
    sometimes: true
    reason: >-
      On a CPU without 16-bit instructions, torch's backward of a 16-bit product is about 15 times as slow as its
      forward. At a model's sizes, that takes many minutes.

  # Entries with `versions` were seen on torch 2.4.1, which vendors' images still carry.
  - case: ["rms_norm-*", "add_rms_norm-*"]
    where: {dtype: float16}
    check: [values, gradients]
    sometimes: true
    versions: {torch: "<2.5"}
    reason: rms_norm squares and averages in float16, so small inputs underflow and large ones overflow.

  - case: ["attention-*", "attention_varlen-*", "self_attention-*"]
    check: values
    message: got nan, expected 0.0
    sometimes: true
    versions: {torch: "<2.5"}
    reason: scaled_dot_product_attention gives NaN for a query that sees no key.

  - &no_keys
    case: ["attention-*", "attention_varlen-*"]
    where: {dtype: float16, seq_k: 0, heads*seq_q*head_dim: ">= 512"}
    check: values
    message: got nan, expected 0.0
    sometimes: true
    reason: With no keys at all, scaled_dot_product_attention gives zero times the sum of q, and that sum can overflow.
  - <<: *no_keys
    case: attention_varlen-*
    where: {dtype: float16, lengths: no_keys, heads*seq_q*head_dim: ">= 512"}

  - case: scaled_grouped_linear-*
    where: {format: int8}
    check: values
    sometimes: true
    versions: {torch: "<2.13"}
    devices: cpu
    reason: >-
      On a processor without VNNI, torch._int_mm saturates each pair of products at 16 bits. 2.4.1 does, and
      2.13 does not.

  - case: "reduce_scatter-*"
    where: {reduce: max, ranks: "> 1"}
    check: values
    sometimes: true
    versions: {torch: "<2.5"}
    devices: cpu
    reason: gloo's reduce_scatter_tensor ignores the reduction that it is given, and sums.
