op: gather

# d0 to d5 are the axes of x. Only the entries named repeats send more than a few gradients to one element.
defaults:
  expand: pairwise
x-small: &small {d0: 6, d1: 9, d2: 8, count: 5}

cases:
  - name: basic
    level: smoke
    shapes: *small
    params: {dim: 1, shorter: [none, all]}

  - name: each_dtype
    shapes: {d0: 19, d1: 35, count: 21}
    dtypes: [float32, float16, bfloat16, float64, int64, int32, int8, uint8, bool]
    params: {dim: [0, -1], extremes: true, shorter: [none, all]}
    backward: false

  - name: vector
    shapes: {d0: [1, 40], count: [1, 7]}
    params: {dim: [0, -1]}

  - name: rank_2
    shapes: {d0: 8, d1: 12, count: [1, 8, 12, 20]}
    params: {dim: [0, 1], shorter: [none, all]}

  - name: one_column
    shapes: {d0: 8, d1: 20, count: 8}
    params: {dim: 0, shorter: to_one}

  - name: rank_3
    shapes: *small
    params: {dim: [0, 1, 2, -3], shorter: [none, first, last, to_one]}

  - name: rank_4
    shapes: {d0: 3, d1: 5, d2: 4, d3: 7, count: [2, 6]}
    dtypes: [float32, float16, bfloat16, int64]
    params: {dim: [0, 1, 2, -1], shorter: [none, all]}

  - name: ranks_5_and_6
    shapes: {d0: 5, d1: 3, d2: 2, d3: 4, d4: 3, d5: [1, 2], count: 3}
    params: {dim: [0, 3, -1, -4], shorter: [none, all]}

  - name: patterns
    shapes: {d0: 8, d1: 8, d2: 8, count: 8}
    dtypes: [float32, float16, bfloat16, float64]
    params: {dim: [1, 2], picks: [distinct, in_order, sorted]}

  # An axis of 1 makes a view look dense, and a dim look like the last.
  - name: ones
    shapes: [{d0: 7, d1: 9, count: [1, 4]}, {d1: 9, d2: 7, count: [1, 4]}]
    params: {rank: 3, dim: [0, 1, 2]}
    layouts: {all: [contiguous, stepped]}

  - name: scalar
    shapes: {count: 1}
    params: {rank: 0}

  - name: empty
    shapes: [{d0: 0, d1: 5, count: 2}, {d0: 4, d1: 5, count: 0}]

  - name: counts
    shapes:
      - {d0: 3, d1: 200, count: [33, 256]}
      - {d0: 2, d1: 4099, count: 4097}
      - {d0: 70001, count: 66001}

  # Indices past 11 and 15 bits. With a count of 1, this takes each token's log-probability.
  - name: long
    shapes: [{d0: 5, d1: 2051, count: 40}, {d0: 2, d1: 50257, count: 1}]

  - name: long_columns
    shapes: {d0: 33000, d1: 2, count: 50}
    dtypes: [float32, float16, bfloat16, int32]
    params: {dim: 0}

  - name: long_middle
    shapes: {d0: 2, d1: 2051, d2: 3, count: 1030}
    params: {dim: 1, shorter: [none, last]}

  - name: many_lines
    shapes: [{d0: 66001, d1: 2, count: 1}, {d0: 261, d1: 70, count: 33}]
    backward: false

  # One index for a whole row, as in index[..., None].expand(...). Kernels copy such rows in vectors.
  - name: rows
    shapes: [{d0: 9, d1: [16, 33, 1032], count: 6}, {d0: 5, d1: 9, d2: 4, count: 1}]
    params: {dim: 0}
    layouts: {index: expanded_last}

  - name: short_rows
    shapes: {d0: 9, d1: 48, count: 6}
    params: {dim: 0, shorter: all}
    layouts: {index: expanded_last}

  - name: batched_rows
    shapes: {d0: 3, d1: 7, d2: [2, 64], count: [1, 4]}
    dtypes: [float32, float16, bfloat16, float64, int64, uint8]
    params: {dim: [1, -2], shorter: [none, first]}
    layouts: {index: [expanded_last, expanded_all], x: [contiguous, padded, offset]}

  - name: rows_of_views
    shapes: {d0: 9, d1: 32, count: 6}
    params: {dim: 0}
    layouts: {index: expanded_last, x: [transposed, padded, offset]}

  # A column of indices can have the strides of an expanded one.
  - name: column_index
    shapes: {d0: 9, d1: 32, count: [1, 6]}
    params: {dim: [0, 1], shorter: [none, to_one]}
    layouts: {index: unit_strides_0}
    expand: product

  # Each batch entry's last token.
  - name: last_rows
    shapes: {d0: 3, d1: 5, d2: [2, 32], count: 1}
    dtypes: [float32, float16, bfloat16, float64, int64, int32]
    expand: product
    params: {dim: 1, picks: last}
    layouts: {index: expanded_last}

  - name: repeats
    shapes: [{d0: 6, d1: 4, count: [300, 5000]}]
    params: {dim: [0, 1], picks: [skewed, last]}

  # Equal terms: a sum in 16 bits stops growing.
  - name: repeats_alike
    shapes: {d0: 3, d1: 16, count: 4200}
    params: {dim: 0, picks: first}
    layouts: {grad: expanded_all, index: [contiguous, expanded_last]}

  - name: views
    shapes: *small
    params: {dim: [0, 1, -1], shorter: [none, all]}
    layouts: [transposed, permuted, stepped, offset, expanded]

  - name: views_each_dim
    shapes: *small
    params: {dim: [0, 1, -1], shorter: all}
    layouts: {all: [transposed, stepped, padded]}
    expand: product

  - name: all_views
    shapes: {d0: 12, d1: 40, count: 12}
    dtypes: [float32, float16, bfloat16, int64, bool]
    params: {dim: [0, 1]}
    layouts: {all: [transposed, padded]}

  - name: values
    shapes: *small
    values: [tiny, tiny_grad, huge_grad]

  - name: calls
    shapes: {d0: 7, d1: 7, count: 7}
    after: {dim: 0}
    backward: [true, false]

  - name: spread
    tags: spread
    shapes: &spread {d0: 4, d1: 6, d2: 8, count: 5}
    params:
      rank: [none, 3]
      dim: [-1, 0, 1]
      shorter: [none, first, last, all, to_one]
      picks: [random, distinct, in_order, sorted, skewed, first, last]
      extremes: [false, true]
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

  - name: log_probabilities_full
    level: full
    tags: models
    shapes: {d0: 2, d1: 128, d2: [32000, 151936], count: [1, 20]}

  - name: hidden_states_full
    level: full
    tags: models
    shapes: {d0: 4, d1: 1024, d2: [768, 4096], count: [1, 512]}
    params: {dim: 1}
    layouts: {index: expanded_last}

  - name: general_full
    level: full
    shapes: {d0: 20, d1: 70, d2: 33, count: 17}
    params: {dim: [0, 1, -1], shorter: [none, first, last, all]}
    sweep: [values, layouts, calls]

  - name: forward_full
    level: full
    shapes: {d0: 20, d1: 70, d2: 33, count: 17}
    dtypes: [float32, bfloat16, int64, int8]
    params: {dim: [0, 1, -1], shorter: [none, all]}
    backward: false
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
