op: unary

# d0 to d5 are the axes of x.
defaults:
  expand: pairwise
x-rounded: &rounded [exp, log, log1p, expm1, sqrt, rsqrt, reciprocal, sin, cos, tanh, sigmoid, erf]
x-every: &every [exp, log, log1p, expm1, sqrt, rsqrt, reciprocal, sin, cos, tanh, sigmoid, erf, abs, neg, floor, round]
# Kernels of one library share their loops, so a few functions stand for all where only addresses vary.
x-few: &few [exp, rsqrt, tanh, neg]
x-floats: &floats [float32, float16, bfloat16, float64]

cases:
  - name: basic
    level: smoke
    shapes: {d0: 5, d1: 37}
    params: {fn: [exp, rsqrt, tanh]}

  - name: each_function
    shapes: {d0: 3, d1: 5, d2: 67}
    dtypes: *floats
    params: {fn: *every}

  # Zeros, infinities, NaN, ties and thresholds, between ordinary values.
  - name: special
    shapes: {d0: 7, d1: 213}
    dtypes: *floats
    params: {fn: *every, numbers: special}

  # Rows too short for a vector, since the scalar path is other code.
  - name: special_tails
    shapes: {d0: 230, d1: 3}
    params: {fn: *every, numbers: special}
    layouts: {x: padded}
    backward: false

  # Every 16-bit value, and as many float32 values from every binade.
  - name: range
    shapes: {d0: 1024, d1: 64}
    params: {fn: *every, numbers: range}
    backward: false

  - name: range_gradients
    shapes: {d0: 512, d1: 16}
    dtypes: *floats
    params: {fn: *rounded, numbers: range}

  - name: values
    shapes: {d0: 9, d1: 70}
    params: {fn: *rounded}
    values: [tiny, small, large]

  - name: upstream
    shapes: {d0: 5, d1: 37}
    params: {fn: [exp, log, sigmoid, abs]}
    values: [tiny_grad, huge_grad]

  - name: integers
    shapes: {d0: 8, d1: 35}
    dtypes: [int64, int32, int8, uint8]
    params: {fn: [abs, neg, floor, round], numbers: [range, special]}

  - name: integers_to_float
    shapes: {d0: 8, d1: 35}
    dtypes: [int64, int32, int8, uint8, bool]
    params: {fn: *rounded, numbers: [data, range]}

  # Only the upper half of its range shows a byte that is read as signed.
  - name: bytes_to_float
    shapes: {d0: 8, d1: 35}
    dtypes: uint8
    params: {fn: *rounded, numbers: range}

  - name: scalar
    params: {fn: *every, rank: 0}
    dtypes: [float32, bfloat16]

  - name: empty
    shapes: [{d0: 0}, {d0: 3, d1: 0, d2: 5}]
    params: {fn: [exp, neg]}
    dtypes: [float32, int64]

  - name: lengths
    shapes: {d0: [1, 2, 7, 16, 33, 128, 255, 1024, 1025, 2051, 4097, 8200, 16385]}
    params: {fn: *few}

  - name: long
    shapes: {d0: [33001, 70001]}
    params: {fn: [sigmoid, abs]}

  - name: ranks
    shapes:
      - {d0: 2, d1: 3, d2: 5, d3: 4}
      - {d0: 2, d1: 3, d2: 2, d3: 5, d4: 3}
      - {d0: 2, d1: 3, d2: 2, d3: 2, d4: 5, d5: 3}
    params: {fn: [sin, abs]}
    layouts: {all: [contiguous, permuted, padded, channels_last]}

  - name: views
    shapes: {d0: 3, d1: 8, d2: 40}
    params: {fn: *every}
    layouts: {x: [transposed, stepped, offset], grad: [contiguous, transposed, expanded_all]}

  - name: each_view
    shapes: {d0: 3, d1: 8, d2: 40}
    params: {fn: [tanh, abs]}
    layouts: [transposed, permuted, stepped, padded, offset, expanded, expanded_last]

  # An axis of 1 makes a view look dense.
  - name: ones
    shapes: [{d0: 35}, {d1: 35}, {d0: 6, d2: 9}]
    params: {fn: [sqrt, neg], rank: 3}
    layouts: {all: [transposed, stepped, padded]}

  - name: integer_views
    shapes: {d0: 9, d1: 70}
    dtypes: [int64, int32, int8, uint8]
    params: {fn: [neg, sqrt]}
    layouts: {x: [transposed, padded, offset]}

  - name: large_views
    shapes: {d0: 131, d1: 264}
    params: {fn: [exp, floor]}
    layouts: {x: [transposed, padded, offset]}

  # More rows than the 65,535 of a launch grid's outer axes, and over 2^20 elements.
  - name: many_rows
    shapes: {d0: 301, d1: 17}
    params: {fn: sigmoid}
    copies: 220

  - name: calls
    shapes: {d0: 5, d1: 37}
    params: {fn: tanh}
    after: [{}, {fn: exp}]
    backward: [true, false]

  - name: spread
    tags: spread
    shapes: &spread {d0: 4, d1: 6, d2: 8}
    params:
      fn: [exp, log, log1p, expm1, sqrt, rsqrt, reciprocal, sin, cos, tanh, sigmoid, erf, abs, neg, floor, round]
      numbers: [data, range, special]
      rank: [none, 3]
    dtypes: [float32, float16, bfloat16, int64, int32]
    values: all
    sweep: [ones, triples]

  - name: far_rows
    shapes: *spread
    params: {fn: exp}
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    params:
      fn: [exp, log, log1p, expm1, sqrt, rsqrt, reciprocal, sin, cos, tanh, sigmoid, erf, abs, neg, floor, round]
    values: nan_rows
    backward: false

  - name: general_full
    level: full
    shapes: {d0: 5, d1: 33, d2: 130}
    params: {fn: *every}
    sweep: [values, layouts, calls]

  - name: range_full
    level: full
    shapes: {d0: 16384, d1: 64}
    dtypes: [float32, float64]
    params: {fn: *every, numbers: range}

  - name: models_full
    level: full
    tags: models
    shapes: [{d0: 512, d1: [4096, 11008]}, {d0: 8, d1: 151936}]
    params: {fn: [exp, tanh, sigmoid, erf, rsqrt]}

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {d0: 231, d1: 4099}
    dtypes: float16
    params: {fn: [exp, neg]}
    copies: 2300
    backward: false
