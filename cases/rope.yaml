op: rope

x-options: &options {interleaved: [false, true], batched_tables: [false, true], float32_tables: [false, true]}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 2, seq: 5, heads: 3, head_dim: 64, rotary_dim: [64, 32]}
    params: {interleaved: [false, true]}

  - name: deepspeed_gradients
    level: smoke
    tags: upstream
    shapes: {batch: 1, seq: 8, heads: 4, head_dim: 64}
    dtypes: [float32, float16]
    params: {float32_tables: true}

  - name: deepspeed
    tags: upstream
    shapes: {batch: 1, seq: [1, 17, 128], heads: 4, head_dim: [32, 64, 128], rotary_dim: [16, 32, 64, 128]}
    dtypes: float32
    exclude: [{head_dim: 32, rotary_dim: [64, 128]}, {head_dim: 64, rotary_dim: 128}]

  - name: general
    shapes: {batch: 2, seq: 7, heads: 3, head_dim: 32}
    params: *options
    sweep: all

  # Pairs seldom leave every option off, and many kernels have a path for that alone.
  - name: plain
    shapes: {batch: 2, seq: 7, heads: 3, head_dim: 32}
    sweep: [edges, values, layouts]

  - name: partial
    shapes: {batch: 2, seq: 7, heads: 3, head_dim: 40, rotary_dim: 16}
    params: *options
    sweep: [edges, equal, layouts, calls]

  # Decoding has paths of its own, so it meets every set of options in every dtype.
  - name: one_token
    shapes: {batch: 3, seq: 1, heads: 4, head_dim: 64, rotary_dim: [64, 32]}
    params: *options

  # Many rows and a model's width at once select the largest tiles and the deepest pipelines.
  - name: prefill
    shapes: {batch: 1, seq: 130, heads: 8, head_dim: 128}
    params: {interleaved: [false, true]}
    copies: 4

  # More batch entries than the 65,535 of a launch grid's outer axes.
  - name: many_batches
    shapes: {batch: 301, seq: 2, heads: 1, head_dim: 8}
    copies: 220

  - name: models
    tags: models
    shapes:
      - {batch: 1, seq: 5, heads: [8, 32], head_dim: 128} # Llama 3 8B
      - {batch: 1, seq: 5, heads: 16, head_dim: 256} # Gemma 2 9B
      - {batch: 1, seq: 5, heads: 32, head_dim: 80, rotary_dim: 32} # Phi-2
      - {batch: 1, seq: 5, heads: [64, 128], head_dim: 192, rotary_dim: [64, 192]} # DeepSeek-V3's head size
    params: {interleaved: [false, true]}
    expand: pairwise

  - name: spread
    tags: spread
    shapes: &spread {batch: 2, seq: 7, heads: 3, head_dim: 32}
    params: {interleaved: [false, true], batched_tables: [false, true], float32_tables: [false, true]}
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
    shapes: {batch: 2, seq: 4096, heads: 32, head_dim: 128} # Llama 3 8B
    params: *options
    seeds: [1, 2]
    expand: pairwise

  - name: huge
    level: full
    shapes: {batch: 7, seq: 33, heads: 32, head_dim: 128}
    dtypes: float16
    copies: 2300
    backward: false
