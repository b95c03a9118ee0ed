op: causal_conv1d

x-small: &small {sequences: 5, seq: 21, channels: 16}
x-options: &options {bias: [false, true], silu: [false, true], initial_state: [false, true]}
x-all-on: &all_on {bias: true, silu: true, initial_state: true}

cases:
  - name: basic
    level: smoke
    shapes: {sequences: 2, seq: 70, channels: 16}

  - name: basic_options
    level: smoke
    shapes: {sequences: 5, seq: 9, channels: 16}
    params: {<<: *all_on, final_state_grad: [false, true]}

  - name: general
    shapes: *small
    params: *options
    sweep: edges

  - name: values
    shapes: *small
    params: *all_on
    values: [large, offset, outliers, zero_rows, tiny_grad, huge_grad]

  # exp overflows, or float16 underflows. No bias hides the result.
  - name: ranges
    shapes: *small
    params: {silu: true}
    values: [huge, tiny]

  - name: calls
    shapes: {sequences: 2, seq: 21, channels: 16}
    params: {bias: true, silu: [false, true], initial_state: true}
    sweep: calls

  # Every set of options in every dtype: a kernel may have code of its own for any of them.
  - name: option_sets
    shapes: {sequences: 2, seq: 70, channels: 16}
    params: *options

  # The final state of a sequence that is shorter than the filter keeps a part of the initial one, or all.
  - name: short
    shapes: [{sequences: 7, seq: 6, channels: 8, width: [3, 4]}]
    params: {lengths: [short, empty], initial_state: [false, true], final_state_grad: [false, true], silu: true}
    exclude: {width: 3, final_state_grad: false}

  # An empty sequence has no tile, which shifts the tiles of those after it.
  - name: empty_among_tiles
    shapes: {sequences: 7, seq: 140, channels: 4}
    params: {lengths: empty, bias: true, initial_state: [false, true]}

  # A dense batch, and a batch of single tokens, have paths of their own.
  - name: dense
    shapes: [{sequences: 3, seq: [1, 2, 64], channels: 16}]
    params: {<<: *options, lengths: equal, final_state_grad: [false, true]}
    expand: pairwise

  # Dense batches have one kernel for channels last and another for tokens last.
  - name: dense_views
    shapes: {sequences: 2, seq: 131, channels: 8}
    params: {<<: *all_on, lengths: equal, final_state_grad: [false, true]}
    layouts: {x: [contiguous, transposed]}

  # Kernels are written out for each width, and some have none past 4.
  - name: widths
    shapes: {sequences: 4, seq: 21, channels: 8, width: [2, 3, 5, 8, 17]}
    params: {<<: *options, final_state_grad: [false, true]}
    expand: pairwise

  # A tile needs the last inputs of the tile before it. In the backward, it needs the next tile's gradients.
  - name: tile_edges
    shapes: {sequences: 19, seq: 258, channels: 8}
    params: {lengths: edges, initial_state: [false, true], final_state_grad: true, silu: true}

  - name: tile_edges_widths
    shapes: {sequences: 7, seq: 130, channels: 4, width: [2, 3, 7]}
    params: {<<: *all_on, lengths: edges}

  # On and off vector widths and tiles, equal, and each axis long in turn.
  - name: sizes
    shapes:
      - {sequences: 2, seq: 17, channels: [3, 36, 127]}
      - {sequences: 4, seq: 4, channels: 4}
      - {sequences: 3, seq: 3, channels: 3}
      - {sequences: 2, seq: 136, channels: 264}
      - {sequences: 2, seq: 5, channels: 2051}
      - {sequences: 1, seq: [1026, 4097], channels: 8}
      - {sequences: 1, seq: 8193, channels: 2}
      - {sequences: 2, seq: 2051, channels: 3}
      - {sequences: 300, seq: 5, channels: 3}
    params: {<<: *options, final_state_grad: [false, true]}
    expand: pairwise

  # The last token weighs as much as thousands, so that its loss shows in the gradient of the weight.
  - name: far
    shapes: {sequences: 1, seq: 66001, channels: 1, width: 2}
    params: {bias: true}
    values: heavy_end

  # x is often a slice of a wider projection, or has its tokens last. So has the upstream gradient.
  - name: one_view
    shapes: *small
    params: *all_on
    layouts: [transposed, padded]

  - name: all_views
    shapes: *small
    params: {<<: *all_on, final_state_grad: [false, true]}
    layouts: {all: [permuted, stepped, offset, expanded]}

  # A kernel that refuses one strided operand may still misread another.
  - name: stepped_bounds
    shapes: *small
    layouts: {cu_seqlens: stepped}

  # The stride of an axis of size 1 says nothing about the layout.
  - name: single_views
    shapes: [{sequences: 1, seq: 1, channels: 16}, {sequences: 3, seq: 9, channels: 1}]
    params: {<<: *all_on, final_state_grad: [false, true]}
    layouts: {all: padded}

  # A server's prefill: several tiles each way, a strided x, and no gradient.
  - name: prefill
    shapes: {sequences: 3, seq: 136, channels: 72}
    params: {silu: true, initial_state: true}
    layouts: {x: [transposed, padded]}
    backward: false

  - name: models
    tags: models
    shapes:
      - {sequences: 1, seq: 5, channels: 8192} # Qwen3-Next
      - {sequences: 2, seq: 9, channels: 1792} # Mamba-2 130M
      - {sequences: 2, seq: 9, channels: 2048, width: 3} # LFM2
    params: *all_on

  - name: spread
    tags: spread
    shapes: &spread {sequences: 5, seq: 21, channels: 16}
    params:
      bias: [false, true]
      silu: [false, true]
      lengths: [ragged, equal, empty, edges, short]
      initial_state: [false, true]
      final_state_grad: [false, true]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: general_full
    level: full
    shapes: {sequences: 5, seq: 150, channels: 96}
    params: {<<: *options, lengths: [ragged, equal, empty, edges, short], final_state_grad: [false, true]}
    seeds: [1, 2, 3]
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes:
      - {sequences: 2, seq: 1024, channels: 8192} # Qwen3-Next
      - {sequences: 8, seq: 256, channels: 10240} # Nemotron-H 8B
      - {sequences: 1, seq: 131072, channels: 64}
    params: {bias: true, silu: true, initial_state: [false, true]}
    dtypes: [float16, bfloat16]

  - name: many_sequences_full
    level: full
    shapes: {sequences: 66000, seq: 3, channels: 8}
    params: *all_on
