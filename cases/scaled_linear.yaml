op: scaled_linear

x-options: &options {format: [int8, float8_e4m3fn], bias: [false, true]}

cases:
  - name: basic
    level: smoke
    shapes: {tokens: 19, in_features: 64, out_features: 32}
    params: *options

  - name: general
    shapes: {tokens: 19, in_features: 64, out_features: 32}
    params: *options
    sweep: [edges, odd, long, equal, layouts, calls, mixed]

  # The profiles reach the codes' signs and the scales' sizes. Sums of one sign outgrow 16 and 24 bits.
  - name: ranges
    shapes: {tokens: 19, in_features: [64, 8192], out_features: 16}
    params: *options
    values: [small, tiny, huge, positive]
    expand: pairwise

  # Decoding has paths of its own, so it meets every set of options in every dtype.
  - name: one_token
    shapes: {tokens: 1, in_features: 64, out_features: 32}
    params: *options

  # A result of one element may cancel to less than its limit, unless its terms have one sign.
  - name: one_element
    shapes: {tokens: 1, in_features: 64, out_features: 1}
    params: {format: [int8, float8_e4m3fn]}
    values: positive
    layouts: {x: offset, weight: offset, x_scale: offset, weight_scale: offset}

  # A pipelined loop's start and end meet differently at each small count of tiles.
  - name: tile_counts
    shapes: {tokens: 19, in_features: [192, 320, 640, 896, 1536], out_features: 32}
    params: {format: [int8, float8_e4m3fn]}

  # More rows than the 65,535 of a launch grid's outer axes.
  - name: many_batches
    shapes: {tokens: 301, in_features: 16, out_features: 16}
    params: {format: int8}
    copies: 220

  - name: models
    tags: models
    shapes: {tokens: 4, in_features: 4096, out_features: 1024} # Llama 3 8B's key projection
    dtypes: bfloat16
    params: {format: [int8, float8_e4m3fn]}

  - name: spread
    tags: spread
    shapes: &spread {tokens: 19, in_features: 64, out_features: 32}
    params: {format: [int8, float8_e4m3fn], bias: [false, true]}
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    params: {format: int8}
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    params: {format: [int8, float8_e4m3fn]}
    values: nan_rows

  - name: models_full
    level: full
    tags: models
    shapes: {tokens: [1, 1024], in_features: 4096, out_features: [6144, 14336]} # Llama 3 8B
    dtypes: [float16, bfloat16]
    params: *options
    seeds: [1, 2]
    expand: pairwise
