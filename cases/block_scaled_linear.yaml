op: block_scaled_linear

x-formats: &formats [fp8, mxfp8, mxfp4, nvfp4]
x-narrow: &narrow [mxfp8, mxfp4, nvfp4]
x-small: &small {tokens: 7, in_features: 256, out_features: 16}

cases:
  - name: basic
    level: smoke
    shapes: {tokens: 19, in_features: 256, out_features: 256}
    params: {format: [fp8, mxfp8, mxfp4]}
  - name: basic
    level: smoke
    shapes: {tokens: 19, in_features: 256, out_features: 256}
    params: {format: nvfp4, global_scale: true}

  - name: general
    shapes: *small
    params: {format: *formats, bias: [false, true]}
    sweep: [edges, odd, calls]

  # fp8 has one row of weight scales for each 128 outputs, so its layouts need more of those.
  - name: layouts
    shapes: {tokens: 5, in_features: 256, out_features: 144}
    params: {format: fp8, bias: true}
    sweep: [layouts]
  - name: layouts
    shapes: {tokens: 5, in_features: 128, out_features: 16}
    dtypes: [float16, bfloat16]
    params: {format: *narrow}
    sweep: [layouts]
  - name: layouts_together
    shapes: {tokens: [1, 130], in_features: [32, 160], out_features: [1, 144]}
    params: {format: *formats, bias: true}
    layouts: {all: [transposed, padded, offset, stepped]}
    expand: pairwise

  - name: values
    shapes: {tokens: 19, in_features: 384, out_features: 16}
    params: {format: *formats, bias: [false, true]}
    values: [small, tiny, huge, positive, negative, uneven_rows, zero_rows]
    expand: pairwise

  - name: scales
    shapes: {tokens: 19, in_features: 512, out_features: 16}
    params: {format: *formats, scales: [zero_blocks, extreme]}
  - name: least_scales
    shapes: *small
    dtypes: [float32, bfloat16]
    params: {format: [mxfp8, mxfp4], scales: least}
  - name: codes
    shapes: *small
    params: {format: [fp8, mxfp8], codes: [every, subnormal]}

  - name: pow2_scales
    shapes: {tokens: [1, 19, 130], in_features: [128, 320, 512, 640, 1152], out_features: [16, 144]}
    params: {format: fp8, pow2_scales: true, bias: [false, true], scales: [uneven, zero_blocks, extreme]}
    expand: pairwise

  - name: global_scale
    shapes: {tokens: [1, 19, 130], in_features: [16, 64, 208, 1024], out_features: [8, 144]}
    params: {format: nvfp4, global_scale: true, bias: [false, true], scales: [uneven, zero_blocks, extreme]}
    expand: pairwise
  - name: global_scale_values
    shapes: *small
    params: {format: nvfp4, global_scale: true, bias: true}
    values: [tiny, huge, positive]
  - name: global_scale_calls
    shapes: *small
    params: {format: nvfp4, global_scale: true}
    after: {scales: extreme}

  # Decoding has paths of its own, so it meets every set of options in every dtype.
  - name: one_token
    shapes: {tokens: 1, in_features: 384, out_features: 144}
    params: {format: *formats, bias: [false, true]}

  # A block's size cannot be worked out from the number of scales.
  - name: short_blocks
    shapes: {tokens: [1, 19, 130], in_features: [64, 129, 192, 272, 320, 576], out_features: [1, 64, 129, 192, 448]}
    params: {format: fp8, bias: [false, true]}
    expand: pairwise

  # Square scales hide nothing when they are read transposed, and neither do M = N or M = K.
  - name: equal
    shapes: {tokens: 256, in_features: 256, out_features: 256}
    dtypes: bfloat16
    params: {format: *formats}

  # Libraries keep scales in tiles of 128 rows by 4 blocks, or four to a word.
  - name: scale_tiles
    shapes: {tokens: [2, 33, 128, 129, 260], in_features: [32, 96, 128, 160, 448], out_features: [8, 40, 128, 136, 272]}
    params: {format: *narrow, bias: [false, true]}
    expand: pairwise

  # A pipelined loop's start and end meet differently at each small count of tiles.
  - name: tile_counts
    shapes: {tokens: [4, 40], in_features: [384, 640, 768, 896, 1152, 1536, 2048], out_features: 32}
    params: {format: *formats}
    expand: pairwise

  # Tiles are chosen by the number of tokens.
  - name: token_counts
    shapes: {tokens: [4, 16, 32, 48, 65, 200, 385, 777, 1160, 2051], in_features: 256, out_features: 16}
    params: {format: *formats}
    expand: pairwise

  # Few outputs and a long sum are split along K.
  - name: long_sums
    shapes: {tokens: [1, 16], in_features: [4128, 8192, 16416, 33024], out_features: 8}
    params: {format: *formats, bias: [false, true]}
    values: [normal, positive, heavy_end]
    expand: pairwise
  - name: long_short_block
    shapes: {tokens: 3, in_features: [777, 4097], out_features: 16}
    params: {format: fp8}
    values: heavy_end

  - name: wide
    shapes: {tokens: 3, in_features: 160, out_features: [640, 1160, 2112]}
    params: {format: *formats, bias: [false, true]}
    expand: pairwise
  - name: wide
    shapes: {tokens: 2, in_features: 32, out_features: [4104, 33000]}
    dtypes: bfloat16
    params: {format: *formats}

  # The rows that pad a batch may hold anything.
  - name: nan_rows
    shapes: {tokens: [5, 130], in_features: [160, 256], out_features: 16}
    params: {format: *formats, nan_rows: true}
    expand: pairwise

  # Many tiles along all three axes, and more rows than the 65,535 of a launch grid's outer axes.
  - name: prefill
    shapes: {tokens: 37, in_features: 640, out_features: 384}
    dtypes: bfloat16
    params: {format: *formats}
    copies: 30
  - name: many_rows
    shapes: {tokens: 301, in_features: 32, out_features: 16}
    dtypes: bfloat16
    params: {format: *formats}
    copies: 220

  - name: models
    tags: models
    shapes: {tokens: 4, in_features: 7168, out_features: 144} # a quarter of DeepSeek-V3's latent projection
    dtypes: bfloat16
    params: {format: fp8}
  - name: models
    tags: models
    shapes: {tokens: 4, in_features: 2880, out_features: 128} # gpt-oss's width
    dtypes: bfloat16
    params: {format: *narrow, bias: true}

  - name: spread
    tags: spread
    shapes: &spread {tokens: 7, in_features: 256, out_features: 16}
    params:
      format: [fp8, mxfp8, mxfp4, nvfp4]
      bias: [false, true]
      global_scale: [false, true]
      pow2_scales: [false, true]
      scales: [uneven, zero_blocks, extreme, least]
      codes: [normal, every, subnormal]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    params: {format: fp8}
    layouts: [far]

  - name: general_full
    level: full
    shapes: {tokens: 133, in_features: 640, out_features: 272}
    params: {format: *formats, bias: [false, true]}
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: # DeepSeek-V3
      - {tokens: [1, 64, 1024], in_features: 7168, out_features: [576, 2112, 4096]}
      - {tokens: [1, 64, 1024], in_features: 2048, out_features: 7168}
    dtypes: bfloat16
    params: {format: fp8, pow2_scales: [false, true]}
  - name: models_full
    level: full
    tags: models
    shapes: {tokens: [1, 64, 1024], in_features: 2880, out_features: 5760} # gpt-oss
    dtypes: bfloat16
    params: {format: [mxfp8, mxfp4], bias: true}
  - name: models_full
    level: full
    tags: models
    shapes: {tokens: [1, 64, 1024], in_features: 4096, out_features: 6144} # Llama 3 8B
    dtypes: [float16, bfloat16]
    params: {format: nvfp4, global_scale: true}

  # Over 2^31 codes in x.
  - name: huge
    level: full
    shapes: {tokens: 231, in_features: 4096, out_features: 16}
    dtypes: bfloat16
    params: {format: [fp8, mxfp8]}
    copies: 2300
