op: batched_matmul

x-small: &small {batch: 3, rows: 5, inner: 24, columns: 10}
x-either: &either [contiguous, transposed]
x-integers: &integers [int64, int32, int8, uint8]

cases:
  - name: basic
    level: smoke
    shapes: {batch: 3, rows: 5, inner: 48, columns: 16}

  - name: shared_heads
    level: smoke
    shapes: {middle: 2, batch: 3, rows: 5, inner: 16, columns: 9}
    params: {a_rank: 4, b_rank: 4, broadcast_batch: b}
    layouts: {b: transposed}

  - name: general
    shapes: *small
    sweep: [values, calls]

  - name: layouts
    shapes: {middle: 2, <<: *small}
    params: {a_rank: 4, b_rank: 4}
    layouts: [permuted, stepped, padded, offset, expanded]

  # A vector loses its axis in the result, and a lone matrix lets a library fold the batch into the rows.
  - name: ranks
    shapes: {middle: 4, <<: *small}
    params: {a_rank: [1, 2, 3, 4, 5], b_rank: [1, 2, 3, 4, 5]}
    layouts: {a: *either, b: *either}
    expand: pairwise

  - name: folded
    shapes: {batch: [2, 7], rows: [1, 6, 33], inner: 20, columns: [1, 7, 32]}
    params: {a_rank: [2, 3], b_rank: [2, 3]}
    layouts: {all: [contiguous, transposed, permuted, padded, expanded]}
    expand: pairwise

  - name: broadcasts
    shapes: {outer: 2, middle: 4, batch: 3, rows: [1, 5], inner: 16, columns: [1, 6]}
    params:
      a_rank: [3, 4, 5]
      b_rank: [3, 4, 5]
      broadcast_outer: [none, a, b]
      broadcast_middle: &sides [none, a, b, both]
      broadcast_batch: *sides
    layouts: {a: [contiguous, permuted], b: *either}
    expand: pairwise

  # BLAS takes a leading dimension from a stride that means nothing where a size is 1.
  - name: ones
    shapes: {batch: [1, 3], rows: [1, 2, 9], inner: [1, 2, 40], columns: [1, 2, 17]}
    params: {broadcast_batch: [none, a, b]}
    layouts: {a: &views [contiguous, transposed, padded, stepped, expanded], b: *views, grad: *views}
    expand: pairwise

  - name: vectors
    shapes: {batch: 2, rows: [1, 3, 130], inner: [1, 7, 515], columns: [1, 3, 67]}
    params: {a_rank: [1, 2, 3], b_rank: [1, 2, 3]}
    layouts: {a: [contiguous, transposed, stepped], b: [contiguous, transposed, offset]}
    expand: pairwise

  # A matrix-vector product takes each vector's step as an argument of its own.
  - name: stepped_vectors
    shapes: {batch: 2, rows: [1, 5], inner: 24, columns: 3}
    params: {a_rank: [1, 3], b_rank: [1, 2]}
    layouts: {all: stepped}

  - name: repeated_matrix
    shapes: *small
    layouts: [expanded]

  - name: vector_and_batch
    shapes: *small
    params: {a_rank: [1, 3], b_rank: [1, 3]}

  - name: empty
    shapes:
      - {<<: *small, batch: 0}
      - {<<: *small, rows: 0}
      - {<<: *small, inner: 0}
      - {<<: *small, columns: 0}
    params: {b_rank: [2, 3]}

  # Equal sizes fool a kernel that guesses which axis is which.
  - name: cubes
    shapes:
      - {middle: 3, batch: 3, rows: 3, inner: 3, columns: 3}
      - {batch: 16, rows: 16, inner: 16, columns: 16}
    params: {a_rank: [2, 3, 4]}
    layouts: {a: *either, b: *either}
    expand: pairwise

  - name: equal_batches
    shapes: {middle: 3, batch: 3, rows: 2, inner: 8, columns: 5}
    params: {a_rank: [3, 4], b_rank: [3, 4]}

  - name: tails
    shapes: {batch: [1, 2, 5], rows: [3, 8, 17, 36, 65], inner: [3, 8, 17, 36, 129], columns: [3, 8, 17, 36, 65]}
    params: {broadcast_batch: [none, a, b]}
    values: [normal, heavy_end]
    layouts: {a: [contiguous, transposed, offset], b: [contiguous, transposed, padded], grad: *either}
    expand: pairwise

  # Matrix units take only whole tiles, and each pair of transpositions has its own kernel.
  - name: whole_tiles
    shapes: {batch: 2, rows: [16, 32, 128], inner: [32, 64, 192], columns: [16, 64, 128]}
    layouts: {a: *either, b: *either}
    backward: [true, false]
    expand: pairwise

  - name: several_tiles
    shapes: {batch: 2, rows: 133, inner: 72, columns: 261}

  # One size in each range between those at which kernels change path.
  - name: long_sums
    shapes: {batch: 2, rows: [1, 4], inner: [257, 640, 1160, 2051, 4097, 12289], columns: 3}
    values: [heavy_end, positive]
    layouts: {b: *either}
    expand: pairwise

  - name: many_rows
    shapes: {batch: 2, rows: [257, 777, 2051, 8200], inner: 3, columns: 2}
    params: {b_rank: [2, 3]}
    values: heavy_end
    expand: pairwise

  - name: many_columns
    shapes: {batch: 2, rows: [1, 3], inner: 3, columns: [257, 777, 2051, 8200]}
    expand: pairwise

  - name: many_matrices
    shapes: {batch: [17, 65, 300, 1031], rows: 3, inner: 4, columns: 2}
    params: {broadcast_batch: [none, a, b]}
    expand: pairwise

  # Past the 65,535 of a launch grid's outer axes.
  - name: past_a_grid
    shapes:
      - {batch: 65539, rows: 1, inner: 2, columns: 1}
      - {batch: 1, rows: 65539, inner: 1, columns: 2}
      - {batch: 1, rows: 1, inner: 65539, columns: 2}
      - {batch: 1, rows: 2, inner: 1, columns: 65539}

  # The sums fit their dtype, but not a float of its width.
  - name: integers
    shapes: {batch: 2, rows: [1, 17], inner: [1, 24, 131], columns: [1, 8, 19]}
    params: {b_rank: [1, 2, 3]}
    dtypes: *integers
    values: [normal, huge]
    layouts: {b: *either}
    expand: pairwise

  - name: double
    shapes: {batch: 2, rows: [1, 33], inner: [5, 130], columns: 17}
    params: {b_rank: [2, 3]}
    dtypes: float64
    expand: pairwise

  # Llama 3 8B's scores for one token: 8 groups of 4 heads share their keys.
  - name: models
    tags: models
    shapes: {middle: 8, batch: 4, rows: 1, inner: 128, columns: 75}
    params: {a_rank: 4, b_rank: 4, broadcast_batch: b}
    layouts: {b: transposed}
    backward: false

  - name: spread
    tags: spread
    shapes: &spread {batch: 3, rows: 5, inner: 24, columns: 10}
    params:
      a_rank: [3, 4, 1]
      b_rank: [3, 2, 4]
      broadcast_outer: [none, a, b]
      broadcast_middle: [none, a, b, both]
      broadcast_batch: [none, a, b, both]
    dtypes: [float32, float16, bfloat16, int64, int32]
    values: [all, sparse]
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows
    backward: false

  # These sums are exact, so one lost term shows, even in 16 bits.
  - name: exact_sums
    shapes: {batch: 3, rows: 3, inner: [1031, 4099, 8192, 32771], columns: 3}
    values: sparse

  - name: models_full
    level: full
    tags: models
    shapes:
      - {batch: 32, rows: 1024, inner: 128, columns: 1024} # Llama 3 8B's scores
      - {batch: 32, rows: 1024, inner: 1024, columns: 128} # and their product with the values
      - {batch: 16, rows: 729, inner: 72, columns: 729} # SigLIP's scores
      - {batch: 128, rows: [1, 64], inner: 128, columns: 512} # DeepSeek-V3's absorbed queries
    dtypes: [float16, bfloat16]
    layouts: {b: *either}

  - name: general_full
    level: full
    shapes: {batch: 3, rows: 135, inner: 256, columns: 96}
    params: {b_rank: [3, 2]}
    sweep: all

  - name: large_matrices
    level: full
    shapes: [{rows: 2048, inner: 2048, columns: 2056}, {rows: 8, inner: 12288, columns: 8192}]
    backward: false
