op: sparse_indexer

x-small: &small {tokens: 9, keys: 75, heads: 4, head_dim: 32, top: 12}

cases:
  - name: basic
    level: smoke
    shapes:
      - {tokens: 40, keys: 40, heads: 4, head_dim: 64, top: 16}
      - {tokens: 3, keys: 300, heads: 32, head_dim: 128, top: 64}

  - name: basic_float8
    level: smoke
    shapes: {tokens: 3, keys: 2200, heads: 32, head_dim: 128, top: 2048}
    params: {float8: true}
    dtypes: bfloat16

  - name: general
    shapes: *small
    sweep: [edges, values, calls]

  # On and off vector widths and tiles, equal, and each axis long in turn.
  - name: sizes
    shapes:
      - {tokens: 17, keys: 136, heads: 3, head_dim: [3, 36, 127], top: 33}
      - {tokens: 8, keys: 64, heads: 8, head_dim: 8, top: 8}
      - {tokens: 5, keys: 70, heads: [17, 136], head_dim: 16, top: 20}
      - {tokens: 5, keys: 70, heads: 2, head_dim: 264, top: 20}
      - {tokens: [1100, 8200], keys: 40, heads: 2, head_dim: 8, top: 12}

  - name: one_view
    shapes: *small
    layouts: [transposed, padded]

  - name: all_views
    shapes: *small
    layouts: {all: [permuted, stepped, offset, expanded]}

  - name: decode_views
    shapes: {tokens: 1, keys: 300, heads: 32, head_dim: 128, top: 64}
    params: {float8: true}
    layouts: {all: padded}

  # With negative weights, no score is above 0: so a hidden key that scores 0, or -1e4, wins.
  - name: signs
    shapes: {tokens: 21, keys: 43, heads: [1, 6], head_dim: 16, top: 30}
    params: {weight_sign: [both, positive, negative], float8: [false, true]}
    values: [normal, positive, large, huge]
    expand: pairwise

  - name: all_below_zero
    shapes: {tokens: 21, keys: [43, 300], heads: 6, head_dim: 16, top: 30}
    params: {weight_sign: negative}
    values: [positive, huge]

  # Rows that see one key less than `top`, exactly that many, and one more. Kernels do not sort the first two.
  - name: around_top
    shapes:
      - {tokens: 1, keys: [63, 64, 65], heads: 4, head_dim: 32, top: 64}
      - {tokens: 4, keys: 514, heads: 4, head_dim: 32, top: 512}
      - {tokens: 4, keys: 1026, heads: 4, head_dim: 32, top: 1024}
      - {tokens: 4, keys: [100, 2050], heads: 4, head_dim: 32, top: 2048}

  # The diagonal crosses tiles of queries and of keys. With more tokens than keys, the first rows see nothing.
  - name: prefill
    shapes:
      - {tokens: 130, keys: [127, 130, 257], heads: 3, head_dim: 16, top: [1, 40]}
      - {tokens: 520, keys: 520, heads: 2, head_dim: 8, top: 200}
    params: {weight_sign: [both, positive]}
    expand: pairwise

  # Selection changes its method with the row's length. `heavy_end` makes the last key one of the best.
  - name: long_context
    shapes: {tokens: 2, keys: [4099, 8200, 16385, 33000], heads: 4, head_dim: 8, top: [512, 2048]}
    params: {weight_sign: [both, positive]}
    values: [normal, heavy_end]
    expand: pairwise

  # The three rows end just under, on and just over such an edge.
  - name: context_edges
    shapes:
      - {tokens: 3, keys: 4097, heads: 2, head_dim: 4, top: 3000}
      - {tokens: 3, keys: 8193, heads: 2, head_dim: 4, top: 4096}
      - {tokens: 3, keys: 32769, heads: 2, head_dim: 4, top: 2048}
    params: {weight_sign: negative}
    values: positive

  # Many long rows at once are split in another way than a few.
  - name: many_long_rows
    shapes:
      - {tokens: 67, keys: 2080, heads: 2, head_dim: 8, top: 2048}
      - {tokens: 35, keys: 8300, heads: 2, head_dim: 8, top: 2048}

  # Ids beyond 16 and 17 bits.
  - name: far
    shapes: {tokens: 1, keys: [70001, 140000], heads: 2, head_dim: 4, top: 2048}

  # Thousands of scores share their leading bits with the last one chosen. A radix selection must keep them all.
  - name: crowded
    shapes: {tokens: 2, keys: 24000, heads: 2, head_dim: 32, top: 2048}
    params: {weight_sign: [positive, negative]}
    values: positive

  - name: crowded_offset
    shapes: {tokens: 2, keys: 24000, heads: 2, head_dim: 8, top: 2048}
    params: {weight_sign: positive}
    values: offset

  # With one head, half of all scores are exactly 0, and the last places go to some of those.
  - name: ties
    shapes:
      - {tokens: 5, keys: 3000, heads: 1, head_dim: 8, top: 2048}
      - {tokens: 5, keys: 20000, heads: [1, 2], head_dim: 2, top: 2048}
    params: {float8: [false, true]}
    expand: pairwise

  # A query of zeros gives all its keys the same score.
  - name: all_tied
    shapes: {tokens: 6, keys: 9000, heads: 1, head_dim: 8, top: 2048}
    values: zero_rows

  # Among many rows, some have runners-up too close for a narrower type to tell apart.
  - name: close_calls
    shapes: {tokens: 120, keys: 700, heads: 4, head_dim: 16, top: 256}

  - name: models
    tags: models
    shapes:
      - {tokens: [1, 3], keys: 2700, heads: 64, head_dim: 128, top: 2048} # DeepSeek-V3.2
      - {tokens: 2, keys: 2700, heads: 32, head_dim: 128, top: 2048} # GLM-5
      - {tokens: 2, keys: 1300, heads: 64, head_dim: 128, top: [512, 1024]} # DeepSeek-V4
    params: {float8: [false, true]}
    expand: pairwise

  - name: spread
    tags: spread
    shapes: &spread {tokens: 9, keys: 75, heads: 4, head_dim: 32, top: 12}
    params: {weight_sign: [both, positive, negative], float8: [false, true]}
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: general_full
    level: full
    shapes: {tokens: 33, keys: 1300, heads: 16, head_dim: 64, top: 256}
    params: {weight_sign: [both, positive, negative], float8: [false, true]}
    seeds: [1, 2, 3]
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: # DeepSeek-V3.2
      - {tokens: 64, keys: 8192, heads: 64, head_dim: 128, top: 2048}
      - {tokens: 2, keys: 163840, heads: 64, head_dim: 128, top: 2048}
    params: {float8: [false, true]}
    values: [normal, positive]

  - name: long_full
    level: full
    shapes:
      - {tokens: 4100, keys: 4100, heads: 2, head_dim: 32, top: 2048}
      - {tokens: 2, keys: 1048577, heads: 4, head_dim: 16, top: [2048, 8192]}
      - {tokens: 70001, keys: 40, heads: 2, head_dim: 8, top: 16}
