op: reduce

# d0 to d5 are the axes of x.
defaults:
  expand: pairwise
x-every: &every [sum, mean, amax, amin, var, logsumexp, argmax]
x-several: &several [sum, mean, amax, amin, var, logsumexp]
x-of-integers: &of_integers [sum, amax, amin, argmax]
x-small: &small {d0: 5, d1: 7, d2: 37}

cases:
  - name: basic
    level: smoke
    shapes: {d0: 5, d1: 37}
    params: {fn: [sum, var, argmax], dims: [last, d0]}

  - name: one_axis
    shapes: *small
    dtypes: [float32, float16, bfloat16, float64]
    params: {fn: *every, dims: [d0, d1, d2], keepdim: [false, true], spelling: [ascending, negative]}

  - name: several_axes
    shapes: *small
    params:
      fn: *several
      dims: [d0_d1, d0_d2, d1_d2, all]
      keepdim: [false, true]
      spelling: [ascending, descending, negative, mixed]

  # With equal sizes, a wrong axis still fits.
  - name: equal
    shapes: {d0: 6, d1: 6, d2: 6, d3: 6}
    params: {fn: [sum, amax, var], dims: [d1, d0_d2, d1_d3, d0_d2_d3], spelling: [descending, mixed]}

  - name: channels
    shapes: {d0: 3, d1: [5, 32], d2: 6, d3: 7}
    params: {fn: [mean, var, amax], dims: [d1, d2_d3, d0_d2_d3], keepdim: [false, true]}
    layouts: {x: [contiguous, channels_last]}

  - name: ranks_5_and_6
    shapes: {d0: 2, d1: 3, d2: 4, d3: 2, d4: 5, d5: [1, 3]}
    params: {fn: [sum, amin, var], dims: [d0, d4, d1_d3, d0_d2_d4], keepdim: [false, true], spelling: [ascending, negative]}
    layouts: {x: [contiguous, permuted]}

  - name: argmax_of_rank_5
    shapes: {d0: 2, d1: 3, d2: 4, d3: 2, d4: 5}
    params: {fn: argmax, dims: [d0, d2, d4], keepdim: [false, true]}

  # Tied extremes; one element that decides its row; neighbours; the most negative numbers; masks of -inf.
  - name: numbers
    shapes: {d0: 11, d1: 67}
    params: {fn: *every, numbers: [ties, peaks, close, lowest, infinities], dims: [d1, d0]}

  - name: extremes
    shapes: {d0: 11, d1: 67}
    params: {fn: [amax, amin, logsumexp, argmax], numbers: [ties, lowest, infinities]}
    expand: product

  # Rows that are split between threads and blocks, whose partial results meet again.
  - name: long_numbers
    shapes: {d0: 7, d1: [300, 4099]}
    params: {fn: [amax, logsumexp, argmax], numbers: [ties, infinities]}
    layouts: {x: [contiguous, transposed]}

  # The first parts of a split row are masked whole.
  - name: masked_parts
    shapes: {d0: 4, d1: 1100}
    params: {fn: logsumexp, numbers: infinities}

  - name: values
    shapes: {d0: 9, d1: 70}
    params: {fn: *every, dims: [d1, d0]}
    values: [tiny, huge, offset, negative, positive, flat_rows, uneven_rows]

  - name: variances
    shapes: [{d0: 5, d1: [2, 70, 3000]}]
    params: {fn: var, dims: [d1, all]}
    values: [offset, huge]

  # The sum overflows float16, and the result does not.
  - name: large_sums
    shapes: {d0: 3, d1: 700}
    params: {fn: [mean, logsumexp], dims: [d1, all]}
    values: [offset, large]

  - name: upstream
    shapes: {d0: 5, d1: 37}
    params: {fn: [mean, var, logsumexp]}
    values: [tiny_grad, huge_grad]

  # One length in each range between the sizes at which kernels change path.
  - name: widths
    shapes: {d0: 4, d1: [2, 3, 16, 33, 64, 127, 256, 385, 1024, 1025, 2051, 4097]}
    params: {fn: [sum, var, amax, logsumexp, argmax], numbers: peaks}

  - name: long_rows
    shapes: {d0: 3, d1: [8200, 16385, 33001]}
    params: {fn: [mean, amin, argmax], numbers: peaks}

  - name: heights
    shapes: [{d0: [2, 17, 101, 256, 1025, 4100], d1: 5}]
    params: {fn: [sum, var, amin, argmax], dims: d0, numbers: peaks}

  - name: wide_columns
    shapes: [{d0: 3, d1: [64, 130, 4099]}, {d0: 131, d1: 264}]
    params: {fn: [sum, amax, argmax], dims: d0}

  - name: middle
    shapes: [{d0: 3, d1: [33, 515], d2: [2, 9, 32]}]
    params: {fn: [mean, logsumexp, argmax], dims: d1, numbers: peaks}

  # Terms of one sign: a sum in 16 bits stops growing, and a count in 16 bits overflows.
  - name: long_sums
    shapes: {d0: 3, d1: 5000}
    params: {fn: [sum, mean, var, logsumexp], dims: [d1, all]}
    values: positive
    layouts: {x: [contiguous, transposed]}

  - name: long_columns
    shapes: {d0: 5000, d1: 4}
    params: {fn: [sum, mean, var], dims: d0}
    values: positive

  - name: vector
    shapes: {d0: 70001}
    params: {fn: *every, numbers: peaks}

  # Kernels fold unit axes away, and must move a dim with them.
  - name: unit_axes
    shapes: [{d0: 3, d1: 4, d2: 2, d3: 5}, {d1: 4, d3: 3}]
    params: {fn: [sum, amax], dims: [d1, d2, d3], spelling: [ascending, negative], rank: [5, 6]}
    expand: product
    backward: false

  # Above some size, a whole tensor is reduced in two passes, which may take it to be flat.
  - name: whole_views
    shapes: {d0: 3, d1: 87, d2: 263}
    params: {fn: [sum, mean, amax], dims: all}
    layouts: {x: [padded, stepped, transposed]}
    expand: product
    backward: false

  - name: whole
    shapes: {d0: 261, d1: 263}
    params: {fn: [mean, logsumexp], dims: all}
    values: small

  - name: integers
    shapes: {d0: 11, d1: 67}
    dtypes: [int64, int32, int8, uint8]
    params: {fn: *of_integers, numbers: [data, ties, peaks, close, lowest], dims: [d1, d0]}

  # Every element loses to a running extreme that starts at 0.
  - name: integer_extremes
    shapes: {d0: 11, d1: 67}
    dtypes: [int64, int32, int8, uint8]
    params: {fn: [amax, amin, argmax], numbers: lowest}

  - name: wide_integers
    shapes: {d0: 5, d1: 700}
    dtypes: [int64, int32, int8, uint8]
    params: {fn: *of_integers, numbers: close}

  - name: integer_logsumexp
    shapes: {d0: 5, d1: 37}
    dtypes: [int64, uint8, bool]
    params: {fn: logsumexp}

  # Counts past 8, 11 and 16 bits.
  - name: booleans
    shapes: [{d0: 5, d1: [37, 5000]}, {d0: 2, d1: 70001}]
    dtypes: bool
    params: {fn: [sum, amax, amin], dims: [d1, all], numbers: [data, peaks, lowest]}

  - name: scalar
    dtypes: [float32, bfloat16]
    params: {fn: [sum, mean, amax, logsumexp, argmax], rank: 0, keepdim: [false, true], spelling: [ascending, negative]}

  # The reduced axis has one element, and the others must keep theirs.
  - name: ones
    shapes: [{d0: 6, d2: 9}, {d0: 35}]
    params: {fn: [sum, mean, amax, logsumexp, argmax], rank: 3, dims: d1, keepdim: [false, true]}
    layouts: {x: [contiguous, stepped]}

  - name: one_row
    shapes: [{d1: 35}, {d1: 6, d2: 9}]
    params: {fn: [sum, var, argmax], rank: 3, dims: d1}
    layouts: {x: [transposed, padded]}

  - name: empty
    shapes: {d0: 0, d1: 5}
    params: {fn: [sum, mean, amax, logsumexp, argmax], keepdim: [false, true]}
    dtypes: float32

  - name: empty_sums
    shapes: {d0: 3, d1: 0}
    dtypes: [float32, float16, bfloat16, int32]
    params: {fn: sum, dims: [d1, all]}

  - name: views
    shapes: {d0: 3, d1: 8, d2: 40}
    params: {fn: *every, dims: [d0, d1, d2]}
    layouts: {x: [transposed, permuted, stepped, padded, offset, expanded, expanded_last]}

  - name: views_of_several_axes
    shapes: {d0: 3, d1: 8, d2: 40}
    dtypes: [float32, float16, bfloat16]
    params: {fn: [sum, amax, var], dims: [d0_d2, d1_d2, all]}
    layouts: {x: [transposed, padded, offset, expanded]}

  - name: upstream_views
    shapes: {d0: 3, d1: 8, d2: 40}
    params: {fn: [sum, var, amax], dims: [d1, d2], keepdim: [false, true]}
    layouts: {grad: [transposed, stepped, expanded_all]}

  - name: integer_views
    shapes: {d0: 9, d1: 70}
    dtypes: [int64, int32, int8, uint8]
    params: {fn: [sum, argmax], dims: [d0, d1]}
    layouts: {x: [transposed, padded, offset]}

  # More results than the 65,535 of a launch grid's outer axes, before the reduced axis and after it.
  - name: many_rows
    shapes: {d0: 301, d1: 5}
    params: {fn: [sum, argmax]}
    copies: 220

  # With one term to a result, the work is still split among threads.
  - name: many_single_terms
    shapes: {d0: 301, d1: 1}
    params: {fn: [sum, amax, logsumexp, argmax], dims: d1, rank: 2}
    dtypes: [float32, float16, bfloat16, int64, int32, int8, uint8]
    exclude: {fn: logsumexp, dtype: [int64, int32, int8, uint8]}
    copies: 220
    backward: false

  - name: many_columns
    shapes: {d0: 2, d1: 66001}
    params: {fn: [sum, argmax], dims: d0}
    backward: false

  - name: calls
    shapes: {d0: 7, d1: 7}
    params: {fn: var}
    after: [{}, {fn: sum}, {dims: d0}]
    backward: [true, false]

  - name: spread
    tags: spread
    shapes: &spread {d0: 4, d1: 6, d2: 8}
    params:
      fn: [sum, mean, amax, amin, var, logsumexp, argmax]
      dims: [last, all, d0, d1, d0_d1, d0_d2, d1_d2]
      spelling: [ascending, descending, negative, mixed]
      keepdim: [false, true]
      numbers: [data, ties, peaks, close, lowest, infinities]
      rank: [none, 3]
    dtypes: [float32, float16, bfloat16, int64, int32]
    values: all
    sweep: [ones, triples]

  - name: far_rows
    shapes: *spread
    params: {fn: sum}
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    params: {fn: [sum, mean, amax, amin, var, logsumexp, argmax]}
    values: nan_rows
    backward: false

  - name: general_full
    level: full
    shapes: {d0: 5, d1: 33, d2: 130}
    params: {fn: *every, dims: [d0, d1, d2, d0_d2, all], keepdim: [false, true]}
    sweep: [values, layouts, calls, edges, long]

  - name: vocabulary_full
    level: full
    tags: models
    shapes: {d0: 16, d1: [32000, 50257, 151936, 262144]}
    params: {fn: [argmax, amax, logsumexp, sum], numbers: [data, peaks, infinities]}

  # A bias's gradient.
  - name: tokens_full
    level: full
    tags: models
    shapes: {d0: 4, d1: 512, d2: [768, 2048]}
    params: {fn: [sum, mean, var], dims: [d0_d1, d2, all]}

  # Indices and counts that float32 cannot hold.
  - name: longest_full
    level: full
    shapes: {d0: 20000003}
    dtypes: [float32, int8]
    params: {fn: [argmax, sum], numbers: peaks}
    backward: false

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {d0: 7, d1: 33, d2: 4099}
    dtypes: float16
    params: {fn: [sum, argmax], dims: [d1, d2]}
    copies: 2300
    backward: false
