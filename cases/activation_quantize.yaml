op: activation_quantize

x-small: &small {batch: 3, seq: 5, hidden: 48}
x-formats: &formats {to: [int8, float8_e4m3fn]}
# Most kernels have silu only, so it meets every size.
x-silu: &silu {<<: *formats, kind: silu}
x-others: &others {<<: *formats, kind: [gelu_tanh, gelu, relu]}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 2, seq: 5, hidden: 64}
    params: *silu

  - name: general
    shapes: *small
    params: {<<: *silu, rank: [3, 2, 4]}
    sweep: [edges, values]

  - name: kinds
    shapes: {batch: 2, seq: 9, hidden: 136}
    params: *others

  - name: kinds_values
    shapes: {batch: 1, seq: 7, hidden: [35, 1160]}
    params: *others
    values: [tiny, large, huge, negative, zero_rows]
    expand: pairwise

  - name: each_format
    shapes: {batch: 1, seq: 9, hidden: 131}
    params: *silu
    values: [large, negative, outliers, zero_rows]

  # One width in each range between the sizes at which kernels change path. An odd one misaligns the second half.
  - name: widths
    shapes: {batch: 1, seq: 4, hidden: [3, 17, 36, 128, 385, 770, 1024, 2051, 4100, 12289, 33000]}
    params: *silu
    expand: pairwise

  - name: rows
    shapes: [{batch: 1, seq: [67, 4099], hidden: 16}, {batch: 1, seq: 261, hidden: 136}]
    params: *silu
    values: uneven_rows
    expand: pairwise

  - name: layouts
    shapes: [*small, {batch: 1, seq: 1, hidden: 256}]
    params: {<<: *formats, kind: [silu, gelu_tanh]}
    layouts: {x: [transposed, permuted, stepped, expanded]}
    expand: pairwise

  # Rows that are slices of a wider tensor, on the vector path and off it.
  - name: slices
    shapes: {batch: 2, seq: 3, hidden: [128, 35]}
    params: {<<: *silu, rank: [3, 2]}
    layouts: {x: [padded, offset]}
    expand: pairwise

  - name: calls
    shapes: {batch: 2, seq: 3, hidden: 32}
    params: {kind: silu, to: float8_e4m3fn}
    after: [{}, {kind: relu}]

  # Many rows and a model's width at once select the largest tiles.
  - name: prefill
    shapes: {batch: 1, seq: 7, hidden: 2048}
    params: *silu
    copies: 75
    expand: pairwise

  # More batch entries than the 65,535 of a launch grid's outer axes.
  - name: many_batches
    shapes: {batch: 301, seq: 1, hidden: 8}
    dtypes: bfloat16
    params: {kind: silu, to: float8_e4m3fn}
    copies: 220

  - name: models
    tags: models
    # The experts of Qwen3 30B-A3B, Llama 2 7B, Llama 3 8B, Qwen2.5 7B
    shapes: {batch: 1, seq: 4, hidden: [768, 11008, 14336, 18944]}
    params: *silu
    expand: pairwise

  - name: spread
    tags: spread
    shapes: &spread {batch: 3, seq: 5, hidden: 48}
    params: {kind: [silu, relu, gelu, gelu_tanh], to: [int8, float8_e4m3fn], rank: [3, 2, 4]}
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    params: {kind: silu, to: int8}
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    params: {kind: [silu, relu, gelu, gelu_tanh], to: [int8, float8_e4m3fn]}
    values: nan_rows
    expand: pairwise

  - name: general_full
    level: full
    shapes: {batch: 4, seq: 67, hidden: 1024}
    params: {<<: *formats, kind: [silu, gelu_tanh, gelu, relu], rank: [3, 2, 4]}
    seeds: [1, 2, 3]
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {batch: 1, seq: 1024, hidden: 14336}
    params: *silu

  # Over 2^31 elements of x.
  - name: huge
    level: full
    shapes: {batch: 7, seq: 33, hidden: 2048}
    dtypes: float16
    params: *silu
    copies: 2300
