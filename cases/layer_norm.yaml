op: layer_norm

x-small: &small {batch: 3, seq: 5, hidden: 48}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 2, seq: 5, hidden: 64}
    values: [normal, small]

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

  # Each rank can have a path of its own. One that stores this eps in float16 loses it.
  - name: eps_ranks
    shapes: *small
    params: {eps: 1e-8, rank: [2, 4]}
    values: [tiny, zero_rows]
    backward: false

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

  - name: spread
    tags: spread
    shapes: &spread {batch: 3, seq: 5, hidden: 48}
    params: {eps: [1e-6, 0.1, 1e-8], rank: [3, 2, 4]}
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
