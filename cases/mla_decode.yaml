op: mla_decode

x-small: &small {batch: 5, seq: 43, heads: 6, v_dim: 32, rope_dim: 8}
x-split: &split {batch: 4, seq: 1300, heads: 3, v_dim: 16, rope_dim: 8}
# Many kernels take no other widths, and some no other page size.
x-deepseek: &deepseek {batch: 3, seq: 150, heads: 16, v_dim: 512, rope_dim: 64, block: 64}
x-halves: &halves [float16, bfloat16]

cases:
  - name: basic
    level: smoke
    shapes: [*small, {<<: *deepseek, batch: 2, seq: 70}]

  - name: basic_lse
    level: smoke
    shapes: {<<: *deepseek, batch: 2, seq: 70}
    params: {return_lse: true}

  - name: plain
    shapes: *small
    sweep: [edges, long, calls]

  - name: values
    shapes: *small
    values: [tiny, huge, offset, positive, outliers, heavy_end, zero_rows]

  # Every axis on and off its tiles at once, then sizes that equal each other.
  - name: sizes
    shapes:
      - {batch: 3, seq: 127, heads: 17, v_dim: 36, rope_dim: 3, block: 17}
      - {batch: 17, seq: 36, heads: 3, v_dim: 127, rope_dim: 17, block: 3}
      - {batch: 2, seq: 130, heads: 36, v_dim: 64, rope_dim: 64, block: 128}
      - {batch: 2, seq: 70, heads: 8, v_dim: [128, 512], rope_dim: [0, 32], block: 32}
      - {batch: 8, seq: 8, heads: 8, v_dim: 8, rope_dim: 8, block: 8}

  - &views
    name: views
    shapes: *small
    layouts: {all: [transposed, permuted, stepped, padded, offset, expanded]}
  - {<<: *views, layouts: {q: padded}, after: {}}
  # The stride of an axis of size 1 is easily taken for any other.
  - <<: *views
    shapes: [{<<: *small, batch: 1, block: 1}, {<<: *small, heads: 1, seq: 9}]
    dtypes: bfloat16
    layouts: {all: [permuted, padded]}

  - name: scale
    shapes: *small
    params: {scale: 0.37}
    after: {scale: 0.05}

  - name: lse
    shapes:
      - *small
      - *split
      - {batch: [0, 1], seq: 1, heads: 1, v_dim: 16, rope_dim: 8}
      - {batch: 2, seq: 300, heads: 130, v_dim: 8, rope_dim: 8}
    params: {return_lse: true}

  - name: edges
    shapes:
      - {batch: 19, seq: 260, heads: 2, v_dim: 16, rope_dim: 8, block: [16, 48]}
      - {batch: 28, seq: 4100, heads: 1, v_dim: 4, rope_dim: 4, block: 64}
    params: {lengths: edges, landmarks: true}

  - name: equal_lengths
    shapes: {batch: 3, seq: 256, heads: 4, v_dim: 32, rope_dim: 8}
    params: {lengths: equal}

  - name: tables
    shapes: {<<: *small, batch: 9, seq: 300}
    params: {pages: [shuffled, shared], spare_pages: [3, 300]}
    expand: pairwise

  - &ordered
    name: ordered_pages
    shapes: {<<: *small, seq: 100}
    params: {pages: ordered}
  # The last keys have page numbers beyond 16 bits.
  - <<: *ordered
    shapes: {batch: 1, seq: 70001, heads: 2, v_dim: 8, rope_dim: 8, block: 1}
    params: {pages: ordered, landmarks: true}

  - &extreme
    name: extreme
    shapes: *split
    params: {shift: [-120, 120]}
    values: positive
  - {<<: *extreme, shapes: *small, params: {shift: -120}}
  - {<<: *extreme, params: {sharpness: 60, return_lse: [false, true]}, values: normal}

  # Scores below the finite values that kernels mask with, and beyond float16.
  - name: finite_mask
    shapes: {batch: 9, seq: 3, heads: 4, v_dim: 32, rope_dim: 8}
    params: {sharpness: [2e5, 1e10]}
    exclude: {dtype: float16, sharpness: 1e10}

  # One key lost or counted twice must show among thousands.
  - name: landmarks
    shapes:
      - {batch: 3, seq: 4100, heads: 2, v_dim: 16, rope_dim: 8}
      - {batch: 2, seq: 2300, heads: 2, v_dim: 16, rope_dim: 8, block: 528}
    params: {landmarks: true}

  # More sequences than the 65,535 of a launch grid's outer axes.
  - name: many_batches
    shapes: {batch: 301, seq: 3, heads: 1, v_dim: 8, rope_dim: 0, block: 2}
    dtypes: bfloat16
    copies: 220

  - name: deepseek_values
    shapes: {<<: *deepseek, batch: 2, seq: 70}
    dtypes: *halves
    values: [tiny, huge]

  - name: deepseek_calls
    shapes: {<<: *deepseek, batch: 2, seq: 70}
    dtypes: *halves
    layouts: {all: padded}
    after: {}

  # Tensor parallelism leaves head counts that no tile of heads divides.
  - name: deepseek_sizes
    shapes:
      - {<<: *deepseek, heads: 1, block: 1}
      - {<<: *deepseek, heads: 8, block: 16}
      - {<<: *deepseek, heads: 20, block: 32}
      - {<<: *deepseek, heads: 48, block: 256, batch: 1}
      - {<<: *deepseek, heads: 96, block: 128}
      - {<<: *deepseek, heads: 32, seq: 1}
    dtypes: *halves
    params: {return_lse: [false, true], pages: shared}
    exclude: {dtype: float16, return_lse: true}

  # More sequences than a device has multiprocessors, and lengths on the edges of its tiles.
  - name: deepseek_batches
    shapes: [{<<: *deepseek, batch: 135, seq: 5, heads: 8, block: 4}, {<<: *deepseek, batch: 7, seq: 130}]
    dtypes: bfloat16
    params: {lengths: edges}

  - &splits
    name: deepseek_splits
    shapes: {<<: *deepseek, batch: 2, seq: 1100}
    dtypes: *halves
    params: {sharpness: 60}
  - {<<: *splits, params: {landmarks: true, return_lse: true}}
  - <<: *splits
    shapes: [{<<: *deepseek, batch: 1, seq: 8200}, {<<: *deepseek, batch: 1, seq: 1100, heads: 128}]
    dtypes: bfloat16
    params: {landmarks: true}

  - name: models
    tags: models
    shapes:
      - {<<: *deepseek, heads: [128, 64]} # DeepSeek-V3, Kimi K2
      - {<<: *deepseek, heads: 40, v_dim: 256, rope_dim: 32} # MiniCPM3
    # DeepSeek-V3's: from a head size of 192, times YaRN's factor.
    params: {scale: 0.135234}

  - name: spread
    tags: spread
    shapes: &spread {batch: 5, seq: 43, heads: 6, v_dim: 32, rope_dim: 8}
    params:
      scale: [none, 0.37, 0.135234]
      landmarks: [false, true]
      return_lse: [false, true]
      lengths: [ragged, equal, edges]
      pages: [shuffled, shared, ordered]
      spare_pages: [0, 3]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows

  - name: models_full
    level: full
    tags: models
    shapes:
      - {<<: *deepseek, batch: 16, seq: 4100, heads: [16, 128]}
      - {<<: *deepseek, batch: 1, seq: 131072}
      - {<<: *deepseek, batch: 260, seq: 200}
    dtypes: *halves
    params: {scale: 0.135234, landmarks: true, return_lse: [false, true]}

  - name: deepseek_full
    level: full
    shapes: {<<: *deepseek, batch: 5, seq: 700}
    dtypes: *halves
    params: {return_lse: [false, true]}
    sweep: [edges, long, values, layouts, calls]

  - name: plain_full
    level: full
    shapes: {batch: 7, seq: 700, heads: 8, v_dim: 128, rope_dim: 32, block: [16, 64]}
    seeds: [1, 2, 3]
    sweep: all
