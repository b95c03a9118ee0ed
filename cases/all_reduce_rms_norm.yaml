op: all_reduce_rms_norm

defaults:
  expand: pairwise

cases:
  - name: basic
    level: smoke
    shapes: {ranks: [2, 3], rows: 5, hidden: 64}

  # Each rank may norm its share of the rows. So there are fewer rows than ranks, and counts that do not divide.
  - name: groups
    shapes: {ranks: [1, 2, 3, 4], rows: [0, 1, 3, 8], hidden: [1, 5, 64]}
    params: {dims: [2, 3], weight_offset: [0, 1], eps: [1e-6, 0.5], steady: [false, true], steps: 2}

  # Gemma's form, on the paths for few and for many rows.
  - name: offset
    shapes: {ranks: 2, rows: [2, 131], hidden: 32}
    params: {weight_offset: 1, eps: 0.5, steps: 1}
    expand: product

  - name: values
    shapes: {ranks: [2, 4], rows: 7, hidden: 40}
    params: {steps: 1}
    values: [small, tiny, huge, offset, uneven_rows, zero_rows]

  # A block of threads that ends inside a warp, or goes round more than once.
  - name: widths
    shapes: {ranks: 2, rows: 2, hidden: [136, 777, 1160, 4097, 12288]}
    params: {steps: 1}
    values: heavy_end

  # Libraries go from one shot to two with the size of the message and of the group.
  - name: rows
    shapes: {ranks: [2, 4], rows: [33, 259, 2051], hidden: 16}
    params: {steps: 1}

  # Over 1 MiB from each rank.
  - name: large
    shapes: {ranks: 2, rows: 131, hidden: 4096}
    dtypes: bfloat16
    params: {steps: 1}

  - name: layouts
    shapes: {ranks: 2, rows: 5, hidden: 16}
    params: {dims: [2, 3], steps: 1}
    layouts: {x: [contiguous, padded, offset], residual: [contiguous, padded, transposed], weight: [contiguous, stepped]}

  # Other values at the same addresses, and other options at the same sizes.
  - name: calls
    shapes: {ranks: 2, rows: 3, hidden: 8}
    params: {steady: true, steps: 2}
    after: {eps: 0.5, weight_offset: 1}

  - name: many_calls
    shapes: {ranks: 4, rows: 3, hidden: 8}
    dtypes: bfloat16
    params: {steps: 7}

  - name: models
    tags: models
    # gpt-oss, Llama 3 8B and DeepSeek-V3, in decode
    shapes: {ranks: 2, rows: 1, hidden: [2880, 4096, 7168]}
    dtypes: [float16, bfloat16]
    params: {eps: 1e-5, steps: 1}

  - name: general_full
    level: full
    shapes: {ranks: [1, 2, 3, 4], rows: 21, hidden: 128}
    params: {dims: [2, 3], weight_offset: [0, 1], eps: [1e-6, 0.5], steady: [false, true]}
    seeds: [1, 2]
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {ranks: [2, 4], rows: [16, 512], hidden: [4096, 7168]}
    params: {weight_offset: [0, 1], steps: 2}
