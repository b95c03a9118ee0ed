op: index_add

# d0 to d5 are the axes of x. Only the entries named repeats send more than a few terms to one row.
defaults:
  expand: pairwise
x-small: &small {d0: 6, d1: 9, d2: 8, count: 5}

cases:
  - name: basic
    level: smoke
    shapes: {d0: 11, d1: 24, count: 9}
    params: {dim: [0, 1]}

  - name: each_dtype
    shapes: [{d0: 19, d1: 35, count: 21}, {d0: 33, count: 40}]
    dtypes: [float64, int64, int32, int8, uint8, bool]
    params: {dim: [0, -1]}

  # Past 2^24 and 2^53.
  - name: large_integers
    shapes: {d0: 19, d1: 7, count: 6}
    dtypes: [int64, int32]
    params: {dim: [0, 1]}
    values: [huge, negative]

  - name: vector
    shapes: {d0: [1, 40], count: [1, 7]}
    params: {dim: [0, -1]}

  - name: rank_3
    shapes: {<<: *small, count: [1, 5, 9]}
    params: {dim: [0, 1, 2, -2]}

  - name: rank_4
    shapes: {d0: 3, d1: 5, d2: 4, d3: 7, count: [2, 6]}
    dtypes: [float32, float16, bfloat16, int64]
    params: {dim: [0, 1, 2, -1]}

  - name: ranks_5_and_6
    shapes: {d0: 5, d1: 3, d2: 2, d3: 4, d4: 3, d5: [1, 2], count: 3}
    params: {dim: [0, 3, -1, -4]}

  - name: patterns
    shapes: {d0: 8, d1: 8, d2: 8, count: [6, 8]}
    params: {dim: [0, 2], picks: [distinct, in_order, sorted]}

  # An axis of 1 makes a view look dense, and a dim look like the last.
  - name: ones
    shapes: [{d0: 7, d1: 9, count: [1, 4]}, {d1: 9, d2: 7, count: [1, 4]}]
    params: {rank: 3, dim: [0, 1, 2]}
    layouts: {all: [contiguous, stepped]}

  - name: scalar
    shapes: {count: 1}
    params: {rank: 0}

  - name: scalar_index
    shapes: {d0: 4, d1: 3, count: 1}
    dtypes: [float32, float16, bfloat16, int64]
    params: {dim: 0, scalar_index: true}

  - name: empty
    shapes: [{d0: 0, d1: 5, count: 2}, {d0: 4, d1: 5, count: 0}]

  # Odd widths leave 16-bit elements that a paired atomic addition cannot take.
  - name: widths
    shapes: {d0: 7, d1: [3, 32, 129, 4100], count: 6}
    params: {dim: 0}

  # Kernels loop over a few indices, and spread many over the grid.
  - name: counts
    shapes: [{d0: 200, d1: 5, count: [16, 17, 257]}, {d0: 6000, d1: 2, count: 8193}]
    params: {dim: 0}

  - name: inner_counts
    shapes: [{d0: 3, d1: 70, d2: 6, count: 65}, {d0: 3, d1: 2051, count: 1030}]
    params: {dim: 1}

  - name: long_views
    shapes: {d0: 300, d1: 2, d2: 270, count: 260}
    params: {dim: 0}
    layouts: {all: transposed}
    backward: false

  - name: tiles
    shapes: {d0: 150, d1: 264, count: 131}
    params: {dim: 0}

  # Indices, and counts of them, past 16 bits.
  - name: long
    shapes: {d0: 70001, count: 66001}

  - name: many_lines
    shapes: {d0: 66001, d1: 2, count: 1}
    backward: false

  - name: repeats
    shapes: {d0: 6, d1: 5, count: [300, 5000]}
    params: {dim: [0, -1], picks: skewed}
    backward: false

  # Nothing cancels: a sum in 16 bits stops growing.
  - name: repeats_alike
    shapes: {d0: 3, d1: [1, 16], count: 4200}
    params: {dim: 0, picks: first}
    values: positive

  - name: repeats_alike
    shapes: {d0: 2, d1: 3, d2: 2, count: 4200}
    params: {dim: 1, picks: last}
    values: positive

  - name: integer_repeats
    shapes: {d0: 40, d1: 3, count: 3000}
    dtypes: [int64, int32, int8, uint8, bool]
    params: {dim: 0, picks: skewed}

  - name: views
    shapes: *small
    params: {dim: [0, 1, -1]}
    layouts: [transposed, permuted, stepped, offset, expanded]

  # A source of one value counts the indices.
  - name: one_value
    shapes: {d0: 12, d1: [1, 9], count: 14}
    dtypes: [float32, float16, bfloat16, int64]
    params: {dim: 0}
    layouts: {source: [expanded_last, expanded_all], grad: expanded_all}

  - name: views_each_dim
    shapes: *small
    params: {dim: [0, 1, -1]}
    layouts: {all: [transposed, stepped, padded]}
    expand: product

  - name: all_views
    shapes: {d0: 24, d1: 40, count: [12, 24]}
    dtypes: [float32, float16, bfloat16, int32]
    params: {dim: [0, 1]}
    layouts: {all: [transposed, padded, offset]}

  - name: values
    shapes: *small
    params: {dim: 1}
    values: [tiny, huge, zero_rows, tiny_grad]

  - name: calls
    shapes: {d0: 7, d1: 7, count: 7}
    after: {dim: 0}
    backward: [true, false]

  - name: spread
    tags: spread
    shapes: &spread {d0: 4, d1: 6, d2: 8, count: 9}
    params:
      rank: [none, 3]
      dim: [-1, 0, 1]
      picks: [random, distinct, in_order, sorted, skewed, first, last]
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

  # A mixture of experts adds each expert's rows back to their tokens.
  - name: models_full
    level: full
    tags: models
    shapes: [{d0: 2048, d1: 4096, count: 512}, {d0: 1024, d1: 7168, count: 33}, {d0: 512, d1: 2880, count: 2048}]
    params: {dim: 0, picks: distinct}

  - name: repeats_full
    level: full
    shapes: {d0: [2, 1000], d1: [1, 64], count: [16384, 131073]}
    params: {dim: 0, picks: [random, skewed]}
    values: [normal, positive]

  - name: general_full
    level: full
    shapes: {d0: 20, d1: 70, d2: 33, count: 9}
    params: {dim: [0, 1, -1], picks: [random, distinct]}
    sweep: [values, layouts, calls]

  - name: sizes_full
    level: full
    shapes: {d0: 20, d1: 70, d2: 33, count: 17}
    dtypes: [float32, int64, int8]
    params: {dim: [0, 1, -1]}
    sweep: [edges, long]

  # Offsets past 2^31.
  - name: huge_rows
    level: full
    shapes: {d0: 16, d1: 32771, count: 3}
    dtypes: bfloat16
    copies: 4100
    backward: false

  # Indices that float32 cannot hold.
  - name: longest_full
    level: full
    shapes: {d0: 20000003, count: 1000}
    dtypes: [float32, int8]
    backward: false
