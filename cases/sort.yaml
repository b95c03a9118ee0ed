op: sort

# Unless `keys` names one kind, the lines take 13 kinds in turn: ties, sorted runs, the ends of the range...
defaults:
  dtypes: [float32, float16, bfloat16, float64, int64, int32, int8, uint8, bool]
  expand: pairwise
x-ways: &ways {descending: [false, true], stable: [false, true]}
x-floats: &floats [float32, float16, bfloat16]
x-wide: &wide [float32, float16, bfloat16, int64, int32]

cases:
  - name: basic
    level: smoke
    shapes: {d0: 13, d1: 40}
    dtypes: [float32, float16, bfloat16, int64]
    params: {descending: true, stable: true}

  - name: each_way
    shapes: {d0: 26, d1: 37}
    params: *ways
    expand: product

  # Kernels go from a warp's network to a block's, and then merge blocks or sort by radix.
  - name: lengths
    shapes: {d0: 13, d1: [2, 3, 8, 17, 32, 33, 64, 100, 128, 129, 256, 513, 1024]}
    dtypes: *floats
    params: *ways

  - name: lengths
    shapes: {d0: 13, d1: [5, 513]}
    dtypes: [float64, int64, int32, int8, uint8, bool]
    params: *ways

  # Stable and descending asks the most, so each of these lengths has it in each dtype.
  - name: merges
    shapes: {d0: 13, d1: [1025, 2049, 4097]}
    dtypes: *floats
    params: {descending: true, stable: true}

  - name: merges
    shapes: {d0: 2, d1: [2048, 4096, 6145, 16385]}
    dtypes: *floats
    params: {<<: *ways, keys: blend}

  - name: merges
    shapes: {d0: 13, d1: 4100}
    params: {stable: true}

  - name: merges
    shapes: {d0: 13, d1: 2051}
    dtypes: [float64, int64, int32, int8, uint8, bool]
    params: {descending: true, stable: true}

  # Indices past 15, 16 and 17 bits.
  - name: long
    shapes: {d0: 66001}
    dtypes: [float32, float16, bfloat16, int64, int32, int8]
    params: {stable: true, keys: blend}

  - name: long
    shapes: {d0: 131101}
    dtypes: *floats
    params: {descending: true, keys: blend}

  - name: long
    shapes: {d0: 32771, d1: 2}
    dtypes: *floats
    params: {dim: 0, keys: blend}

  - name: many_lines
    shapes: [{d0: 66001, d1: 2}, {d0: 300, d1: 70}]
    dtypes: *floats
    params: {stable: true}

  - name: columns
    shapes: [{d0: [7, 130], d1: 13}, {d0: 2051, d1: 4}, {d0: 5, d1: 1030}]
    dtypes: *floats
    params: {<<: *ways, dim: [0, -2]}

  - name: long_middle
    shapes: {d0: 2, d1: 2051, d2: 3}
    dtypes: *wide
    params: {dim: 1, descending: true, stable: true}

  - name: vector
    shapes: {d0: [1, 7, 1500]}
    dtypes: *floats
    params: {<<: *ways, dim: [0, -1], keys: blend}

  - name: vector_views
    shapes: {d0: 100}
    dtypes: *floats
    params: {stable: true, keys: ties}
    layouts: {x: [stepped, offset]}

  - name: rank_3
    shapes: [{d0: 4, d1: 19, d2: 6}, {d0: 8, d1: 8, d2: 8}]
    dtypes: *floats
    params: {<<: *ways, dim: [0, 1, 2, -2, -3]}

  - name: rank_4
    shapes: {d0: 3, d1: 5, d2: 4, d3: 7}
    dtypes: *floats
    params: {<<: *ways, dim: [0, 2, 3, -3]}

  - name: ranks_5_and_6
    shapes: {d0: 5, d1: 3, d2: 2, d3: 4, d4: 3, d5: [1, 2]}
    dtypes: *floats
    params: {<<: *ways, dim: [0, 3, -1, -4]}

  # An axis of 1 makes a view look dense, and a dim look like the last.
  - name: ones
    shapes: [{d0: 13, d1: 9}, {d1: 9, d2: 13}, {d0: 9, d2: 13}]
    dtypes: *floats
    params: {<<: *ways, rank: 3, dim: [0, 1, 2]}
    layouts: {x: [contiguous, stepped]}

  - name: scalar
    dtypes: *floats
    params: {rank: 0, dim: [0, -1]}

  - name: empty
    shapes: [{d0: 0, d1: 5}, {d0: 5, d1: 0}]
    dtypes: *floats
    params: {dim: [0, 1]}

  - name: views
    shapes: {d0: 4, d1: 5, d2: 24}
    dtypes: *floats
    params: {dim: [0, 1, -1], stable: true}
    layouts: {x: [transposed, permuted, stepped, padded]}
    expand: product

  - name: views
    shapes: {d0: 13, d1: 33}
    dtypes: *floats
    params: {<<: *ways, dim: [0, 1]}
    layouts: {x: [transposed, offset, expanded, expanded_last]}

  - name: other_views
    shapes: {d0: 13, d1: 33}
    dtypes: [float64, int64, int32, int8, uint8, bool]
    params: {<<: *ways, dim: [0, 1]}
    layouts: {x: padded}

  - name: descending_views
    shapes: {d0: 4, d1: 35, d2: 6}
    dtypes: *floats
    params: {dim: [1, -1], descending: true, stable: [false, true]}
    layouts: {x: padded}
    expand: product

  - name: long_views
    shapes: {d0: 2, d1: 2, d2: 4100}
    dtypes: *floats
    params: {<<: *ways, keys: blend}
    layouts: {x: [transposed, permuted, padded]}

  - name: long_views
    shapes: {d0: 2, d1: 2051, d2: 2}
    dtypes: *floats
    params: {dim: 1, keys: blend}
    layouts: {x: [stepped, expanded]}

  - name: values
    shapes: {d0: 5, d1: 75}
    dtypes: *floats
    params: {<<: *ways, keys: plain}
    values: [tiny, huge, negative]

  - name: calls
    shapes: {d0: 13, d1: 13}
    dtypes: *floats
    after: [{descending: true}, {dim: 0}]

  - name: spread
    tags: spread
    shapes: &spread {d0: 4, d1: 6, d2: 8}
    params: {rank: [none, 3], dim: [-1, 0, 1], descending: [false, true], stable: [false, true]}
    dtypes: [float32, float16, bfloat16, int64, int32]
    values: all
    sweep: [ones, triples]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows

  # A sampler sorts its logits, and a router its expert ids.
  - name: models_full
    level: full
    tags: models
    shapes: {d0: [1, 16], d1: [32000, 128256, 151936, 262144]}
    dtypes: *floats
    params: {<<: *ways, keys: [plain, each]}

  - name: expert_ids_full
    level: full
    tags: models
    shapes: {d0: [8192, 131072, 1048577]}
    dtypes: [int64, int32]
    params: {stable: true, keys: [plain, ties]}

  - name: lengths_full
    level: full
    shapes: {d0: 13, d1: [63, 255, 511, 2047, 2048, 4095, 4096, 8191, 8192, 8193, 16384, 32769, 65536, 65537]}
    params: *ways

  - name: general_full
    level: full
    shapes: {d0: 6, d1: 70, d2: 33}
    params: {<<: *ways, dim: [0, 1, -1]}
    sweep: [edges, long, values, layouts]

  - name: many_lines_full
    level: full
    shapes: [{d0: 3, d1: 4194305}, {d0: 4100, d1: 1100}]
    dtypes: *floats
    params: {dim: [0, 1], stable: true}

  # Offsets past 2^31.
  - name: huge_rows
    level: full
    shapes: {d0: 13, d1: 4099}
    dtypes: int8
    copies: 40400

  # Indices that float32 cannot hold.
  - name: longest_full
    level: full
    shapes: {d0: 16777300}
    dtypes: [float32, int8]
    params: {stable: true, keys: plain}
