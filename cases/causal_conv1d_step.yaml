op: causal_conv1d_step

x-small: &small {batch: 7, channels: 16}
x-options: &options {bias: [false, true], silu: [false, true]}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 5, channels: 32}

  - name: basic_options
    level: smoke
    shapes: {batch: 5, channels: 32}
    params: {bias: true, silu: true, padding: [none, scattered]}

  - name: general
    shapes: *small
    params: {<<: *options, padding: [none, scattered]}
    sweep: edges

  - name: values
    shapes: *small
    params: {bias: true, silu: true}
    values: [large, offset, outliers, zero_rows]

  # exp overflows, or float16 underflows. No bias hides the result.
  - name: ranges
    shapes: *small
    params: {silu: true}
    values: [huge, tiny]

  - name: calls
    shapes: *small
    params: {bias: true, silu: [false, true]}
    sweep: calls

  # The rows that fill a graph's batch up, and states that no row names.
  - name: padding
    shapes: {batch: 8, channels: 16}
    params: {silu: true, padding: [scattered, tail, all], unused_nan: [false, true]}
    exclude: {padding: all, unused_nan: true}

  - name: only_padding
    shapes: {batch: 1, channels: 16}
    params: {bias: true, padding: all}

  # Kernels are written out for each width, and some have none past 4.
  - name: widths
    shapes: {batch: 6, channels: 16, width: [2, 3, 4, 5, 8, 17]}
    params: {<<: *options, padding: [none, scattered]}
    expand: pairwise

  # On and off vector widths and tiles, equal, and each axis long in turn.
  - name: sizes
    shapes:
      - {batch: 2, channels: [3, 36, 127, 2051]}
      - {batch: 4, channels: 4}
      - {batch: 3, channels: 3}
      - {batch: 33, channels: 264}
      - {batch: [129, 1100], channels: 8}
    params: {<<: *options, padding: [none, tail]}
    expand: pairwise

  # Slots beyond 16 bits.
  - name: many_slots
    shapes: {batch: 66000, channels: 1, width: 2}

  # Servers keep the states with their channels last, in pages that they share with other layers.
  - name: one_view
    shapes: *small
    params: {bias: true, silu: true}
    layouts: [transposed, padded]

  - name: all_views
    shapes: *small
    params: {bias: true, padding: tail}
    layouts: {all: [permuted, stepped, offset, expanded]}

  # A column of a block table.
  - name: stepped_slots
    shapes: *small
    params: {padding: scattered}
    layouts: {slots: stepped}

  # A server's decode: a strided x and pool together, with one row or with padding, on one or several tiles.
  - name: decode
    shapes: [{batch: 1, channels: 16, width: 2}, {batch: 1, channels: 136}, {batch: 4, channels: 136, width: 3}]
    params: {silu: true, padding: [none, scattered]}
    exclude: [{batch: 1, padding: scattered}, {batch: 4, padding: none}]
    layouts: {x: padded, states: transposed}

  - name: models
    tags: models
    shapes:
      - {batch: 2, channels: 8192} # Qwen3-Next
      - {batch: 1, channels: 10240} # Nemotron-H 8B
      - {batch: 3, channels: 2048, width: 3} # LFM2
    params: {bias: true, silu: true}

  - name: spread
    tags: spread
    shapes: &spread {batch: 7, channels: 16}
    params:
      bias: [false, true]
      silu: [false, true]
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

  - name: general_full
    level: full
    shapes: {batch: 37, channels: 328}
    params: {<<: *options, padding: [none, scattered, tail], unused_nan: [false, true]}
    seeds: [1, 2, 3]
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {batch: [128, 255], channels: [8192, 10240]} # Qwen3-Next, Nemotron-H 8B
    params: {bias: true, silu: true, padding: tail}
    layouts: {states: [contiguous, transposed]}
    expand: pairwise
