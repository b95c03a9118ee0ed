op: scaled_grouped_linear

x-formats: &formats [int8, float8_e4m3fn]
x-small: &small {tokens: 29, experts: 6, in_features: 64, out_features: 16}

cases:
  - name: basic
    level: smoke
    shapes: {tokens: 29, experts: 6, in_features: 128, out_features: 32}
    params: {format: *formats, groups: some_empty}

  - name: general
    shapes: *small
    params: {format: *formats, groups: [ragged, some_empty]}
    sweep: [edges, odd, long, equal, layouts, calls]

  # Groups of no row, of one, of whole tiles and of several tiles and a rest.
  - name: groups
    shapes: {tokens: [1, 3, 256, 700], experts: [4, 8], in_features: 32, out_features: [16, 144]}
    params: {format: *formats, groups: [ragged, even, some_empty, one]}
    expand: pairwise

  - name: tiles
    shapes: {tokens: [2, 150], experts: 3, in_features: [136, 384, 640], out_features: [33, 272]}
    params: {format: *formats, groups: [ragged, some_empty]}
    layouts: {all: [contiguous, transposed, padded]}
    expand: pairwise

  # Sums of one sign outgrow 16 and 24 bits.
  - name: ranges
    shapes: {tokens: 19, experts: 3, in_features: [64, 4112], out_features: 8}
    params: {format: *formats}
    values: [tiny, huge, positive, uneven_rows, zero_rows]
    expand: pairwise

  - name: codes
    shapes: *small
    params: {format: *formats, codes: [every, subnormal]}
    exclude: [{format: int8, codes: subnormal}]

  # The rows that pad a batch may hold anything.
  - name: nan_rows
    shapes: *small
    params: {format: *formats, nan_rows: true}

  # When decoding, most experts get no token.
  - name: many_experts
    shapes: {tokens: [8, 600], experts: 384, in_features: 16, out_features: 16}
    params: {format: *formats}
    expand: pairwise

  - name: models
    tags: models
    shapes: {tokens: 6, experts: 2, in_features: 2048, out_features: 384} # half of two experts of Qwen3 30B-A3B
    dtypes: bfloat16
    params: {format: *formats}

  - name: spread
    tags: spread
    shapes: &spread {tokens: 29, experts: 6, in_features: 64, out_features: 16}
    params:
      format: [int8, float8_e4m3fn]
      groups: [ragged, even, some_empty, one]
      codes: [normal, every, subnormal]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    params: {format: int8}
    layouts: [far]

  - name: general_full
    level: full
    shapes: {tokens: 300, experts: 8, in_features: 256, out_features: 144}
    params: {format: *formats, groups: [ragged, some_empty]}
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {tokens: [8, 4096], experts: 128, in_features: 2048, out_features: 768} # Qwen3 30B-A3B
    dtypes: [float16, bfloat16]
    params: {format: *formats, groups: [ragged, some_empty]}
    expand: pairwise
