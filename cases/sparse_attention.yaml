op: sparse_attention

x-small: &small {tokens: 9, kv_rows: 50, top: 21, heads: 6, v_dim: 32, rope_dim: 8}
# Lists of several tiles, some of which hold nothing but -1.
x-tiled: &tiled {tokens: 9, kv_rows: 900, top: 320, heads: 3, v_dim: 16, rope_dim: 8}
# Many kernels take no other widths, and only whole tiles of a list.
x-deepseek: &deepseek {tokens: 7, kv_rows: 200, top: 128, heads: 16, v_dim: 512, rope_dim: 64}
x-halves: &halves [float16, bfloat16]

cases:
  - name: basic
    level: smoke
    shapes: [*small, {<<: *deepseek, tokens: 5, top: 64}]

  - name: basic_empty
    level: smoke
    shapes: *small
    params: {padding: empty}

  - name: plain
    shapes: *small
    sweep: [edges, long, calls]

  - name: values
    shapes: *small
    values: [tiny, huge, offset, positive, outliers, heavy_end, zero_rows]

  # Every axis on and off its tiles at once, then sizes that equal each other.
  - name: sizes
    shapes:
      - {tokens: 17, kv_rows: 127, top: 36, heads: 17, v_dim: 36, rope_dim: 3}
      - {tokens: 3, kv_rows: 300, top: 127, heads: 3, v_dim: 127, rope_dim: 17}
      - {tokens: 36, kv_rows: 17, top: 8, heads: 36, v_dim: 64, rope_dim: 64}
      - {tokens: 7, kv_rows: 70, top: 64, heads: 8, v_dim: [128, 512], rope_dim: 0}
      - {tokens: 8, kv_rows: 8, top: 8, heads: 8, v_dim: 8, rope_dim: 8}

  - &views
    name: views
    shapes: *small
    layouts: {all: [transposed, permuted, stepped, padded, offset, expanded]}
  - {<<: *views, layouts: {q: padded}, after: {}}
  # The stride of an axis of size 1 is easily taken for any other.
  - <<: *views
    shapes: [{<<: *small, tokens: 1}, {<<: *small, heads: 1, top: 1}]
    dtypes: bfloat16
    layouts: {all: [transposed, padded]}

  - name: scale
    shapes: *small
    params: {scale: 0.37}
    after: {scale: 0.05}

  - name: padding
    shapes: *tiled
    params: {padding: [none, tail, head, scattered, gap], order: [shuffled, ascending, consecutive]}
    expand: pairwise

  - name: empty
    shapes: [*tiled, *deepseek, {<<: *small, tokens: 1}, {<<: *small, top: [1, 2048], heads: 2}]
    params: {padding: empty}

  # Early in a prompt there are fewer rows than places in a list, and an entry may stand at any place.
  - name: few_rows
    shapes: {tokens: 9, kv_rows: [1, 5, 70], top: [128, 2048], heads: 3, v_dim: 16, rope_dim: 8}
    params: {padding: [mixed, tail]}
    expand: pairwise

  - name: every_row
    shapes: {tokens: 64, kv_rows: 64, top: 64, heads: 2, v_dim: 16, rope_dim: 8}
    params: {padding: none, order: [shuffled, consecutive]}

  # A weight of zero does not hide the row that -1 is clamped or wrapped to.
  - name: unused_nan
    shapes: [*tiled, {<<: *deepseek, kv_rows: 500, tokens: 3}]
    params: {unused_nan: true, padding: [tail, empty]}

  - &extreme
    name: extreme
    shapes: *tiled
    params: {shift: [-120, 120]}
    values: positive
  - {<<: *extreme, shapes: *small, params: {shift: -120}}
  - {<<: *extreme, params: {sharpness: 60}, values: normal}

  # Scores below the finite values that kernels mask with, and beyond float16.
  - name: finite_mask
    shapes: {tokens: 14, kv_rows: 20, top: 4, heads: 4, v_dim: 32, rope_dim: 8}
    params: {sharpness: [2e5, 1e10]}
    exclude: {dtype: float16, sharpness: 1e10}

  # One entry lost or counted twice must show among thousands. Row numbers go beyond 16 bits.
  - name: landmarks
    shapes:
      - {tokens: 7, kv_rows: 5000, top: [513, 2048, 2051], heads: 2, v_dim: 8, rope_dim: 8}
      - {tokens: 3, kv_rows: 70001, top: 4100, heads: 2, v_dim: 8, rope_dim: 0}
    params: {landmarks: true}

  # Nothing cancels, so a sum that is held in 16 bits stalls.
  - name: long_sum
    shapes: {tokens: 2, kv_rows: 8300, top: 8200, heads: 2, v_dim: 8, rope_dim: 8}
    params: {padding: none}
    values: positive

  # More tokens than the 65,535 of a launch grid's outer axes.
  - name: many_tokens
    shapes: {tokens: 301, kv_rows: 40, top: 3, heads: 1, v_dim: 8, rope_dim: 0}
    dtypes: bfloat16
    copies: 220

  - name: deepseek_values
    shapes: {<<: *deepseek, tokens: 2, kv_rows: 100, top: 64}
    dtypes: *halves
    values: [tiny, huge]

  - name: deepseek_calls
    shapes: {<<: *deepseek, tokens: 3}
    dtypes: *halves
    layouts: {all: padded}
    after: {}

  # Tensor parallelism leaves head counts that no tile of heads divides.
  - name: deepseek_sizes
    shapes: {<<: *deepseek, heads: [8, 17, 24, 96], top: [64, 100]}
    dtypes: *halves
    params: {sharpness: [1, 60]}
    expand: pairwise

  # A step that decodes, the start of a prompt, and a batch with padding tokens.
  - name: deepseek_batches
    shapes:
      - {<<: *deepseek, tokens: 2, kv_rows: 600, top: 512}
      - {<<: *deepseek, tokens: 67, kv_rows: 67, top: 16, heads: 8}
      - {<<: *deepseek, tokens: 4, kv_rows: 90, top: 512, heads: 64}
    dtypes: bfloat16
    params: {padding: [tail, empty]}

  - name: models
    tags: models
    shapes:
      - {<<: *deepseek, tokens: 2, kv_rows: 2100, top: 2048, heads: 128} # DeepSeek-V3.2
      - {<<: *deepseek, tokens: 3, kv_rows: 700, top: 640, heads: 64, rope_dim: 0} # DeepSeek-V4
    dtypes: *halves
    params: {scale: 0.135234}

  - name: spread
    tags: spread
    shapes: &spread {tokens: 9, kv_rows: 50, top: 21, heads: 6, v_dim: 32, rope_dim: 8}
    params:
      scale: [none, 0.37, 0.135234]
      landmarks: [false, true]
      padding: [mixed, empty, none, tail, head, scattered, gap]
      order: [shuffled, ascending, consecutive]
      unused_nan: [false, true]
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
    shapes: {<<: *deepseek, tokens: [1, 35], kv_rows: [1500, 131072], top: 2048, heads: [16, 128]}
    dtypes: *halves
    params: {scale: 0.135234, padding: [mixed, tail], landmarks: true}
    expand: pairwise

  # Over 2^31 elements of queries and of results.
  - name: huge
    level: full
    shapes: {<<: *deepseek, tokens: 61, heads: 128, top: 8}
    dtypes: bfloat16
    copies: 540

  - name: deepseek_full
    level: full
    shapes: *deepseek
    dtypes: *halves
    sweep: [edges, long, values, layouts, calls]

  - name: plain_full
    level: full
    shapes: {tokens: 23, kv_rows: 700, top: 200, heads: 8, v_dim: 128, rope_dim: 32}
    params: {padding: [mixed, tail]}
    seeds: [1, 2, 3]
    sweep: all
