op: gated_delta_step

x-small: &small {batch: 5, heads: 4, key_heads: 2, key_dim: 16, value_dim: 24}
x-square: &square {batch: 6, heads: 6, key_heads: 2, key_dim: 32}
x-both: &both [false, true]
x-options: &options {normalize_qk: *both, per_channel: *both}

cases:
  - name: basic
    level: smoke
    shapes: [*small, {batch: 3, heads: 2, key_dim: 32}]
    params: {<<: *options, padding: [none, scattered]}
    expand: pairwise

  - name: general
    shapes: *small
    params: {<<: *options, scale: [auto, 0.37], padding: [none, tail]}
    sweep: [edges, odd, values, layouts, calls]

  - name: long_axes
    shapes:
      - {batch: [257, 1030], heads: 2, key_heads: 1, key_dim: 4}
      - {batch: 2, heads: 130, key_heads: 65, key_dim: 8}
      - {batch: 2, heads: 2, key_dim: [256, 261], value_dim: 16}
      - {batch: 2, heads: 2, key_dim: 16, value_dim: [256, 520]}
    params: {<<: *options, padding: [none, scattered]}
    expand: pairwise

  # Every set of options in every dtype: a kernel may have code of its own for any of them.
  - name: option_sets
    shapes: [*square, {batch: 1, heads: 2, key_dim: 64}]
    params: *options

  - name: padding
    shapes: {batch: [1, 2, 9], heads: 4, key_heads: 2, key_dim: 16}
    params: {<<: *options, padding: [none, scattered, tail, all], unused_nan: *both}
    expand: pairwise

  # One row, whose strides say nothing, and sizes that are odd together.
  - name: odd_views
    shapes: [{batch: 1, heads: 2, key_heads: 1, key_dim: 16}, {batch: 3, heads: 3, key_heads: 1, key_dim: 17, value_dim: 35}]
    params: *options
    layouts: {all: [stepped, permuted, padded]}
    expand: pairwise

  - name: gates
    shapes: *square
    params: {<<: *options, decay: [none, weak, strong, resets], strength: [mixed, faint, full]}
    expand: pairwise

  # Squares near the eps, past float16's range, and zero.
  - name: normalized
    shapes: *small
    params: {normalize_qk: true, per_channel: *both}
    values: [small, huge, zero_rows]

  # A server's pool is a view of a larger cache, and its q, k and v are slices of one projection.
  - name: views
    shapes: *square
    params: {<<: *options, padding: scattered}
    layouts: {all: [padded, transposed]}
    expand: pairwise

  # Slots past 16 bits, and more rows than a grid's second axis can hold.
  - name: many_rows
    shapes: {batch: 66000, heads: 1, key_dim: 2}

  - name: models
    tags: models
    shapes: {batch: 2, heads: 4, key_heads: 2, key_dim: 128} # Qwen3-Next on 8 ranks
    params: {normalize_qk: true, per_channel: *both}

  # Many kernels take no other width than 128, and change their tiling with the batch.
  - name: wide_padding
    shapes: {batch: 4, heads: 2, key_heads: 1, key_dim: 128}
    params: {<<: *options, padding: [scattered, tail], unused_nan: true}
    layouts: {all: [contiguous, padded]}
    expand: pairwise

  - name: wide_batch
    shapes: {batch: 33, heads: 1, key_dim: 128}
    params: {normalize_qk: true, padding: tail}

  - name: whole_model
    tags: models
    shapes: {batch: 1, heads: 32, key_heads: 16, key_dim: 128} # Qwen3-Next
    dtypes: bfloat16
    params: {normalize_qk: true}

  - name: spread
    tags: spread
    shapes: &spread {batch: 5, heads: 4, key_heads: 2, key_dim: 16, value_dim: 24}
    params:
      scale: [none, 0.37]
      normalize_qk: [false, true]
      per_channel: [false, true]
      decay: [mixed, none, weak, strong, resets]
      strength: [mixed, faint, full]
      padding: [none, scattered, tail, all]
      unused_nan: [false, true]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows

  - name: models_full
    level: full
    tags: models
    shapes:
      - {batch: [1, 33], heads: 32, key_heads: 16, key_dim: 128} # Qwen3-Next
      - {batch: 9, heads: 48, key_heads: 16, key_dim: 128} # Qwen3.5 27B
      - {batch: 9, heads: 30, key_dim: 96, value_dim: 192} # OLMo Hybrid
    dtypes: [float16, bfloat16]
    params: {normalize_qk: true, padding: [none, tail]}

  - name: kimi_full
    level: full
    tags: models
    shapes: {batch: [1, 33], heads: 32, key_dim: 128} # Kimi Linear
    dtypes: [float16, bfloat16]
    params: {normalize_qk: true, per_channel: true, padding: [none, tail]}

  - name: general_full
    level: full
    shapes: {batch: 17, heads: 8, key_heads: 4, key_dim: 64, value_dim: 128}
    params: {<<: *options, padding: [none, scattered, tail], unused_nan: *both, decay: [mixed, strong]}
    sweep: all
