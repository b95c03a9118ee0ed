op: moe_unpermute

x-small: &small {tokens: 13, hidden: 32, k: 3}

cases:
  - name: basic
    level: smoke
    shapes: *small
    params: {dropped: [none, some]}

  - name: general
    shapes: *small
    params: {weights: [scores, signed], dropped: [none, some]}
    exclude:
      - {tokens: [2, 385, 1160, 2051, 6144, 12289, 33000, 70001]}
      - {hidden: [2, 385, 6144, 33000]}
      - {values: [small, large, positive, negative, flat_rows, outliers, heavy_end]}
    sweep: [edges, long, values]

  - name: views
    shapes: *small
    params: {dropped: some}
    layouts: [transposed, stepped, padded, offset, expanded]

  - name: all_views
    shapes: *small
    layouts: {all: transposed}

  # An axis of 1 makes a view look dense.
  - name: thin_views
    shapes: [{<<: *small, tokens: 1}, {<<: *small, k: 1}]
    layouts: {all: stepped}

  # With one term, there is little rounding to hide a lower precision.
  - name: one_term
    shapes: {tokens: 64, hidden: 64, k: 1}

  - name: calls
    shapes: *small
    params: {dropped: some}
    after: {dropped: none}
    backward: [true, false]

  # Kernels unroll the sum for each k.
  - name: each_k
    shapes:
      - {tokens: 8, hidden: 8, k: 8}
      - {tokens: 17, hidden: 36, k: [4, 6]}
      - {tokens: 70, hidden: 127, k: 5}
      - {tokens: 3, hidden: 64, k: [7, 17]}
    params: {weights: normalized}

  - name: each_k_dropped
    shapes: {tokens: [1, 33], hidden: 72, k: [2, 4, 9, 16, 33]}
    params: {dropped: some}
    backward: false

  - name: wide
    shapes: {tokens: 3, hidden: [516, 4099, 8200, 16392], k: 3}
    params: {dropped: some}
    backward: false

  - name: padding
    shapes: {tokens: 13, hidden: 32, k: 8}
    params: {dropped: [most, last_slot, last_tokens, all]}

  # The rows that no index names, and the weights beside a -1, hold NaN.
  - name: nan_padding
    shapes: [{tokens: 13, hidden: 32, k: [1, 2]}, {tokens: 70, hidden: 136, k: 8}]
    params: {dropped: some, nan_padding: true}
    backward: false

  # Row numbers past 16 bits, and more tokens than the 65,535 of a launch grid's outer axes.
  - name: many_tokens
    shapes: {tokens: 66001, hidden: 2, k: 1}
    backward: false

  - name: prefill
    shapes: {tokens: 2051, hidden: 4, k: 8}
    params: {dropped: some}

  # Kernels change path with the batch, and for widths of whole vectors.
  - name: batches
    shapes: [{tokens: [129, 257], hidden: 264, k: 4}, {tokens: 8200, hidden: 8, k: 2}]
    backward: false

  - name: models
    tags: models
    shapes:
      - {tokens: 1, hidden: 7168, k: 8} # DeepSeek-V3
      - {tokens: 3, hidden: 2880, k: 4} # gpt-oss
      - {tokens: 3, hidden: 2048, k: 10} # Qwen3-Next
      - {tokens: 3, hidden: 4096, k: 2} # Mixtral

  - name: spread
    tags: spread
    shapes: &spread {tokens: 13, hidden: 32, k: 3}
    params:
      weights: [scores, normalized, signed]
      dropped: [none, some, most, last_slot, last_tokens, all]
      nan_padding: [false, true]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows
    backward: false

  - name: models_full
    level: full
    tags: models
    shapes: [{tokens: 1024, hidden: 7168, k: 8}, {tokens: 2048, hidden: 2048, k: 10}]
    dtypes: [float16, bfloat16]
    params: {dropped: [none, most]}

  - name: general_full
    level: full
    shapes: {tokens: 300, hidden: 256, k: 8}
    params: {weights: [scores, normalized, signed], dropped: [none, some, most]}
    sweep: all
