op: activation

x-small: &small {batch: 3, seq: 5, hidden: 48}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 2, seq: 5, hidden: 64}
    params: {kind: [relu, silu, gelu, gelu_tanh], gated: [false, true]}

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
