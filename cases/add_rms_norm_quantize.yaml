op: add_rms_norm_quantize

x-small: &small {batch: 3, seq: 5, hidden: 48}
x-formats: &formats {to: [int8, float8_e4m3fn]}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 2, seq: 5, hidden: 64}
    params: *formats

  # A usual eps is too small to show, on a path that loses it.
  - name: general
    shapes: *small
    params: {<<: *formats, eps: [1e-6, 0.5], rank: [3, 2, 4]}
    sweep: [edges, values]

  - name: each_format
    shapes: {batch: 1, seq: 9, hidden: 131}
    params: *formats
    values: [small, huge, negative, outliers, zero_rows]

  # One width in each range between the sizes at which kernels change path.
  - name: widths
    shapes: {batch: 1, seq: 4, hidden: [3, 17, 36, 128, 385, 770, 1024, 1160, 2051, 4100, 12289, 33000]}
    params: {<<: *formats, eps: [1e-6, 0.5]}
    expand: pairwise

  - name: rows
    shapes: [{batch: 1, seq: [67, 4099], hidden: 16}, {batch: 1, seq: 261, hidden: 136}]
    params: *formats
    values: uneven_rows
    expand: pairwise

  - name: strides
    shapes: *small
    params: *formats
    layouts: [padded, stepped]
    expand: pairwise

  # Rows that are slices of a wider tensor, on the vector path and off it.
  - name: slices
    shapes: {batch: 2, seq: 3, hidden: [128, 35]}
    params: {<<: *formats, rank: [3, 2]}
    layouts: [padded, offset]
    expand: pairwise

  - name: layouts
    shapes: [*small, {batch: 1, seq: 1, hidden: 256}]
    params: *formats
    layouts: {all: [transposed, permuted, offset, expanded]}
    expand: pairwise

  - name: calls
    shapes: {batch: 2, seq: 3, hidden: 32}
    params: {to: int8}
    after: [{}, {to: float8_e4m3fn, eps: 0.5}]

  # Many rows and a model's width at once select the largest tiles.
  - name: prefill
    shapes: {batch: 1, seq: 7, hidden: 2048}
    params: *formats
    copies: 75
    expand: pairwise

  # More batch entries than the 65,535 of a launch grid's outer axes.
  - name: many_batches
    shapes: {batch: 301, seq: 1, hidden: 8}
    dtypes: bfloat16
    params: {to: int8}
    copies: 220

  - name: models
    tags: models
    # gpt-oss, Llama 3 8B, Qwen3 32B, DeepSeek-V3, Llama 3 70B
    shapes: {batch: 1, seq: 4, hidden: [2880, 4096, 5120, 7168, 8192]}
    params: {<<: *formats, eps: 1e-5}
    expand: pairwise

  - name: spread
    tags: spread
    shapes: &spread {batch: 3, seq: 5, hidden: 48}
    params: {eps: [1e-6, 0.5, 1e-5], to: [int8, float8_e4m3fn], rank: [3, 2, 4]}
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    params: {to: int8}
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    params: {to: [int8, float8_e4m3fn]}
    values: nan_rows

  - name: general_full
    level: full
    shapes: {batch: 4, seq: 67, hidden: 1024}
    params: {<<: *formats, eps: [1e-6, 0.5], rank: [3, 2, 4]}
    seeds: [1, 2, 3]
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {batch: 1, seq: 2048, hidden: [4096, 7168]}
    params: *formats

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {batch: 7, seq: 33, hidden: 4096}
    dtypes: float16
    params: *formats
    copies: 2300
