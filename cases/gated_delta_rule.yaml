op: gated_delta_rule

x-small: &small {sequences: 3, seq: 11, heads: 4, key_heads: 2, key_dim: 16, value_dim: 24}
x-chunked: &chunked {sequences: 2, seq: 70, heads: 2, key_heads: 1, key_dim: 16, value_dim: 8}
# Past two chunks of 64, and one of 128.
x-chunks: &chunks {seq: 150, heads: 2, key_dim: 16}
x-both: &both [false, true]
x-options: &options {initial_state: *both, normalize_qk: *both, per_channel: *both}

cases:
  - name: basic
    level: smoke
    shapes: [*small, {seq: 70, heads: 2, key_dim: 32}]
    params: *options
    expand: pairwise

  - name: state_gradient
    level: smoke
    shapes: *small
    params: {initial_state: true, final_state_grad: true}

  - name: general
    shapes: *small
    params: {<<: *options, scale: [auto, 0.37]}
    sweep: edges

  - name: layouts
    shapes: {sequences: 2, seq: 7, heads: 4, key_heads: 2, key_dim: 16, value_dim: 8}
    params: {initial_state: true}
    sweep: layouts

  # The reference takes one step for each token, so the other sweeps of sizes are left to the full level.
  # Here, several sizes are odd at once.
  - name: odd_sizes
    shapes:
      - {sequences: 3, seq: 17, heads: 3, key_dim: 17, value_dim: 3}
      - {sequences: 2, seq: 36, heads: 5, key_heads: 1, key_dim: 3, value_dim: 36}
      - {seq: 9, heads: 2, key_dim: 36, value_dim: 127}
      - {seq: 9, heads: 2, key_dim: 96, value_dim: 192}
      - {sequences: 8, seq: 8, heads: 8, key_dim: 8}
    params: *options
    expand: pairwise

  - name: long_axes
    shapes:
      - {sequences: 2, seq: 3, heads: 130, key_heads: 65, key_dim: 8}
      - {seq: 18, heads: 2, key_dim: [256, 261], value_dim: 16}
      - {seq: 18, heads: 2, key_dim: 16, value_dim: 520}
      - {sequences: 1030, seq: 2, heads: 1, key_dim: 8}
    params: *options
    expand: pairwise

  - name: values
    shapes: *chunked
    params: *options
    sweep: values

  # Every set of options in every dtype: a kernel may have code of its own for any of them.
  - name: option_sets
    shapes: {sequences: 2, seq: 35, heads: 3, key_heads: 1, key_dim: 8}
    params: *options

  - name: lengths
    shapes: {sequences: [4, 7], seq: [5, 66], heads: 2, key_heads: 1, key_dim: 8, value_dim: 16}
    params: {<<: *options, lengths: [equal, empty, short, padded], final_state_grad: *both}
    expand: pairwise

  # An empty sequence hands on its state, and that state's gradient.
  - name: empty
    shapes: {sequences: 5, seq: [0, 66], heads: 2, key_dim: 8}
    params: {lengths: empty, initial_state: *both, final_state_grad: true}

  - name: one_head
    shapes: {sequences: 3, seq: 9, heads: 1, key_dim: 16}
    params: {lengths: [empty, padded], initial_state: true, final_state_grad: true}

  # A batch that is all decode.
  - name: single_tokens
    shapes: {sequences: 5, seq: 1, heads: 4, key_heads: 2, key_dim: 16}
    params: {<<: *options, final_state_grad: *both}
    expand: pairwise

  - name: chunk_edges
    shapes: {sequences: 7, seq: 130, heads: 1, key_dim: 8}
    params: {lengths: edges, initial_state: true}

  # The last chunk is full, holds one token or lacks one.
  - name: last_chunk
    shapes: {seq: [16, 32, 63, 64, 65, 128], heads: 2, key_dim: 16}
    params: {<<: *options, final_state_grad: *both}
    expand: pairwise

  - name: decay
    shapes: *chunks
    params: {<<: *options, decay: [none, weak, resets], final_state_grad: *both}
    expand: pairwise

  - name: strong_decay
    shapes: *chunked
    params: {decay: strong, per_channel: *both, initial_state: true}

  # Little is written or forgotten, so the state must keep its float32 digits through every chunk.
  - name: long_memory
    shapes: {seq: 320, heads: 1, key_dim: 16}
    params: {decay: weak, strength: faint, initial_state: true, final_state_grad: true}

  # A series for the triangular inverse diverges here.
  - name: repeated_keys
    shapes: *chunks
    params: {repeated_keys: true, strength: full, decay: weak, per_channel: *both}

  # Squares near the eps, past float16's range, and zero.
  - name: normalized
    shapes: *small
    params: {normalize_qk: true, per_channel: *both}
    values: [small, huge, zero_rows]
    expand: pairwise

  - name: groups
    shapes: {sequences: 2, seq: 19, heads: 12, key_heads: [1, 4], key_dim: 8, value_dim: 16}
    params: *options
    expand: pairwise

  - name: views
    shapes: {sequences: 3, seq: 11, heads: 2, key_dim: 16}
    params: {initial_state: true, final_state_grad: true, per_channel: true, normalize_qk: true}
    layouts: {all: [transposed, permuted, padded]}

  # The boundaries change from call to call, and their tensor stays the same.
  - name: other_boundaries
    shapes: {sequences: 5, seq: 66, heads: 1, key_dim: 8}
    params: {initial_state: true, final_state_grad: true, lengths: edges}
    after: {}

  - name: other_options
    shapes: *small
    after: {scale: 0.37, normalize_qk: true, initial_state: true}
    layouts: {all: padded}

  - name: inference
    shapes: [*chunked, {sequences: 5, seq: 3, heads: 2, key_dim: 16}]
    params: {<<: *options, lengths: [ragged, empty]}
    backward: false
    expand: pairwise

  # Several chunks, at the head sizes that most kernels are built for.
  - name: training
    shapes: [{seq: 67, heads: 2, key_heads: 1, key_dim: 64}, {seq: 67, heads: 1, key_dim: 128}]
    params: {initial_state: true, normalize_qk: true}

  # Many kernels take no other width than 128, so the hard inputs come again at that width.
  - name: wide_batches
    shapes: {sequences: 4, seq: 66, heads: 2, key_heads: 1, key_dim: 128}
    params: {<<: *options, lengths: [edges, padded]}
    backward: false
    expand: pairwise

  - name: wide_strong_decay
    shapes: &wide {seq: 66, heads: 1, key_dim: 128}
    dtypes: &halves [float16, bfloat16]
    params: {decay: strong, per_channel: *both, normalize_qk: true}

  - name: wide_repeated_keys
    shapes: *wide
    dtypes: *halves
    params: {repeated_keys: true, strength: full, decay: weak, per_channel: *both, normalize_qk: true}
    backward: false

  - name: wide_prefill
    shapes: {seq: 1030, heads: 1, key_dim: 128}
    dtypes: *halves
    params: {initial_state: true, normalize_qk: true, decay: weak}
    backward: false

  # Many chunks together with several heads and sequences.
  - name: long_batches
    shapes: [{sequences: 2, seq: 520, heads: 8, key_heads: 4, key_dim: 8}, {sequences: 36, seq: 260, heads: 1, key_dim: 8}]
    params: {initial_state: true, lengths: edges}
    backward: false

  - name: long
    shapes: {seq: 2100, heads: 1, key_dim: 16, value_dim: 8}
    params: {initial_state: true, decay: weak}

  - name: long_per_channel
    shapes: {seq: 1100, heads: 1, key_dim: 8}
    params: {per_channel: true}
    backward: false

  - name: long_prefill
    shapes: {seq: 8300, heads: 1, key_dim: 8}
    params: {initial_state: true, normalize_qk: true}
    backward: false

  - name: kimi
    tags: models
    shapes: {seq: 35, heads: 1, key_dim: 128} # One head of Kimi Linear
    params: {initial_state: true, normalize_qk: true, per_channel: true}

  - name: models
    tags: models
    shapes: {sequences: 2, seq: 3, heads: 32, key_heads: 16, key_dim: 128} # Qwen3-Next
    dtypes: bfloat16
    params: {initial_state: true, normalize_qk: true}
    backward: false

  - name: spread
    tags: spread
    shapes: &spread {sequences: 3, seq: 11, heads: 4, key_heads: 2, key_dim: 16, value_dim: 24}
    params:
      scale: [none, 0.37]
      normalize_qk: [false, true]
      per_channel: [false, true]
      decay: [mixed, none, weak, strong, resets]
      strength: [mixed, faint, full]
      repeated_keys: [false, true]
      lengths: [ragged, equal, empty, edges, short, padded]
      initial_state: [false, true]
      final_state_grad: [false, true]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: models_full
    level: full
    tags: models
    shapes:
      - {sequences: 2, seq: 70, heads: 32, key_heads: 16, key_dim: 128} # Qwen3-Next
      - {seq: 70, heads: 48, key_heads: 16, key_dim: 128} # Qwen3.5 27B
      - {seq: 70, heads: 30, key_dim: 96, value_dim: 192} # OLMo Hybrid
      - {sequences: 2, seq: 600, heads: 4, key_heads: 2, key_dim: 128} # Qwen3-Next on 8 ranks
    dtypes: [float16, bfloat16]
    params: {initial_state: true, normalize_qk: true}

  - name: kimi_full
    level: full
    tags: models
    shapes: [{sequences: 2, seq: 70, heads: 32, key_dim: 128}, {seq: 1100, heads: 4, key_dim: 128}] # Kimi Linear
    dtypes: [float16, bfloat16]
    params: {initial_state: true, normalize_qk: true, per_channel: true, decay: [mixed, strong]}

  - name: long_full
    level: full
    shapes: {seq: [4097, 33000, 70001], heads: 2, key_heads: 1, key_dim: 16}
    params: {<<: *options, decay: [mixed, none, strong], final_state_grad: *both}
    expand: pairwise

  # More sequences times heads than a grid's second axis can hold.
  - name: wide_grid_full
    level: full
    shapes: {sequences: 2100, seq: 2, heads: 32, key_heads: 16, key_dim: 16}
    params: {initial_state: true, per_channel: *both}

  - name: general_full
    level: full
    shapes: {sequences: 3, seq: 150, heads: 4, key_heads: 2, key_dim: 32, value_dim: 64}
    params: {<<: *options, final_state_grad: *both, decay: [mixed, weak, strong], lengths: [ragged, empty, edges, padded]}
    sweep: all
