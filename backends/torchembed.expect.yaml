known_failures:
  - &table_strides
    case: rope-*
    where: {interleaved: true, cos: &strided [transposed, permuted, stepped, padded, transposed_padded, channels_last, channels_last_padded, expanded, expanded_last, expanded_all]}
    # What lies at the wrong addresses decides which check sees it, and a table of one row has none.
    check: [values, gradients, crashed]
    sometimes: true
    versions: {torchembed: 0.3.2}
    reason: >-
      fused_rope_bshd_apply is documented to take strided tables, but reads sin with the strides of cos.
      That is wrong forward when the two differ, and backward, where sin is a dense negated copy,
      whenever cos has gaps.
  - <<: *table_strides
    where: {interleaved: true, sin: *strided}
