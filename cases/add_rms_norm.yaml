op: add_rms_norm

x-small: &small {batch: 3, seq: 5, hidden: 48}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 2, seq: 5, hidden: 64}
    values: [normal, small]

  - name: offset_basic
    level: smoke
    shapes: {batch: 2, seq: 5, hidden: 64}
    params: {weight_offset: 1}

  # A usual eps is too small to show in 16 bits, on a path that loses it.
  - name: general
    shapes: *small
    params: {eps: [1e-6, 0.1], rank: [3, 2, 4]}
    sweep: all

  # The statistic is far below eps, near it, and far above it.
  - name: eps
    shapes: *small
    params: {eps: [1e-8, 1e-5, 0.1]}
    values: [normal, small, tiny]

  # More rows than a launch grid's 65,535.
  - name: many_rows
    shapes: {batch: 1, seq: 66000, hidden: 8}

  # Many rows and a model's width at once select the largest tiles and the deepest pipelines.
  - name: prefill
    shapes: {batch: 1, seq: 7, hidden: 2048}
    copies: 150

  # More batch entries than the 65,535 of a launch grid's outer axes.
  - name: many_batches
    shapes: {batch: 301, seq: 1, hidden: 8}
    copies: 220

  - name: models
    tags: models
    # GPT-2, Qwen2.5 0.5B, Gemma 2 2B, Qwen2.5 7B, Llama 3 8B, Llama 2 13B, DeepSeek-V3, Llama 3 70B
    shapes: {batch: 1, seq: 5, hidden: [768, 896, 2304, 3584, 4096, 5120, 7168, 8192]}

  - name: offset
    shapes: *small
    params: {eps: 0.1, rank: [3, 2], weight_offset: [1, -0.3]}
    sweep: [edges, calls]

  - name: offset_values
    shapes: *small
    params: {weight_offset: 1}
    values: [small, tiny, huge, outliers, zero_rows]

  - name: offset_sizes
    shapes:
      - {batch: 3, seq: 5, hidden: [17, 385]}
      - {batch: 1, seq: 1, hidden: 1024}
      - {batch: 1, seq: 2, hidden: [4097, 33000]}
      - {batch: 2, seq: 1160, hidden: 8}
      - {batch: 33, seq: 8, hidden: 128} # the heads of q and k
      - {batch: 3, seq: 4, hidden: 256}
    params: {weight_offset: 1}

  - name: offset_layouts
    shapes: *small
    params: {weight_offset: 1}
    layouts: {all: [transposed, stepped, padded, offset]}

  # One operand at a time, so that no other's strides can stand in.
  - name: offset_slices
    shapes: {batch: 2, seq: 3, hidden: 128}
    params: {weight_offset: 1}
    layouts: padded

  - name: offset_heads
    shapes: {batch: [1, 3], seq: 5, hidden: 64}
    params: {rank: 4, weight_offset: 1}
    layouts: {x: [permuted, padded]}
    expand: pairwise

  # More rows than the 65,535 of a launch grid's outer axes.
  - name: offset_many_rows
    shapes: {batch: 3, seq: 101, hidden: 8}
    params: {rank: 2, weight_offset: 1}
    copies: 220
    backward: false

  - name: offset_prefill
    shapes: {batch: 1, seq: 7, hidden: 2048}
    params: {weight_offset: 1}
    copies: 40

  - name: offset_models
    tags: models
    # Gemma 3 1B, Qwen3-Next, Gemma 2 9B, Gemma 3 27B
    shapes: {batch: 1, seq: 5, hidden: [1152, 2048, 3584, 5376]}
    params: {weight_offset: 1}

  - name: spread
    tags: spread
    shapes: &spread {batch: 3, seq: 5, hidden: 48}
    params: {eps: [1e-6, 0.1, 1e-8], rank: [3, 2, 4], weight_offset: [0, 1, -0.3]}
    values: all
    sweep: [ones, triples, fast_paths]
    # Where a row has little spread, these true gradients overflow.
    exclude: [{dtype: float16, eps: 1e-8}]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows
    backward: false

  - name: general_full
    level: full
    shapes: {batch: 4, seq: 67, hidden: 1024}
    params: {eps: [1e-6, 1e-5], rank: [3, 2, 4]}
    seeds: [1, 2, 3]
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {batch: 2, seq: 2048, hidden: [4096, 8192]}

  # Over 2^24 rows: more than float32 counts, and more threads than a 32-bit launch holds.
  - name: huge_rows
    level: full
    shapes: {batch: 301, seq: 1, hidden: [3, 8]}
    dtypes: float16
    copies: 56000

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {batch: 7, seq: 33, hidden: 4096}
    dtypes: float16
    copies: 2300
    backward: false

  - name: offset_full
    level: full
    shapes: {batch: 4, seq: 67, hidden: 1024}
    params: {eps: [1e-6, 1e-5], rank: [3, 2, 4], weight_offset: [1, -0.3]}
    sweep: all
