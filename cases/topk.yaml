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
    shapes: {d0: 26, d1: 37, k: 5}
    params: *ways

  - name: one_key
    shapes: {d0: 26, d1: 37, k: 1}
    params: *ways
    exclude: [{largest: true, dtype: [float64, int32, uint8]}]

  # Small values of k have kernels of their own.
  - name: each_k
    shapes: {d0: 13, d1: 300, k: [2, 3, 4, 8, 16, 17, 32, 33, 64, 100, 128, 257]}
    dtypes: *floats
    params: *ways

  - name: lengths
    shapes: {d0: 13, d1: [2, 16, 32, 33, 64, 128, 129, 512, 1024, 1025], k: [1, 2]}
    dtypes: *floats
    params: *ways

  # The whole line, and all but one key.
  - name: whole
    shapes: {d0: 13, d1: [8, 64, 129, 1025], k: [0, 1]}
    dtypes: [float32, float16, bfloat16, int64]
    params: {<<: *ways, all_but: true}

  # Past a block: a radix select with thousands of keys in one bucket, or a merge of parts.
  - name: blocks
    shapes: {d0: 13, d1: 4099, k: 20}
    params: *ways
    exclude: [{largest: false, dtype: [float64, int32, int8]}]

  - name: blocks
    shapes: {d0: 13, d1: 2049, k: 1100}
    dtypes: *wide
    params: *ways

  - name: blocks
    shapes: [{d0: 5, d1: 8193, k: 2048}, {d0: 4, d1: 8192, k: [512, 4097]}]
    dtypes: *floats

  # Most of a long line, and a single key of it.
  - name: blocks
    shapes: {d0: 2, d1: 5003, k: 1}
    dtypes: *floats
    params: {<<: *ways, all_but: [false, true], keys: plain}
    expand: product

  - name: one_bucket
    shapes: {d0: 33001, k: 1024}
    dtypes: *floats
    params: {keys: close}

  # Indices past 15, 16 and 17 bits.
  - name: long
    shapes: {d0: 66001, k: 40}
    dtypes: *wide
    params: {largest: false, keys: blend}

  - name: long
    shapes: {d0: 131101, k: 50}
    dtypes: *floats
    params: {keys: blend}

  - name: long
    shapes: {d0: 33000, d1: 2, k: 100}
    dtypes: *floats
    params: {dim: 0, keys: blend}

  - name: long
    shapes: {d0: 2, d1: 32000, k: 1}
    dtypes: *floats
    params: {keys: plain}

  - name: many_lines
    shapes: [{d0: 66001, d1: 2, k: 1}, {d0: 1030, d1: 16, k: 4}]
    dtypes: *floats

  - name: columns
    shapes: [{d0: 7, d1: 13, k: 1}, {d0: 130, d1: 13, k: 20}, {d0: 5, d1: 1030, k: 2}]
    dtypes: *floats
    params: {<<: *ways, dim: [0, -2]}

  - name: long_middle
    shapes: {d0: 2, d1: 2051, d2: 3, k: 6}
    dtypes: *floats
    params: {<<: *ways, dim: 1}

  - name: vector
    shapes: [{d0: 1, k: 1}, {d0: [7, 1500], k: 7}]
    dtypes: *floats
    params: {<<: *ways, dim: [0, -1], keys: plain}

  - name: vector_views
    shapes: {d0: 100, k: 3}
    dtypes: *floats
    layouts: {x: [stepped, offset]}

  - name: rank_3
    shapes: {d0: 4, d1: 19, d2: 6, k: [1, 3]}
    dtypes: *floats
    params: {<<: *ways, dim: [0, 1, 2, -2, -3]}

  - name: rank_4
    shapes: {d0: 3, d1: 5, d2: 4, d3: 7, k: [2, 3]}
    dtypes: *floats
    params: {<<: *ways, dim: [0, 2, 3, -3]}

  - name: ranks_5_and_6
    shapes: {d0: 5, d1: 3, d2: 2, d3: 4, d4: 3, d5: [1, 2], k: 2}
    dtypes: *floats
    params: {<<: *ways, dim: [0, 3, -1, -4]}

  # An axis of 1 makes a view look dense, and a dim look like the last.
  - name: ones
    shapes: [{d0: 13, d1: 9, k: 1}, {d1: 9, d2: 13, k: 1}]
    dtypes: *floats
    params: {<<: *ways, rank: 3, dim: [0, 1, 2], all_but: [false, true]}
    layouts: {x: [contiguous, stepped]}

  - name: scalar
    shapes: {k: 1}
    dtypes: *floats
    params: {rank: 0, dim: [0, -1]}

  - name: empty
    shapes: [{d0: 0, d1: 5, k: 2}, {d0: 5, d1: [0, 6], k: 0}]
    dtypes: *floats

  - name: views
    shapes: {d0: 4, d1: 5, d2: 24, k: 3}
    dtypes: *floats
    params: {dim: [0, 1, -1]}
    layouts: {x: [transposed, permuted, stepped, padded]}
    expand: product

  - name: views
    shapes: {d0: 13, d1: 33, k: [1, 9]}
    dtypes: *floats
    params: {<<: *ways, dim: [0, 1]}
    layouts: {x: [transposed, offset, expanded, expanded_last]}

  - name: other_views
    shapes: {d0: 13, d1: 33, k: 9}
    dtypes: [float64, int64, int32, int8, uint8]
    params: {<<: *ways, dim: [0, 1]}
    layouts: {x: padded}

  - name: long_views
    shapes: {d0: 2, d1: 2, d2: 4100, k: [8, 300]}
    dtypes: *floats
    params: {<<: *ways, keys: plain}
    layouts: {x: [transposed, padded, offset]}

  # With keys of one sign, zeros that fill up a tile would win.
  - name: values
    shapes: {d0: 5, d1: 75, k: [1, 10]}
    dtypes: *floats
    params: {<<: *ways, keys: plain}
    values: [tiny, huge, negative, positive]

  - name: near_zero
    shapes: {d0: 5, d1: 75, k: 60}
    dtypes: *floats
    params: {keys: plain}
    values: tiny

  - name: large_integers
    shapes: {d0: 5, d1: 75, k: 10}
    dtypes: [int64, int32]
    params: {<<: *ways, keys: plain}
    values: huge

  - name: smallest_views
    shapes: {d0: 4, d1: 19, d2: 20, k: 17}
    dtypes: *floats
    params: {dim: [1, -1], largest: false}
    layouts: {x: [transposed, padded]}
    expand: product

  - name: calls
    shapes: {d0: 13, d1: 13, k: 4}
    dtypes: *floats
    after: [{largest: false}, {dim: 0}]

  - name: routers
    tags: models
    shapes: [{d0: 33, d1: 256, k: 8}, {d0: 33, d1: 60, k: 4}, {d0: 1, d1: 384, k: 8}]
    dtypes: *floats

  - name: spread
    tags: spread
    shapes: &spread {d0: 4, d1: 6, d2: 8, k: 3}
    params: {rank: [none, 3], dim: [-1, 0, 1], largest: [true, false], all_but: [false, true]}
    dtypes: [float32, float16, bfloat16, int64, int32]
    values: all
    sweep: [ones, triples]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows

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

  # With many lines, kernels split even a short line among blocks.
  - name: many_lines_full
    level: full
    shapes: [{d0: 4100, d1: 1100, k: 20}, {d0: 210, d1: 20001, k: 512}]
    dtypes: *floats
    params: *ways

  # Offsets past 2^31.
  - name: huge_rows
    level: full
    shapes: {d0: 13, d1: 4099, k: 20}
    dtypes: bfloat16
    copies: 40400

  # Indices that float32 cannot hold.
  - name: longest_full
    level: full
    shapes: {d0: 16777300, k: 100}
    dtypes: [float32, int32]
    params: {keys: blend}
