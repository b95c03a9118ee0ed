op: block_quantize

x-formats: &formats [fp8, mxfp8, mxfp4, nvfp4]
x-narrow: &narrow [mxfp8, mxfp4, nvfp4]
x-special: &special [ties, edges, extreme]

cases:
  - name: basic
    level: smoke
    shapes: {tokens: 19, hidden: 256}
    params: {format: *formats}

  - name: general
    shapes: {tokens: 7, hidden: 256}
    params: {format: *formats}
    sweep: [edges, odd, long, values, layouts, calls]

  - name: square
    shapes: {tokens: 130, hidden: 144}
    params: {format: fp8, square: true, round_up: [false, true]}
    sweep: [edges, odd, layouts, calls]

  # Every code and midpoint, peaks at which a scale steps, and the ends of the dtype's range.
  - name: rounding
    shapes: {tokens: 48, hidden: 384}
    params: {format: [fp8, mxfp8, mxfp4], round_up: [false, true], blocks: *special}
  - name: rounding
    shapes: {tokens: 48, hidden: 384}
    params: {format: nvfp4, blocks: *special}
  - name: rounding_square
    shapes: {tokens: 260, hidden: 272}
    params: {format: fp8, square: true, round_up: [false, true], blocks: *special}
    expand: pairwise
  # A short last block, a single row and a lone block each have code of their own.
  - name: rounding_tails
    shapes: [{tokens: 1, hidden: 4000}, {tokens: 131, hidden: 32}, {tokens: 33, hidden: 160}]
    params: {format: [fp8, mxfp8, mxfp4], round_up: [false, true], blocks: *special}
    expand: pairwise

  - name: round_up
    shapes: {tokens: [1, 7, 130], hidden: [128, 352, 640]}
    params: {format: [fp8, mxfp8, mxfp4], round_up: true}
    values: [normal, small, tiny, huge, negative, zero_rows]
    layouts: {x: [contiguous, padded, transposed]}
    expand: pairwise

  # Scales that saturate, fill e4m3's range, are ordinary, and underflow.
  - name: global_scale
    shapes: {tokens: 19, hidden: 208}
    params: {format: nvfp4, global_scale: [0.0001, 0.002, 0.3, 20], blocks: [uneven, ties, edges]}
  - name: global_scale_sizes
    shapes: {tokens: [1, 7, 130], hidden: [16, 64, 1040]}
    params: {format: nvfp4, global_scale: 0.002}
    values: [normal, tiny, huge, outliers, zero_rows]
    layouts: {x: [contiguous, padded, transposed]}
    expand: pairwise
  - name: global_scale_calls
    shapes: {tokens: 7, hidden: 64}
    params: {format: nvfp4, global_scale: 0.002}
    after: {global_scale: 0.01}

  - name: short_blocks
    shapes: {tokens: [1, 5, 129, 200], hidden: [1, 65, 129, 192, 255, 300, 576]}
    params: {format: fp8, square: [false, true], round_up: [false, true]}
    values: [normal, tiny, negative]
    layouts: {x: [contiguous, padded, transposed]}
    expand: pairwise

  - name: square_values
    shapes: [{tokens: 256, hidden: 256}, {tokens: 400, hidden: 140}]
    params: {format: fp8, square: true}
    values: [small, tiny, huge, negative, outliers, zero_rows]
    expand: pairwise

  # Libraries keep scales in tiles of 128 rows by 4 blocks, or four to a word.
  - name: scale_tiles
    shapes: {tokens: [1, 3, 33, 128, 129, 260], hidden: [32, 96, 128, 160, 448]}
    params: {format: *narrow}
    layouts: {x: [contiguous, padded, offset]}
    expand: pairwise
  - name: block_counts
    shapes: {tokens: [1, 2, 5, 16], hidden: [384, 640, 768, 896, 1152, 1536, 2048, 2176]}
    params: {format: *formats}
    expand: pairwise
  - name: long_rows
    shapes: {tokens: 3, hidden: [1056, 4128, 8224, 16416, 33056, 70016]}
    dtypes: [float16, bfloat16]
    params: {format: *narrow}
    expand: pairwise

  # The rows that pad a batch may hold anything.
  - name: nan_rows
    shapes: {tokens: [5, 130], hidden: 160}
    params: {format: *formats, nan_rows: true}
    expand: pairwise

  # Over 1,024 rows of a model's width, and more rows than the 65,535 of a launch grid's outer axes.
  - name: prefill
    shapes: {tokens: 7, hidden: 1024}
    dtypes: bfloat16
    params: {format: *formats}
    copies: 150
  - name: many_rows
    shapes: {tokens: 301, hidden: 32}
    dtypes: [float16, bfloat16]
    params: {format: *formats}
    copies: 220
    expand: pairwise

  - name: models
    tags: models
    shapes: {tokens: 5, hidden: [7168, 18432]} # DeepSeek-V3
    dtypes: bfloat16
    params: {format: fp8, round_up: [false, true]}
  - name: models
    tags: models
    shapes: {tokens: 5, hidden: [2880, 14336]} # gpt-oss, Llama 3 8B
    dtypes: bfloat16
    params: {format: *narrow}

  - name: spread
    tags: spread
    shapes: &spread {tokens: 7, hidden: 256}
    params:
      format: [fp8, mxfp8, mxfp4, nvfp4]
      square: [false, true]
      round_up: [false, true]
      global_scale: [none, 0.002, 0.0001]
      blocks: [uneven, ties, edges, extreme]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    params: {format: fp8}
    layouts: [far]

  - name: general_full
    level: full
    shapes: {tokens: 133, hidden: 1024}
    params: {format: *formats}
    seeds: [1, 2]
    sweep: all
  - name: square_full
    level: full
    shapes: {tokens: 260, hidden: 400}
    params: {format: fp8, square: true, round_up: [false, true]}
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: [{tokens: 576, hidden: 7168}, {tokens: 7168, hidden: 2048}] # DeepSeek-V3's weights
    dtypes: [bfloat16, float32]
    params: {format: fp8, square: true, round_up: [false, true]}
  - name: prefill_full
    level: full
    tags: models
    shapes: {tokens: 2048, hidden: [2880, 7168]}
    dtypes: bfloat16
    params: {format: *formats}

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {tokens: 231, hidden: 4096}
    dtypes: bfloat16
    params: {format: *formats}
    copies: 2300
