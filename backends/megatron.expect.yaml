known_failures:
  - &crosswise
    case: pipeline_exchange-*
    where: {ranks: 2, ring: true, direction: [both, mixed], seq: "> 0", batch: "> 0", steps: ">= 3"}
    check: [signature, values]
    reason: >-
      In a ring of two, both neighbours are one rank. The batch sends backward first but receives forward
      first, so the activation and the gradient arrive swapped.
      https://github.com/NVIDIA/Megatron-LM/pull/5271

  # A swap of two empty tensors does not show, and a short mixed case may never use both ways at once.
  - <<: *crosswise
    where: {ranks: 2, ring: true, direction: [both, mixed]}
    sometimes: true

  - &no_visible_key
    case: attention-*
    where: {causal: true, seq_q: "> seq_k", sinks: none}
    check: values
    versions: &tested {megatron-core: 0.16.1}
    reason: >-
      A hidden score is set to -10000, so a query that sees no key weighs all keys equally and gives the
      mean of the values, not zeros.
  - <<: *no_visible_key
    where: {window_right: "< -1", sinks: none}
  # Whether these leave a query with no key depends on the mask drawn, or on the window's width.
  - <<: *no_visible_key
    case: [attention-*, self_attention-*]
    where: {empty_rows: true}
    sometimes: true
  - <<: *no_visible_key
    where: {window_right: ">= 0", seq_q: "> seq_k"}
    sometimes: true

  - &unlimited_window
    case: attention-*
    where: {window_left: -1, seq_k: "> 1"}
    check: [values, gradients]
    versions: *tested
    reason: >-
      TransformerConfig documents a window bound of -1 as unlimited, but get_sliding_window_causal_mask
      takes it as a distance, which hides the query's own key and every key on that side.
  - <<: *unlimited_window
    where: {window_left: [-1, none], window_right: "!= none", seq_k: "> 1"}
  # On the right, a last query loses one key only, which 16 bits may not resolve.
  - <<: *unlimited_window
    where: {causal: false, window_right: -1}
    sometimes: true
  - <<: *unlimited_window
    where: {causal: false, window_right: none, window_left: "!= none"}
    sometimes: true

  - case: attention-*
    where: {window_left: "!= none", mask: "!= none"}
    check: values
    sometimes: true # the mask may hide nothing inside the window
    versions: *tested
    reason: With a window, FusedScaleMaskSoftmax replaces the caller's mask with the window's own.

  - &finite_mask
    case: [attention-*, self_attention-*]
    where: {sharpness: ">= 5000"}
    check: values
    sometimes: true
    versions: *tested
    reason: >-
      A hidden score is set to -10000, so hidden keys take the weight wherever the visible scores are
      lower. In float16, scores past 65504 overflow as well.
  - <<: *finite_mask
    case: [attention-*, softmax-*]
    where: {shift: "<= -1e4", mask: "!= none"}
  - <<: *finite_mask
    where: {shift: "<= -1e4", causal: true}
  - <<: *finite_mask
    case: softmax-*
    where: {values: huge, mask: "!= none"}

  - case: attention-*
    where: {dtype: float16, values: huge}
    check: gradients
    message: inf, expected
    sometimes: true
    versions: *tested
    reason: >-
      The scale is baddbmm's alpha, which the backward applies after rounding the product to float16, so a
      gradient that fits can overflow on the way.

  - case: cross_entropy-*
    where: {label_smoothing: "> 0", values: "!= normal"}
    check: values
    message: got inf
    sometimes: true
    versions: *tested
    reason: >-
      With label smoothing the loss takes the logarithm of the softmax, so it is infinite once any logit
      is about 104 below its row's largest.

  - &empty
    case: [attention-*, self_attention-*, rope-*]
    where: {batch: 0}
    check: raised
    message: cannot reshape tensor of 0 elements
    sometimes: true # rope fails only when interleaved
    versions: *tested
    reason: An empty tensor is reshaped with a size of -1, which torch refuses as ambiguous.
  - {<<: *empty, where: {seq: 0}}
  - {<<: *empty, where: {seq_q: 0}, sometimes: false}
  - {<<: *empty, where: {seq_k: 0}, sometimes: false}

  - case: moe_route-*
    where: {tokens: 0, groups: "> 1"}
    check: raised
    message: cannot reshape tensor of 0 elements
    versions: {megatron-core: 0.16.1}
    reason: group_limited_topk lets a view infer the size of a group, which it cannot do with no tokens.

  - case: linear_cross_entropy-*
    where: {dtype: float32, backward: true}
    check: gradients
    versions: *tested
    sometimes: true
    reason: The fused cross-entropy rounds the logits' gradient to bfloat16, whatever their dtype.
