op: topk

# Unless `keys` names one kind, the lines take 13 kinds in turn: ties, sorted runs, the ends of the range...
defaults:
  dtypes: [float32, float16, bfloat16, float64, int64, int32, int8, uint8]
  expand: pairwise
x-ways: &ways {largest: [true, false]}
x-floats: &floats [float32, float16, bfloat16]
x-wide: &wide [float32, float16, bfloat16, int64, int32]

cases:
  - name: basic
    level: smoke
    shapes: {d0: 13, d1: 40, k: 6}
    dtypes: [float32, float16, bfloat16, int64]

  - name: each_way
    shapes: {d0: 26, d1: 37, k: [1, 5, 37]}
    params: *ways
    expand: product

  # Small values of k have kernels of their own.
  - name: each_k
    shapes: {d0: 13, d1: 300, k: [2, 3, 4, 8, 16, 17, 32, 33, 50, 64, 65, 128, 129, 256, 257]}
    dtypes: *floats
    params: *ways

  - name: lengths
    shapes: {d0: 13, d1: [2, 8, 16, 31, 32, 33, 64, 65, 128, 129, 256, 512, 1023, 1024, 1025], k: [1, 2]}
    dtypes: *floats
    params: *ways

  # The whole line, and all but one key.
  - name: whole
    shapes: {d0: 13, d1: [8, 64, 129, 1025], k: [0, 1]}
    dtypes: *wide
    params: {<<: *ways, all_but: true}

  # Past a block: a radix select with thousands of keys in one bucket, or a merge of parts.
  - name: blocks
    shapes: [{d0: 13, d1: 2049, k: 1025}, {d0: 13, d1: 4099, k: 20}]
    params: *ways
    exclude: [{d1: 2049, dtype: [float64, int8, uint8]}]

  - name: blocks
    shapes: [{d0: 5, d1: 8193, k: [512, 2048]}, {d0: 4, d1: 8192, k: [50, 4097]}]
    dtypes: *floats

  # Indices past 15 and 16 bits.
  - name: long
    shapes: {d0: 66001, k: 40}
    params: {<<: *ways, keys: blend}
    exclude: [{largest: false, dtype: [float64, int32, int8, uint8]}]

  - name: long
    shapes: {d0: 2, d1: 33000, k: [1, 1024]}
    dtypes: *floats
    params: {keys: plain}

  - name: many_lines
    shapes: [{d0: 66001, d1: 2, k: 1}, {d0: 1030, d1: 16, k: 4}]
    dtypes: *floats

  - name: columns
    shapes: [{d0: [7, 130, 2051], d1: 13, k: [1, 6]}, {d0: 5, d1: 2051, k: 2}]
    dtypes: *floats
    params: {<<: *ways, dim: [0, -2]}

  - name: vector
    shapes: [{d0: 1, k: 1}, {d0: [7, 1500], k: [1, 7]}]
    dtypes: *wide
    params: {<<: *ways, dim: [0, -1], keys: plain}

  - name: rank_3
    shapes: {d0: 4, d1: 19, d2: 6, k: [1, 3]}
    dtypes: *wide
    params: {<<: *ways, dim: [0, 1, 2, -2, -3]}

  - name: rank_4
    shapes: {d0: 3, d1: 5, d2: 4, d3: 7, k: [2, 3]}
    dtypes: *floats
    params: {<<: *ways, dim: [0, 1, 2, 3, -3]}

  - name: ranks_5_and_6
    shapes: {d0: 5, d1: 3, d2: 2, d3: 4, d4: 3, d5: [1, 2], k: 2}
    dtypes: *floats
    params: {<<: *ways, dim: [0, 1, 3, -1, -4]}

  # An axis of 1 makes a view look dense, and a dim look like the last.
  - name: ones
    shapes: [{d0: 13, d1: 9, k: 1}, {d1: 9, d2: 13, k: 1}]
    dtypes: *floats
    params: {<<: *ways, rank: 3, dim: [0, 1, 2], all_but: [false, true]}
    layouts: {x: [contiguous, stepped]}

  - name: scalar
    shapes: {k: 1}
    dtypes: *wide
    params: {rank: 0, dim: [0, -1]}

  - name: empty
    shapes: [{d0: 0, d1: 5, k: 2}, {d0: 5, d1: [0, 6], k: 0}]
    dtypes: *floats

  - name: views
    shapes: {d0: 4, d1: 5, d2: 24, k: 3}
    dtypes: *floats
    params: {dim: [0, 1, -1]}
    layouts: {x: [transposed, permuted, stepped, padded, offset, expanded]}
    expand: product

  - name: views
    shapes: {d0: 13, d1: 33, k: [1, 9]}
    dtypes: [float32, float64, int64, int32, int8, uint8]
    params: {<<: *ways, dim: [0, 1]}
    layouts: {x: [transposed, padded, offset, expanded_last]}

  - name: long_views
    shapes: {d0: 2, d1: 2, d2: 4100, k: [8, 300]}
    dtypes: *floats
    params: {<<: *ways, keys: plain}
    layouts: {x: [transposed, padded, offset]}

  # With keys of one sign, zeros that fill up a tile would win.
  - name: values
    shapes: {d0: 5, d1: 75, k: [1, 10]}
    dtypes: *wide
    params: {<<: *ways, keys: plain}
    values: [tiny, huge, negative, positive]

  - name: calls
    shapes: {d0: 13, d1: 13, k: 4}
    dtypes: *floats
    after: [{largest: false}, {dim: 0}]

  - name: routers
    tags: models
    shapes: [{d0: 33, d1: 256, k: 8}, {d0: 33, d1: 60, k: 4}, {d0: 1, d1: 384, k: 8}]
    dtypes: *floats

  - name: samplers_full
    level: full
    tags: models
    shapes: {d0: [1, 32], d1: [32000, 128256, 151936, 262144], k: [1, 20, 50, 2048]}
    dtypes: *floats
    params: {keys: [plain, each]}

  - name: lengths_full
    level: full
    shapes: {d0: 13, d1: [2047, 2048, 4096, 4097, 8191, 16384, 16385, 65536, 65537], k: [0, 1, 100, 1024, 2000]}
    params: {<<: *ways, all_but: [false, true]}

  - name: general_full
    level: full
    shapes: {d0: 6, d1: 70, d2: 33, k: 5}
    params: {<<: *ways, dim: [0, 1, -1]}
    sweep: [edges, long, values, layouts]

  # Indices that float32 cannot hold.
  - name: longest_full
    level: full
    shapes: {d0: 16777300, k: 100}
    dtypes: [float32, int32]
    params: {keys: blend}
