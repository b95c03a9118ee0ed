op: ssm_step

x-small: &small {batch: 5, heads: 6, groups: 2, head_dim: 8, state_dim: 16}
x-both: &both [false, true]
x-options: &options {d: *both, dt_bias: *both, softplus: *both}
# As Mamba-2 calls it.
x-layer: &layer {d: true, dt_bias: true, softplus: true}

cases:
  - name: basic
    level: smoke
    shapes: *small
    params: {padding: [none, scattered]}

  - name: layer
    level: smoke
    shapes: *small
    params: *layer

  - name: general
    shapes: *small
    params: {<<: *options, padding: [none, scattered, tail], unused_nan: *both}
    sweep: [edges, values]

  - name: odd
    shapes:
      - {batch: 17, heads: 3, head_dim: 17, state_dim: 36}
      - {batch: 3, heads: 17, head_dim: 36, state_dim: 17}
      - {batch: 33, heads: 34, groups: 17, head_dim: 3, state_dim: 3}
      - {batch: 3, heads: 2, head_dim: 127, state_dim: 65}
      - {batch: 3, heads: 2, head_dim: 33, state_dim: 129}
      - {batch: 129, heads: 64, groups: 64, head_dim: 1, state_dim: 2}
    params: *layer

  # An axis of size 1 may have any stride.
  - name: ones
    shapes:
      - {<<: *small, batch: 1}
      - {batch: 4, heads: 1, head_dim: 1, state_dim: 1}
      - {batch: 1, heads: 1, head_dim: 8, state_dim: 16}
    params: *layer
    layouts: {all: [contiguous, padded]}

  - name: strides
    shapes: *small
    params: *layer
    layouts: [padded, stepped]

  - name: layouts
    shapes: *small
    params: *layer
    layouts: {all: [transposed, permuted, offset, expanded]}

  - name: calls
    shapes: *small
    params: *layer
    after: [{}, {softplus: false}, {padding: tail}]

  # Strides and other calls, for a kernel that takes no option.
  - name: plain_calls
    shapes: *small
    layouts: {all: padded}
    after: {}

  # Each option alone.
  - {name: skip, shapes: *small, params: {d: true}}

  # Enough steps to reach each side of softplus's threshold, and past where its exp overflows.
  - name: step_sizes
    shapes: {batch: 32, heads: 24, groups: 2, head_dim: 2, state_dim: 4}
    params: {dt_bias: *both, softplus: *both, steps: [small, extreme]}

  # With small steps and no decay, the state changes little, so a state that passes through 16 bits shows.
  - name: decay
    shapes: *small
    params: {decay: [none, strong], steps: [usual, small]}

  - name: padding
    shapes: {<<: *small, batch: 9}
    params: {<<: *layer, padding: [scattered, tail, all], unused_nan: true}

  - name: lone_padding
    shapes: {<<: *small, batch: 1}
    params: {padding: all}

  - name: strided_padding
    shapes: *small
    params: {padding: [scattered, tail]}
    layouts: {all: [padded, stepped]}

  # Large batches select other kernels, and are padded for a graph.
  - name: large_batches
    shapes: {batch: [256, 4099], heads: 2, head_dim: 2, state_dim: 4}
    params: {<<: *layer, padding: tail}

  # Equal sizes hide swapped axes from a check of shapes. Then several axes past a tile at once.
  - name: widths
    shapes:
      - {batch: 8, heads: 8, groups: 8, head_dim: 8, state_dim: 8}
      - {batch: 2, heads: 2, head_dim: 64, state_dim: 64}
      - {batch: 2, heads: 2, head_dim: 80, state_dim: 96}
      - {batch: 2, heads: 1, head_dim: 261, state_dim: 8}
      - {batch: 2, heads: 1, head_dim: 8, state_dim: 261}
      - {batch: 2, heads: 136, groups: 8, head_dim: 4, state_dim: 8}
      - {batch: 2, heads: 261, head_dim: 2, state_dim: 32}
      - {batch: 777, heads: 2, head_dim: 2, state_dim: 4}
      - {batch: 70, heads: 33, groups: 3, head_dim: 3, state_dim: 5}
    params: {d: true}

  - name: models
    tags: models
    # A few heads of Mamba-2 and Granite 4.0 H, of Nemotron-H, of Falcon-H1, and of Nemotron Nano 2.
    shapes:
      - {batch: 1, heads: 6, head_dim: 64, state_dim: 128}
      - {batch: 3, heads: 4, groups: 2, head_dim: 64, state_dim: 128}
      - {batch: 2, heads: 2, head_dim: 128, state_dim: 256}
      - {batch: 2, heads: 2, groups: 2, head_dim: 80, state_dim: 128}
    params: *layer

  - name: models_padding
    tags: models
    shapes: {batch: 5, heads: 2, head_dim: 64, state_dim: [64, 128]}
    params: {<<: *layer, padding: scattered}

  - name: spread
    tags: spread
    shapes: &spread {batch: 5, heads: 6, groups: 2, head_dim: 8, state_dim: 16}
    params:
      padding: [none, scattered, tail, all]
      unused_nan: [false, true]
      d: [false, true]
      dt_bias: [false, true]
      softplus: [false, true]
      decay: [mixed, none, strong]
      steps: [usual, small, extreme]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows

  - name: general_full
    level: full
    shapes: {batch: 19, heads: 12, groups: 3, head_dim: 48, state_dim: 64}
    params:
      <<: *options
      padding: [none, scattered, tail]
      unused_nan: *both
      decay: [mixed, none, strong]
      steps: [usual, small, extreme]
    seeds: [1, 2, 3]
    sweep: [edges, odd, long, equal, values, mixed]

  - name: layouts_full
    level: full
    shapes: {batch: 19, heads: 12, groups: 3, head_dim: 48, state_dim: 64}
    params: {<<: *layer, padding: scattered}
    sweep: [layouts, calls]

  - name: models_full
    level: full
    tags: models
    # Mamba-2 130M, Nemotron-H 8B, Zamba2 7B, Falcon-H1 34B
    shapes:
      - {batch: 64, heads: 24, head_dim: 64, state_dim: 128}
      - {batch: 16, heads: 128, groups: 8, head_dim: 64, state_dim: 128}
      - {batch: 16, heads: 112, groups: 2, head_dim: 64, state_dim: 64}
      - {batch: 16, heads: 32, groups: 2, head_dim: 128, state_dim: 256}
    params: {<<: *layer, padding: [none, tail], steps: small}
