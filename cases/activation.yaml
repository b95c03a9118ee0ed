op: activation

x-small: &small {batch: 3, seq: 5, hidden: 48}
x-gpt-oss: &gpt_oss {kind: silu, gated: true, limit: 7, alpha: 1.702, offset: 1}
x-deepseek: &deepseek {kind: silu, gated: true, limit: 10}
x-relu2: &relu2 {kind: relu, squared: true}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 2, seq: 5, hidden: 64}
    params: {kind: [relu, silu, gelu, gelu_tanh], gated: [false, true]}

  - name: clamped_basic
    level: smoke
    shapes: {batch: 2, seq: 5, hidden: 64}
    params: *gpt_oss

  - name: squared_basic
    level: smoke
    shapes: {batch: 2, seq: 5, hidden: 64}
    params: *relu2

  - name: general
    shapes: *small
    params: {kind: [silu, gelu, gelu_tanh], gated: [false, true], rank: [3, 2, 4]}
    sweep: all

  - name: each_kind
    shapes: {batch: 2, seq: 9, hidden: 136}
    params: {kind: [relu, silu, gelu, gelu_tanh], gated: [false, true]}
    values: [small, large, huge, negative, zero_rows]

  - name: relu
    shapes: *small
    params: {kind: relu, gated: [false, true]}
    sweep: [edges, mixed]

  # Decoding has paths of its own, so it meets every set of options in every dtype.
  - name: one_token
    shapes: {batch: 1, seq: 1, hidden: 136}
    params: {kind: [relu, silu, gelu, gelu_tanh], gated: [false, true]}

  # More rows than a launch grid's 65,535.
  - name: many_rows
    shapes: {batch: 1, seq: 66000, hidden: 8}
    params: {kind: silu, gated: true}

  # Many rows and a model's width at once select the largest tiles and the deepest pipelines.
  - name: prefill
    shapes: {batch: 1, seq: 7, hidden: 2048}
    params: {kind: silu, gated: true}
    copies: 150

  # More batch entries than the 65,535 of a launch grid's outer axes.
  - name: many_batches
    shapes: {batch: 301, seq: 1, hidden: 8}
    params: {kind: silu, gated: true}
    copies: 220

  - name: models
    tags: models
    # GPT-2, Qwen2.5 VL's vision tower, Llama 2 7B, Llama 3 8B, Qwen2.5 7B
    shapes: {batch: 1, seq: 3, hidden: [3072, 3420, 11008, 14336, 18944]}
    params: {kind: silu, gated: true}

  # Every set of options, since a kernel may read one only on the path of another. Under a low limit,
  # it matters whether the clamp comes before the sigmoid or after it.
  - name: swiglu_options
    shapes: {batch: 2, seq: 5, hidden: 40}
    params: {kind: silu, gated: true, limit: [none, 7, 1.3], alpha: [none, 1.702], offset: [0, 1]}
    exclude: [{limit: none, alpha: none, offset: 0}]

  # No model has these values, so a constant in their place shows.
  - name: swiglu_constants
    shapes: {batch: 2, seq: 5, hidden: 40}
    params: {kind: silu, gated: true, limit: [none, 2.7], alpha: 0.6, offset: -0.4}

  - name: clamped
    shapes: *small
    params: {kind: silu, gated: true, rank: [3, 2], limit: [7, 2], alpha: [1.702, none], offset: [1, 0]}
    sweep: [edges, calls]

  # A kernel for one model's form declines every other.
  - name: gpt_oss
    shapes: *small
    params: *gpt_oss
    sweep: values

  - name: deepseek
    shapes: *small
    params: *deepseek
    values: [small, large, huge, negative]

  - name: unclamped
    shapes: *small
    params: {kind: silu, gated: true, alpha: 1.702, offset: 1}
    values: [small, large, huge, negative]

  - name: squared
    shapes: *small
    params: {kind: relu, gated: [false, true], squared: true}
    sweep: edges

  - name: squared_values
    shapes: *small
    params: {kind: relu, gated: [false, true], squared: true}
    values: [tiny, huge, negative, outliers, zero_rows]

  - name: squared_calls
    shapes: *small
    params: *relu2
    after: {squared: false}
    backward: [true, false]

  - name: gpt_oss_sizes
    shapes: &sizes
      - {batch: 3, seq: 5, hidden: [17, 127]}
      - {batch: 1, seq: 1, hidden: 136}
      - {batch: 1, seq: 2, hidden: [4097, 16392]}
      - {batch: 2, seq: 1160, hidden: 8}
    params: *gpt_oss
  - {name: deepseek_sizes, shapes: *sizes, params: *deepseek}
  - {name: squared_sizes, shapes: *sizes, params: *relu2}

  - name: gpt_oss_layouts
    shapes: *small
    params: *gpt_oss
    layouts: &layouts {all: [transposed, stepped, padded, offset]}
  - {name: squared_layouts, shapes: *small, params: *relu2, layouts: *layouts}
  - {name: deepseek_layouts, shapes: *small, params: *deepseek, layouts: {x: [padded, offset]}}

  # Both halves are then off the vectors' alignment.
  - name: gpt_oss_slices
    shapes: {batch: 1, seq: [1, 7], hidden: 45}
    params: {<<: *gpt_oss, rank: 2}
    layouts: {x: padded}

  - name: squared_gated_sizes
    shapes: {batch: 1, seq: 3, hidden: [127, 4097]}
    params: {<<: *relu2, gated: true}

  # More rows than the 65,535 of a launch grid's outer axes.
  - name: gpt_oss_many_rows
    shapes: &many_rows {batch: 3, seq: 101, hidden: 8}
    params: {<<: *gpt_oss, rank: 2}
    copies: 220
    backward: false
  - {name: deepseek_many_rows, shapes: *many_rows, params: {<<: *deepseek, rank: 2}, copies: 220, backward: false}

  - name: gpt_oss_prefill
    shapes: {batch: 1, seq: 4, hidden: 2880}
    params: *gpt_oss
    copies: 40

  - {name: gpt_oss_models, tags: models, shapes: {batch: 1, seq: 3, hidden: 2880}, params: *gpt_oss}
  - {name: deepseek_models, tags: models, shapes: {batch: 1, seq: 3, hidden: [2048, 3072]}, params: *deepseek}
  # Nemotron-H 8B
  - {name: squared_models, tags: models, shapes: {batch: 1, seq: 2, hidden: 21504}, params: *relu2}

  - name: spread
    tags: spread
    shapes: &spread {batch: 3, seq: 5, hidden: 48}
    params:
      kind: [silu, relu, gelu, gelu_tanh]
      gated: [false, true]
      rank: [3, 2, 4]
      limit: [none, 7, 10]
      alpha: [none, 1.702, 0.6]
      offset: [0, 1, -0.4]
      squared: [false, true]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    params: {kind: silu}
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    params: {kind: [silu, relu, gelu, gelu_tanh]}
    values: nan_rows
    backward: false

  - name: general_full
    level: full
    shapes: {batch: 4, seq: 67, hidden: 1024}
    params: {kind: [silu, gelu, gelu_tanh], gated: [false, true], rank: [3, 2, 4]}
    seeds: [1, 2, 3]
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {batch: 2, seq: 2048, hidden: [4096, 8192]}
    params: {kind: silu, gated: true}

  # Over 2^24 rows: more than float32 counts, and more threads than a 32-bit launch holds.
  - name: huge_rows
    level: full
    shapes: {batch: 301, seq: 1, hidden: [3, 8]}
    dtypes: float16
    params: {kind: silu, gated: true}
    copies: 56000

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {batch: 7, seq: 33, hidden: 4096}
    dtypes: float16
    params: {kind: silu, gated: true}
    copies: 2300
    backward: false

  - name: clamped_full
    level: full
    shapes: {batch: 4, seq: 67, hidden: 1024}
    params: {kind: silu, gated: true, rank: [3, 2, 4], limit: [7, 10, 1.3], alpha: [1.702, none], offset: [1, 0]}
    sweep: all

  - name: squared_full
    level: full
    shapes: {batch: 4, seq: 67, hidden: 1024}
    params: {kind: relu, gated: [false, true], rank: [3, 2, 4], squared: true}
    sweep: all
