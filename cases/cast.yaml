op: cast

# d0 to d5 are the axes of x. The case's dtype is the source.
defaults:
  expand: pairwise
x-sources: &sources [float32, float16, bfloat16, float64, int64, int32, int8, uint8, bool]
x-targets: &targets [float32, float16, bfloat16, float64, int64, int32, int8, uint8, bool, float8_e4m3fn]
x-usual: &usual [float32, float16, bfloat16, float8_e4m3fn]

cases:
  - name: basic
    level: smoke
    shapes: {d0: 5, d1: 37}
    params: {to: [float32, bfloat16, int32]}

  # On and beside the points where the result changes, and the ends of both ranges.
  - name: ties
    shapes: {d0: 9, d1: 233}
    dtypes: *sources
    params: {to: *targets, numbers: ties}

  - name: range
    shapes: {d0: 5, d1: 419}
    dtypes: *sources
    params: {to: *targets, numbers: range}

  - name: every_value
    shapes: {d0: 65536}
    dtypes: [float16, bfloat16]
    params: {to: *usual, numbers: range}

  - name: from_float8
    shapes: {d0: 7, d1: 77}
    dtypes: float32
    params: {from_float8: true, to: *targets, numbers: range}
    layouts: {x: [contiguous, transposed]}

  # Rows too short for a vector, since the scalar path is other code.
  - name: tails
    shapes: {d0: 400, d1: 3}
    dtypes: [float32, float16, bfloat16, int64]
    params: {to: *targets, numbers: ties}
    layouts: {x: padded}

  - name: scalar
    dtypes: [float32, bfloat16, int64, bool]
    params: {to: [float16, int32], rank: 0}

  - name: empty
    shapes: [{d0: 0}, {d0: 3, d1: 0, d2: 5}]
    params: {to: [bfloat16, int64]}

  - name: lengths
    shapes: {d0: [1, 2, 7, 16, 33, 128, 255, 1024, 1025, 2051, 4097, 8200, 16385]}
    params: {to: *usual}

  - name: long
    shapes: {d0: [33001, 70001]}
    dtypes: [float32, float16, bfloat16, int64]
    params: {to: [float32, bfloat16]}

  - name: ranks
    shapes: [{d0: 2, d1: 3, d2: 5, d3: 4}, {d0: 2, d1: 3, d2: 2, d3: 2, d4: 5, d5: 3}]
    params: {to: [float32, float16]}
    layouts: {x: [permuted, padded, channels_last]}

  # An offset counted in the target's elements, or a stride in the source's bytes.
  - name: views
    shapes: {d0: 3, d1: 8, d2: 40}
    dtypes: *sources
    params: {to: [float32, float16, bfloat16, int64, bool, float8_e4m3fn]}
    layouts: {x: [transposed, permuted, stepped, padded, offset, expanded, expanded_last]}

  - name: ones
    shapes: [{d0: 35}, {d1: 35}, {d0: 6, d2: 9}]
    params: {to: [float32, bfloat16], rank: 3}
    layouts: {x: [transposed, stepped, padded]}

  # A transposing copy has a path of its own, in tiles.
  - name: large_views
    shapes: {d0: 131, d1: 264}
    params: {to: *usual}
    layouts: {x: [transposed, offset]}

  - name: many_rows
    shapes: {d0: 301, d1: 17}
    params: {to: [float32, bfloat16]}
    copies: 220

  - name: calls
    shapes: {d0: 5, d1: 37}
    params: {to: [float32, float16]}
    after: [{}, {to: int32}]

  - name: spread
    tags: spread
    shapes: &spread {d0: 4, d1: 6, d2: 8}
    params:
      to: [float32, float16, bfloat16, float64, int64, int32, int8, uint8, bool, float8_e4m3fn]
      numbers: [data, range, ties]
      rank: [none, 3]
    dtypes: [float32, float16, bfloat16, int64, int32]
    values: all
    sweep: [ones, triples]

  - name: far_rows
    shapes: *spread
    params: {to: float32}
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    params: {to: [float32, float16, bfloat16, float64, int64, int32, int8, uint8, bool, float8_e4m3fn]}
    values: nan_rows

  - name: general_full
    level: full
    shapes: {d0: 5, d1: 33, d2: 130}
    dtypes: *sources
    params: {to: *targets}
    sweep: [values, layouts, calls]

  - name: ties_full
    level: full
    shapes: {d0: 1024, d1: 1031}
    dtypes: [float32, float64, int64, int32]
    params: {to: *targets, numbers: [ties, range]}

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {d0: 231, d1: 4099}
    dtypes: float16
    params: {to: [bfloat16, float8_e4m3fn]}
    copies: 2300
