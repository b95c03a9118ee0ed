op: ssm_scan

x-tiny: &tiny {heads: 2, head_dim: 8, state_dim: 16}
x-small: &small {heads: 6, groups: 2, head_dim: 8, state_dim: 16}
x-short: &short {<<: *small, sequences: 4, seq: 5}
x-two: &two {<<: *small, sequences: 2, seq: 70}
x-both: &both [false, true]
x-options: &options {d: *both, dt_bias: *both, softplus: *both, initial_state: *both, final_state_grad: *both}
# As Mamba-2 calls it.
x-layer: &layer {d: true, dt_bias: true, softplus: true}
x-states: &states {initial_state: true}
x-all: &all {<<: [*layer, *states]}
# Many kernels take no gradient into the final state, so it has cases of its own.
x-carried: &carried {<<: *all, final_state_grad: true}

# A scan is dear to judge, so most cases hold several features at once. The full level sweeps them apart.
cases:
  - name: basic
    level: smoke
    shapes: {<<: *small, sequences: [1, 3], seq: 70}

  - name: layer
    level: smoke
    shapes: *two
    params: {<<: *layer, initial_state: *both}

  - name: ones
    shapes:
      - {<<: *small, seq: 1}
      - {<<: *small, sequences: 4, seq: 2}
      - {seq: 70, heads: 1, head_dim: 8, state_dim: 1}
      - {seq: 70, heads: 2, groups: 2, head_dim: 1, state_dim: 16}
      - {seq: 1, heads: 1, head_dim: 1, state_dim: 1}
    params: *all

  # An axis of size 1 may have any stride.
  - name: strided_ones
    shapes: [{<<: *small, seq: 1}, {sequences: 2, seq: 3, heads: 1, head_dim: 1, state_dim: 1}]
    layouts: {all: padded}

  - name: only_empty
    shapes: {<<: *tiny, sequences: 2, seq: 0}
    params: {<<: *states, d: *both}

  - name: strides
    shapes: *short
    params: *all
    layouts: [padded, stepped]

  # Over several chunks. x, b, c and dt are slices of one projection in every model.
  - name: layouts
    shapes: *two
    params: *all
    layouts: {all: [padded, transposed, permuted, offset, expanded]}

  - name: calls
    shapes: *short
    params: *all
    after: [{}, {softplus: false}]

  # Strides and other calls, for a kernel that takes no option.
  - name: plain_calls
    shapes: *short
    layouts: {all: padded}
    after: {}

  - name: inference
    shapes: *two
    params: {<<: *layer, initial_state: true}
    backward: false
    after: {}

  # Each range of values meets a state that is carried between chunks.
  - name: values
    shapes: {<<: *tiny, seq: 70}
    params: {<<: *states, dt_bias: true, softplus: true}
    values: [tiny, large, huge, offset, outliers, zero_rows, huge_grad]

  # Beyond float16's range, on either side.
  - name: range
    shapes: {seq: 3, heads: 2, head_dim: 8, state_dim: 4}
    values: [huge, tiny_grad]
    dtypes: [bfloat16, float32]

  # Each option alone.
  - {name: skip, shapes: *two, params: {d: true}}
  - {name: step_sizes, shapes: *two, params: {dt_bias: *both, softplus: *both, steps: extreme}}
  # With one token to a sequence, no larger step hides a wrong one.
  - name: single_steps
    shapes: {<<: *small, sequences: 200, seq: 1}
    params: {softplus: true, steps: extreme, lengths: equal}
    backward: false
  - {name: small_steps, shapes: *two, params: {dt_bias: true, steps: small}}
  - {name: initial_state, shapes: *two, params: {initial_state: true}}
  - {name: final_state_grad, shapes: *two, params: {final_state_grad: true}}

  - name: final_state_grad_sizes
    shapes:
      - {<<: *small, seq: 1}
      - {<<: *tiny, seq: [64, 129, 256, 257]}
      - {<<: *tiny, sequences: 2, seq: 0}
      - {sequences: 3, seq: 36, heads: 3, head_dim: 17, state_dim: 33}
    params: *carried

  - name: final_state_grad_strides
    shapes: *short
    params: *carried
    layouts: {all: [padded, transposed]}

  - name: final_state_grad_decay
    shapes: {<<: *tiny, sequences: 2, seq: 270}
    params: {<<: *states, final_state_grad: true, decay: [none, strong]}

  # Alone, a sequence ends on, before and after the edge of each usual chunk.
  - name: chunk_edges
    shapes: {<<: *tiny, seq: [16, 33, 64, 65, 128, 129, 255, 256, 257]}
    params: *all

  # Sequences begin inside chunks and on their edges, several share a chunk, and some have no token.
  - name: packed
    shapes: {<<: *tiny, sequences: 7, seq: 150}
    params: {lengths: [edges, short, empty], initial_state: *both, final_state_grad: *both}
    exclude: [{initial_state: false, final_state_grad: true}, {initial_state: true, final_state_grad: false}]

  - name: packed_layer
    shapes: {heads: 4, groups: 2, head_dim: 8, state_dim: 8, sequences: 5, seq: 600}
    params: {<<: *layer, initial_state: true, lengths: [ragged, padded], steps: small}

  # A batch of one length: on the edges of chunks, and off them.
  - name: equal_lengths
    shapes: {<<: *tiny, sequences: 3, seq: [1, 64, 256]}
    params: {<<: *states, lengths: equal}

  - name: training
    shapes: {heads: 2, head_dim: 8, state_dim: 8, sequences: 2, seq: [300, 512]}
    params: {<<: *layer, lengths: equal}

  - name: many_sequences
    shapes: {heads: 2, head_dim: 4, state_dim: 8, sequences: 259, seq: 5}
    params: {initial_state: true}

  # Without decay, the first token reaches the last. With strong decay, exp of a turned sign overflows.
  - name: decay
    shapes: {<<: *tiny, sequences: 2, seq: 270}
    params: {<<: *states, decay: [none, strong], steps: [usual, extreme]}
    exclude: {decay: none, steps: extreme}

  # Small steps add little to a large state, so a state that passes through 16 bits shows.
  # With one channel, c's gradient is no sum, so a small error in it shows too.
  - name: fine_state
    shapes: [{<<: *tiny, sequences: 3, seq: 4}, {sequences: 3, seq: 4, heads: 1, head_dim: 1, state_dim: 256}]
    params: {<<: *states, final_state_grad: *both, decay: none, steps: small}

  - name: long
    shapes: {heads: 2, head_dim: 4, state_dim: 8, seq: 2048}
    params: {<<: *states, decay: none}

  - name: long_layer
    shapes: {heads: 1, head_dim: 4, state_dim: 8, seq: 4099}
    params: {<<: *all, steps: small}

  - name: long_forward
    shapes: {heads: 1, head_dim: 4, state_dim: 8, seq: 8200}
    params: {decay: none}
    backward: false

  # Each width past one tile and past several, over more than one chunk. A square state hides swapped axes.
  - name: widths
    shapes:
      - {seq: 70, heads: 1, head_dim: 261, state_dim: 8}
      - {seq: 70, heads: 1, head_dim: 8, state_dim: 261}
      - {seq: 70, heads: 1, head_dim: 80, state_dim: 96}
      - {seq: 70, heads: 2, head_dim: 64, state_dim: 64}
      - {sequences: 3, seq: 36, heads: 3, head_dim: 17, state_dim: 33}
      - {seq: 70, heads: 15, groups: 3, head_dim: 3, state_dim: 5}
      - {seq: 20, heads: 17, groups: 17, head_dim: 32, state_dim: 4}
      - {sequences: 2, seq: 5, heads: 136, groups: 8, head_dim: 4, state_dim: 8}
      - {seq: 5, heads: 261, head_dim: 2, state_dim: 4}
    params: {<<: *states, d: true}

  - name: models
    tags: models
    # A few heads of Mamba-2 and Granite 4.0 H, of Nemotron-H, and of Falcon-H1.
    shapes:
      - {seq: 260, heads: 2, head_dim: 64, state_dim: 128}
      - {sequences: 2, seq: 40, heads: 4, groups: 2, head_dim: 64, state_dim: 128}
      - {sequences: 2, seq: 130, heads: 1, head_dim: 128, state_dim: 256}
    params: {<<: *layer, initial_state: true}

  - name: spread
    tags: spread
    shapes: &spread {sequences: 3, seq: 21, heads: 6, groups: 2, head_dim: 8, state_dim: 16}
    params:
      lengths: [ragged, equal, empty, edges, short, padded]
      initial_state: [false, true]
      final_state_grad: [false, true]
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

  - name: general_full
    level: full
    shapes: {sequences: 3, seq: 300, heads: 6, groups: 2, head_dim: 32, state_dim: 48}
    params: {<<: *options, lengths: [ragged, edges, short, empty, padded], decay: [mixed, none, strong], steps: [usual, small, extreme]}
    seeds: [1, 2, 3]
    sweep: [edges, odd, long, equal, values, mixed]

  - name: layouts_full
    level: full
    shapes: {sequences: 3, seq: 300, heads: 6, groups: 2, head_dim: 32, state_dim: 48}
    params: {<<: *all, final_state_grad: *both}
    sweep: [layouts, calls]

  - name: models_full
    level: full
    tags: models
    # Mamba-2 130M, Nemotron-H 8B, Zamba2 7B, Falcon-H1 34B
    shapes:
      - {sequences: 2, seq: 2048, heads: 24, head_dim: 64, state_dim: 128}
      - {seq: 600, heads: 128, groups: 8, head_dim: 64, state_dim: 128}
      - {seq: 600, heads: 112, groups: 2, head_dim: 64, state_dim: 64}
      - {seq: 600, heads: 32, groups: 2, head_dim: 128, state_dim: 256}
    params: {<<: *layer, initial_state: true, steps: small}

  # More tokens than 16 bits count.
  - name: long_full
    level: full
    shapes: {heads: 2, head_dim: 16, state_dim: 16, seq: [33000, 70001]}
    params: {<<: *states, decay: [mixed, none]}
