op: binary

# d0 to d5 are the axes of the result. The case's dtype is the one that the operands promote to.
defaults:
  expand: pairwise
x-every: &every [add, sub, mul, div, pow, maximum, minimum, remainder, floor_divide, eq, lt]
x-of-bool: &of_bool [add, mul, div, maximum, minimum, eq, lt]
# Kernels of one library share their loops, so a few functions stand for all where only addresses vary.
x-few: &few [sub, mul, lt]
x-floats: &floats [float32, float16, bfloat16, float64]
x-integers: &integers [int64, int32, int8, uint8]
x-small: &small {d0: 7, d1: 67}

cases:
  - name: basic
    level: smoke
    shapes: {d0: 5, d1: 37}
    params: {fn: [add, mul, div], b_along: [all, last]}

  - name: each_function
    shapes: {d0: 3, d1: 5, d2: 67}
    dtypes: *floats
    params: {fn: *every}

  # Exact multiples and ties; every size; neighbours; zeros, infinities and the largest numbers.
  - name: numbers
    shapes: {d0: 23, d1: 131}
    params: {fn: *every, numbers: [whole, wide, close, special]}
    expand: product

  - name: numbers_in_float64
    shapes: {d0: 9, d1: 131}
    dtypes: float64
    params: {fn: *every, numbers: [close, special]}

  # Rows too short for a vector, since the scalar path is other code.
  - name: tails
    shapes: {d0: 400, d1: 3}
    params: {fn: *every, numbers: [whole, special]}
    layouts: {all: padded}
    backward: false

  - name: values
    shapes: *small
    params: {fn: [add, mul, div], b_along: [all, last]}
    values: [tiny, huge, tiny_grad, huge_grad]

  - name: integers
    shapes: {d0: 13, d1: 67}
    dtypes: *integers
    params: {fn: *every, numbers: [data, wide, special]}
    expand: product

  - name: close_integers
    shapes: *small
    dtypes: [int64, int32]
    params: {fn: [sub, maximum, minimum, remainder, floor_divide, eq, lt], numbers: close}

  - name: booleans
    shapes: *small
    dtypes: bool
    params: {fn: *of_bool, b_along: [all, d0]}

  # A kernel for one scalar operand is other code, on either side.
  - name: scalar_b
    shapes: *small
    dtypes: [float32, float16, bfloat16, int64]
    params: {fn: *every, b_along: [scalar, one], numbers: [data, whole]}

  - name: scalar_a
    shapes: *small
    dtypes: [float32, float16, bfloat16, int32]
    params: {fn: *every, a_along: [scalar, one]}

  # Whole and half exponents have paths of their own.
  - name: scalar_exponents
    shapes: {d0: 3, d1: 67}
    params: {fn: pow, b_along: scalar, b_value: [2, 3, 0.5, -0.5, -1, -2, 1, 0, 1.5], numbers: [data, whole]}

  - name: scalars
    params: {fn: *every, rank: 0}
    dtypes: [float32, bfloat16, int64]

  # A 0-d view into a larger tensor.
  - name: scalar_views
    shapes: *small
    params: {fn: [sub, div], a_along: [all, scalar], b_along: [scalar, one]}
    layouts: {all: offset}

  - name: broadcast
    shapes: {d0: 5, d1: 6, d2: 35}
    params:
      fn: [sub, mul, div]
      a_along: [all, d0, d2, d0_d2, d1_d2]
      b_along: [all, d0, d1, d2, d0_d1, d0_d2, d1_d2]
      trimmed: [false, true]

  - name: broadcast_each_function
    shapes: {d0: 9, d1: 40}
    dtypes: [float32, float16, bfloat16, int64]
    params: {fn: *every, a_along: [all, d0], b_along: [d1, d0], trimmed: [false, true]}

  # With equal sizes, a wrong axis still fits, and so does an equal count of elements.
  - name: broadcast_equal
    shapes: {d0: 8, d1: 8, d2: 8}
    params: {fn: [add, div], a_along: [all, d0, d0_d1], b_along: [d0, d1, d2, d1_d2], trimmed: [false, true]}

  - name: broadcast_square
    shapes: {d0: 8, d1: 8}
    params: {fn: mul, b_along: [d0, d1], trimmed: true}

  - name: channels
    shapes: [{d0: 2, d1: [3, 16], d2: 5, d3: 7}]
    params: {fn: [add, mul], b_along: [d1, d0_d1, d2_d3, d0_d3, all], trimmed: [false, true]}
    layouts: {a: [contiguous, channels_last]}

  # Axes that alternate cannot be merged.
  - name: ranks_5_and_6
    shapes: {d0: 2, d1: 3, d2: 4, d3: 2, d4: 5, d5: [1, 3]}
    dtypes: [float32, float16, bfloat16, int32]
    params: {fn: [sub, mul], a_along: [all, d0_d2_d4], b_along: [all, d1_d3_d5, d0_d3_d4]}
    layouts: {all: [contiguous, permuted, padded]}

  # The gradient of a bias or a scale is a long sum. With equal terms, one in 16 bits stops growing.
  - name: summed_gradient
    shapes: [{d0: 4200, d1: 3}, {d0: 3, d1: 4200}]
    params: {fn: [add, mul], b_along: [d1, d0, scalar]}
    values: positive
    layouts: {grad: [contiguous, expanded_all]}

  - name: mixed_float32
    shapes: *small
    dtypes: float32
    params: {fn: [add, mul, div, maximum, eq, lt], b_dtype: [float16, bfloat16, int64, uint8, bool], b_along: [all, last]}

  - name: mixed_float32_first
    shapes: *small
    dtypes: float32
    params: {fn: [sub, mul, pow, minimum, remainder, floor_divide], a_dtype: [float16, bfloat16, int32], b_along: [all, one]}

  - name: mixed_halves
    shapes: *small
    dtypes: float32
    params: {fn: *every, a_dtype: float16, b_dtype: bfloat16, numbers: [data, wide]}

  - name: mixed_float64
    shapes: *small
    dtypes: float64
    params: {fn: [add, div, lt], a_dtype: [float32, bfloat16, int64], numbers: [data, close]}

  # However wide the integer, the float's dtype wins.
  - name: half_and_integer
    shapes: *small
    dtypes: [float16, bfloat16]
    params: {fn: *every, b_dtype: [int64, int8]}

  - name: masked
    shapes: *small
    params: {fn: [mul, add], a_dtype: [bool, int32], a_along: [all, d0]}

  # A 0-d operand does not widen one of its own kind.
  - name: wide_scalar
    shapes: *small
    dtypes: [float16, bfloat16]
    params: {fn: [add, mul, div, pow, lt], b_along: scalar, b_dtype: [float32, float64, int64]}

  - name: wide_scalar_first
    shapes: *small
    params: {fn: [sub, div], a_along: scalar, a_dtype: float64}

  - name: wide_integer_scalar
    shapes: *small
    dtypes: [int32, int8, uint8]
    params: {fn: [add, floor_divide, eq], b_along: scalar, b_dtype: int64}

  - name: float_scalar
    shapes: *small
    params: {fn: [mul, div, pow, lt], a_dtype: [int64, uint8], b_along: scalar}

  - name: mixed_integers
    shapes: *small
    dtypes: [int64, int32]
    params: {fn: [add, mul, div, maximum, eq, lt], a_dtype: [int32, int8, uint8, bool], numbers: [wide, special]}

  # These promote to int16.
  - name: mixed_bytes
    shapes: *small
    dtypes: int8
    params: {fn: [sub, mul, minimum, floor_divide, eq, lt], b_dtype: uint8, numbers: wide}

  - name: mixed_views
    shapes: {d0: 8, d1: 40}
    dtypes: float32
    params: {fn: [sub, mul], b_dtype: [bfloat16, int64], b_along: [all, d0]}
    layouts: {all: [transposed, padded, offset]}

  - name: empty
    shapes: [{d0: 0, d1: 5}, {d0: 3, d1: 0}]
    params: {fn: [mul, eq], b_along: [all, d1, scalar]}

  - name: lengths
    shapes: {d0: [1, 2, 7, 16, 33, 128, 255, 1024, 1025, 2051, 4097, 8200, 16385]}
    params: {fn: *few, b_along: [all, scalar]}

  - name: widths
    shapes: {d0: 3, d1: [2, 17, 64, 385, 1160, 4097, 12289]}
    params: {fn: [add, div], b_along: [d1, d0]}

  - name: long
    shapes: {d0: [33001, 70001]}
    params: {fn: [sub, maximum]}

  - name: views
    shapes: {d0: 3, d1: 8, d2: 40}
    params: {fn: [sub, mul], b_along: [all, d0_d2]}
    layouts: [transposed, permuted, stepped, padded, offset, expanded, expanded_last]

  # Dense, but not in the same order; or all in the same order.
  - name: view_pairs
    shapes: {d0: 8, d1: 8, d2: 8}
    params: {fn: *every}
    layouts: {a: [transposed, permuted], b: [transposed, contiguous, stepped], grad: [contiguous, transposed]}

  - name: integer_views
    shapes: {d0: 9, d1: 70}
    dtypes: [int64, int32, int8, uint8, bool]
    params: {fn: [add, lt], b_along: [all, d1]}
    layouts: {a: [transposed, padded, offset]}

  # An axis of 1 makes a view look dense.
  - name: ones
    shapes: [{d0: 35}, {d1: 35}, {d0: 6, d2: 9}]
    params: {fn: div, rank: 3, b_along: [all, d0, one]}
    layouts: {all: [transposed, stepped, padded]}

  - name: large_views
    shapes: {d0: 131, d1: 264}
    params: {fn: sub, b_along: [all, d0]}
    layouts: {a: [transposed, offset]}

  # More rows than the 65,535 of a launch grid's outer axes, and over 2^20 elements.
  - name: many_rows
    shapes: {d0: 301, d1: 17}
    params: {fn: mul, b_along: [all, d0]}
    copies: 220

  - name: calls
    shapes: {d0: 7, d1: 7}
    params: {fn: mul, b_along: [d1, scalar]}
    after: [{}, {fn: add}, {b_along: d0}]
    backward: [true, false]

  - name: spread
    tags: spread
    shapes: &spread {d0: 4, d1: 6, d2: 8}
    params:
      fn: [add, sub, mul, div, pow, maximum, minimum, remainder, floor_divide, eq, lt]
      a_along: [all, d0, d1_d2, one]
      b_along: [all, last, d0, d0_d2, scalar]
      trimmed: [false, true]
      numbers: [data, whole, wide, close, special]
      rank: [none, 3]
    dtypes: [float32, float16, bfloat16, int64, int32]
    values: all
    sweep: [ones, triples]

  - name: far_rows
    shapes: *spread
    params: {fn: add}
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    params: {fn: [add, sub, mul, div, pow, maximum, minimum, remainder, floor_divide, eq, lt]}
    values: nan_rows
    backward: false

  - name: general_full
    level: full
    shapes: {d0: 5, d1: 33, d2: 130}
    params: {fn: *every, b_along: [all, d2, d0_d1, scalar]}
    sweep: [values, layouts, calls]

  - name: numbers_full
    level: full
    shapes: {d0: 257, d1: 1031}
    dtypes: [float32, float16, bfloat16, float64, int64, int32]
    params: {fn: *every, numbers: [whole, wide, close, special]}

  # A residual, a bias and a gate for each token; an attention mask.
  - name: models_full
    level: full
    tags: models
    shapes: [{d0: 2, d1: 256, d2: [4096, 7168]}]
    params: {fn: [add, mul], b_along: [all, d2, d0_d1], trimmed: true}

  - name: mask_full
    level: full
    tags: models
    shapes: {d0: 2, d1: 12, d2: 384, d3: 384}
    params: {fn: add, b_along: [d0_d3, d0_d2_d3]}

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {d0: 231, d1: 4099}
    dtypes: float16
    params: {fn: [add, lt], b_along: d0}
    copies: 2300
    backward: false
