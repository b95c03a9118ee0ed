op: weight_only_linear

x-formats: &formats [int4, int8, mxfp4]
x-integers: &integers {format: [int4, int8], zeros: [false, true], bias: [false, true]}
x-small: &small {tokens: 7, in_features: 128, out_features: 16, group_size: 32}

cases:
  - name: basic
    level: smoke
    shapes: {tokens: 19, in_features: 256, out_features: 64, group_size: 128}
    params: {format: int4, zeros: [false, true]}
  - name: basic
    level: smoke
    shapes: {tokens: 19, in_features: 256, out_features: 64}
    params: {format: int8}
  - name: basic
    level: smoke
    shapes: {tokens: 19, in_features: 256, out_features: 64, group_size: 32}
    params: {format: mxfp4}

  - name: general
    shapes: *small
    params: {format: *formats, zeros: [false, true], bias: [false, true]}
    sweep: [edges, odd, equal, values, layouts, calls]

  - name: layouts_together
    shapes: {tokens: [1, 70], in_features: [32, 160], out_features: [1, 48], group_size: 32}
    params: *integers
    layouts: {all: [transposed, padded, offset, stepped]}
    expand: pairwise

  # Decoding has paths of its own, and a tile may hold several groups or a part of one.
  - name: one_token
    shapes: {tokens: 1, in_features: 512, out_features: 32, group_size: [32, 64, 128, 256, 512]}
    params: {format: [int4, int8], zeros: [false, true]}
  - name: one_token
    shapes: {tokens: 1, in_features: 512, out_features: 32, group_size: 32}
    params: {format: mxfp4, bias: [false, true]}
  - name: groups
    shapes: {tokens: [2, 8, 40], in_features: 768, out_features: [16, 72, 144], group_size: [16, 32, 64, 96, 128, 256, 768]}
    params: *integers
    expand: pairwise

  # Libraries pack zero points two or eight to a word, along either axis.
  - name: odd_counts
    shapes:
      - {tokens: [1, 5], in_features: [32, 96, 160, 288], out_features: [7, 16, 36], group_size: 32}
      - {tokens: [1, 5], in_features: [384, 640], out_features: [7, 16], group_size: 128}
    params: {format: [int4, int8], zeros: true, bias: [false, true]}
    expand: pairwise

  # One scale for each output, with widths on and off the vector's.
  - name: channels
    shapes: {tokens: [1, 5, 40], in_features: [6, 48, 100, 1024, 4112], out_features: [3, 32]}
    params: *integers
    expand: pairwise

  - name: scales
    shapes: {tokens: [1, 19], in_features: 256, out_features: 32, group_size: [32, 128]}
    params: {format: [int4, int8], zeros: [false, true], scales: [signed, zero_blocks, extreme]}
    expand: pairwise
  - name: extreme_scales
    shapes: *small
    params: {format: [int4, int8], scales: extreme}
  - name: exponents
    shapes: {tokens: 7, in_features: 256, out_features: 32, group_size: 32}
    params: {format: mxfp4, scales: [zero_blocks, extreme, least]}
    exclude: [{dtype: float16, scales: least}]

  # A pipelined loop's start and end meet differently at each small count of tiles.
  - name: tile_counts
    shapes: {tokens: [1, 19], in_features: [192, 320, 448, 896, 1152, 1536, 2048], out_features: 16, group_size: 32}
    params: {format: *formats, zeros: [false, true]}
    exclude: &no_mxfp4_zeros [{format: mxfp4, zeros: true}]
    expand: pairwise

  # Past some number of tokens, libraries dequantise the weight and call a plain product.
  - name: token_counts
    shapes: {tokens: [4, 16, 33, 48, 129, 256, 385, 777, 1160, 2051], in_features: 128, out_features: 16, group_size: 32}
    params: {format: *formats, zeros: [false, true], bias: [false, true]}
    exclude: *no_mxfp4_zeros
    expand: pairwise

  - name: many_tokens
    shapes: {tokens: 1030, in_features: 64, out_features: 16, group_size: 32}
    params: {format: [int4, int8], zeros: true, bias: true}

  # Few outputs and a long sum are split along K.
  - name: long_sums
    shapes: {tokens: [1, 8], in_features: [4224, 8192, 16512], out_features: 16, group_size: [32, 128]}
    params: {format: *formats, zeros: [false, true], bias: [false, true]}
    values: [normal, positive, heavy_end, large]
    exclude: [{format: mxfp4, zeros: true}, {format: mxfp4, group_size: 128}]
    expand: pairwise

  - name: wide
    shapes: {tokens: [1, 70], in_features: 64, out_features: [320, 1168, 4104], group_size: 32}
    params: {format: *formats, zeros: [false, true], bias: [false, true]}
    exclude: *no_mxfp4_zeros
    expand: pairwise
  - name: wide
    shapes: {tokens: 2, in_features: 32, out_features: 33008}
    dtypes: float16
    params: {format: *formats}

  # The rows that pad a batch may hold anything.
  - name: nan_rows
    shapes: {tokens: 5, in_features: [96, 256], out_features: 16, group_size: 32}
    params: {format: *formats, nan_rows: true}
    expand: pairwise

  # Many tiles along all three axes, and more rows than the 65,535 of a launch grid's outer axes.
  - name: prefill
    shapes: {tokens: 37, in_features: 512, out_features: 320, group_size: [32, 128]}
    dtypes: [float16, bfloat16]
    params: {format: *formats, zeros: [false, true], bias: [false, true]}
    exclude: [{format: mxfp4, zeros: true}, {format: mxfp4, group_size: 128}]
    copies: 8
    expand: pairwise
  - name: many_rows
    shapes: {tokens: 301, in_features: 32, out_features: 16}
    dtypes: float16
    params: {format: *formats}
    copies: 220

  - name: models
    tags: models
    shapes: {tokens: 4, in_features: [4096, 11008], out_features: 64, group_size: 128} # Llama's widths
    dtypes: float16
    params: {format: int4, zeros: [false, true]}
  - name: models
    tags: models
    shapes: {tokens: 4, in_features: 2880, out_features: 128, group_size: 32} # gpt-oss's width
    dtypes: bfloat16
    params: {format: mxfp4, bias: true}

  - name: spread
    tags: spread
    shapes: &spread {tokens: 7, in_features: 128, out_features: 16, group_size: 32}
    params:
      format: [int4, int8, mxfp4]
      zeros: [false, true]
      bias: [false, true]
      scales: [uneven, signed, zero_blocks, extreme, least]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    params: {format: int4}
    layouts: [far]

  - name: general_full
    level: full
    shapes: {tokens: 67, in_features: 1024, out_features: 192, group_size: 32}
    params: {format: *formats, zeros: [false, true], bias: [false, true]}
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: # Llama 3 8B
      - {tokens: [1, 16, 512], in_features: 4096, out_features: 6144, group_size: [128, 4096]}
      - {tokens: [1, 16, 512], in_features: 14336, out_features: 4096, group_size: 128}
    dtypes: [float16, bfloat16]
    params: *integers
    expand: pairwise
  - name: models_full
    level: full
    tags: models
    shapes: {tokens: [1, 16, 512], in_features: 2880, out_features: 5760, group_size: 32} # gpt-oss
    dtypes: bfloat16
    params: {format: mxfp4, bias: true}

  # Over 2^31 elements in x.
  - name: huge
    level: full
    shapes: {tokens: 231, in_features: 4096, out_features: 16, group_size: 128}
    dtypes: bfloat16
    params: {format: int4}
    copies: 2300
