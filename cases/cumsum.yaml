op: cumsum

# d0 to d5 are the axes of x.
defaults:
  expand: pairwise
x-integers: &integers [int64, int32, int8, uint8, bool]

cases:
  - name: basic
    level: smoke
    shapes: {d0: 5, d1: 37}
    params: {dim: [-1, 0]}

  - name: each_axis
    shapes: {d0: 5, d1: 7, d2: 37}
    dtypes: [float32, float16, bfloat16, float64]
    params: {dim: [0, 1, 2, -2, -3]}

  # With equal sizes, a wrong axis still fits.
  - name: equal
    shapes: {d0: 6, d1: 6, d2: 6, d3: 6}
    params: {dim: [0, 1, -2]}
    layouts: {x: [contiguous, channels_last]}

  - name: ranks_5_and_6
    shapes: {d0: 2, d1: 3, d2: 4, d3: 2, d4: 5, d5: [1, 3]}
    params: {dim: [0, 3, -1, -4]}

  # One length in each range between the sizes at which kernels change path.
  - name: widths
    shapes: {d0: 3, d1: [2, 3, 16, 33, 64, 127, 256, 385, 1024, 1025, 2051, 4097, 8200]}
    params: {numbers: [data, peaks]}

  # Terms of one sign: a lost carry shows, and a sum in 16 bits stops growing.
  - name: long_rows
    shapes: {d0: 2, d1: [700, 5000, 16385]}
    values: positive
    layouts: {grad: [contiguous, expanded_all]}

  - name: heights
    shapes: {d0: [2, 17, 101, 256, 1025, 4100], d1: 5}
    params: {dim: 0}
    values: positive

  - name: wide_columns
    shapes: [{d0: 3, d1: [64, 130, 4099]}, {d0: 131, d1: 264}]
    params: {dim: 0}

  - name: middle
    shapes: {d0: 3, d1: [33, 515], d2: [2, 9, 32]}
    params: {dim: 1}

  # A single row goes to a scan across blocks.
  - name: vector
    shapes: {d0: [1, 40, 3000, 70001]}
    values: positive

  - name: values
    shapes: {d0: 9, d1: 70}
    params: {dim: [1, 0]}
    values: [tiny, huge, offset, outliers, uneven_rows, zero_rows, tiny_grad, huge_grad]

  # An infinity must not reach the sums before it.
  - name: infinities
    shapes: {d0: 11, d1: [67, 1030]}
    params: {dim: [1, 0], numbers: infinities}

  - name: integers
    shapes: {d0: 11, d1: 67}
    dtypes: *integers
    params: {dim: [1, 0], numbers: [data, close, lowest]}

  # Positions from a mask, and offsets from lengths.
  - name: long_integers
    shapes: [{d0: 3, d1: [1025, 5000]}, {d0: 70001}]
    dtypes: *integers
    params: {numbers: close}

  # A count past 16 bits.
  - name: long_mask
    shapes: {d0: 140001}
    dtypes: bool

  - name: scalar
    dtypes: [float32, bfloat16, int32, bool]
    params: {rank: 0, dim: [0, -1]}

  # An axis of 1 makes a view look dense, and a dim look like the last.
  - name: ones
    shapes: [{d0: 35}, {d1: 35}, {d0: 6, d2: 9}]
    dtypes: [float32, float16, bfloat16, int32]
    params: {rank: 3, dim: [0, 1, 2]}
    layouts: {all: [contiguous, stepped]}

  - name: empty
    shapes: [{d0: 0, d1: 5}, {d0: 3, d1: 0}]
    dtypes: [float32, int32]
    params: {dim: [0, 1]}

  - name: views
    shapes: {d0: 3, d1: 8, d2: 40}
    params: {dim: [0, 1, -1]}
    layouts: [transposed, permuted, stepped, padded, offset, expanded, expanded_last]

  - name: integer_views
    shapes: {d0: 9, d1: 70}
    dtypes: *integers
    params: {dim: [0, 1]}
    layouts: {x: [transposed, padded, offset]}

  # More lines than the 65,535 of a launch grid's outer axes, before the axis and after it.
  - name: many_rows
    shapes: {d0: 301, d1: 5}
    copies: 220

  - name: many_columns
    shapes: {d0: 2, d1: 66001}
    dtypes: [float32, float16, bfloat16, int64, int32, int8, uint8, bool]
    params: {dim: 0}
    backward: false

  - name: calls
    shapes: {d0: 7, d1: 7}
    after: [{}, {dim: 0}]
    backward: [true, false]

  - name: spread
    tags: spread
    shapes: &spread {d0: 4, d1: 6, d2: 8}
    params: {dim: [-1, 0, 1], numbers: [data, peaks, close, lowest, infinities], rank: [none, 3]}
    dtypes: [float32, float16, bfloat16, int64, int32]
    values: all
    sweep: [ones, triples]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows
    backward: false

  - name: general_full
    level: full
    shapes: {d0: 5, d1: 33, d2: 130}
    dtypes: [float32, float16, bfloat16, int64, bool]
    params: {dim: [0, 1, -1]}
    sweep: [values, layouts, calls, edges, long]

  # The running sum of sorted probabilities, for top-p.
  - name: vocabulary_full
    level: full
    tags: models
    shapes: {d0: 16, d1: [32000, 50257, 151936, 262144]}
    values: positive

  # Counts that float32 cannot hold.
  - name: longest_full
    level: full
    shapes: {d0: 20000003}
    dtypes: [bool, int32]
    params: {numbers: close}

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {d0: 7, d1: 33, d2: 4099}
    dtypes: float16
    params: {dim: [1, 2]}
    copies: 2300
    backward: false
