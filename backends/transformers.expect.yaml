known_failures:
  - case: fused_moe-*
    where: {tokens: 0, backward: true}
    check: raised
    message: index 0 is out of bounds
    versions: &experts_tested {transformers: 5.27.1}
    reason: When gradients are wanted, the grouped experts size their chunks by the first token's rows.

  # Widths and layouts that grouped_mm refuses go to the eager loop.
  - case: fused_moe-*
    where: {offset: 1, dropped: "!= none", weights_on_input: false}
    sometimes: true
    check: raised
    message: Class values must be smaller than num_classes
    versions: *experts_tested
    reason: >-
      gpt-oss's eager loop means to skip the id after the last expert, but its one-hot mask has no class for
      that id.

  # Whether k scores are left above 0 depends on the logits drawn.
  - case: moe_route-*
    where: {score: softmax, bias: none, renormalize: false, groups: "> 1", values: [large, huge, outliers, uneven_rows, heavy_end]}
    check: values
    message: the experts come from more than
    sometimes: true
    versions: *experts_tested
    reason: >-
      DeepSeek-V2's router gives the excluded groups a score of 0. They then tie with scores that underflow,
      and get chosen with a weight of 0.

  - &paged_softcap
    case: paged_prefill-*
    where: {softcap: "!= none"}
    check: values
    # With one key, or with every row listed, these do not show.
    sometimes: true
    versions: {transformers: 5.27.1}
    reason: The eager attention of continuous batching takes the softcap that Gemma 2 passes, and ignores it.

  - &serving_overflow
    <<: *paged_softcap
    case: [paged_prefill-*, mla_decode-*, sparse_attention-*]
    where: {dtype: float16, sharpness: "> 1e4"}
    reason: Eager attention stores q·k in float16 before it scales it, so a product past 65504 gives NaN.
  - {<<: *serving_overflow, where: {dtype: float16, values: huge}}
  - <<: *serving_overflow
    where: {dtype: float16, sharpness: "> 1", values: [offset, outliers]}
    message: got nan

  - <<: *paged_softcap
    case: sparse_attention-*
    where: {padding: empty}
    reason: The mask adds a finite number, so a token that lists no row gets a mean of all rows, not zeros.
  - <<: *paged_softcap
    case: sparse_attention-*
    where: {unused_nan: true}
    reason: The lists only become a mask over all rows, so NaN in a row that no token lists reaches every result.

  - &short_blocks
    case: block_scaled_linear-*
    where: {format: fp8, out_features: "% 128 != 0"}
    check: [values, raised]
    versions: *experts_tested
    # A matrix of a single block is right.
    sometimes: true
    reason: >-
      Fp8Dequantize takes a block's size to be the matrix's, divided by the number of scales. With a short
      last block, it gives elements the wrong scale, or raises if the sizes do not divide.
  - {<<: *short_blocks, where: {format: fp8, in_features: "% 128 != 0"}}
