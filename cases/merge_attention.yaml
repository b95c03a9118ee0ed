op: merge_attention

x-small: &small {tokens: 7, heads: 5, head_dim: 32}

cases:
  - name: basic
    level: smoke
    shapes: {tokens: 7, heads: 4, head_dim: 64}
    params: {empty: [none, heads]}

  - name: general
    shapes: *small
    params: {empty: [none, heads]}
    sweep: [edges, calls]

  - name: values
    shapes: *small
    values: [tiny, huge, outliers, uneven_rows, zero_rows]

  # On and off vector widths and tiles, equal, and each axis long in turn.
  - name: sizes
    shapes:
      - {tokens: 17, heads: 3, head_dim: [3, 36, 80]}
      - {tokens: 8, heads: 8, head_dim: 8}
      - {tokens: 3, heads: 17, head_dim: [96, 127, 192]}
      - {tokens: [385, 2051, 8193], heads: 2, head_dim: 8}
      - {tokens: 2, heads: 261, head_dim: 8}
      - {tokens: 3, heads: 2, head_dim: [576, 1160]}

  # Latent attention leaves its values as slices of wider heads, and flash attention its lse head first.
  - name: one_view
    shapes: *small
    layouts: [transposed, padded]

  - name: all_views
    shapes: *small
    layouts: {all: [permuted, stepped, padded, offset, expanded]}

  - name: head_first
    shapes: [*small, {tokens: 1, heads: 5, head_dim: 32}, {tokens: 7, heads: 1, head_dim: 32}]
    params: {empty: heads}
    layouts: {out_b: permuted, lse_a: transposed, lse_b: transposed}

  # An empty part is often a plain copy of the other, with strides and a tail of its own.
  - name: empty_views
    shapes: {tokens: 7, heads: 3, head_dim: 76}
    params: {empty: tokens}
    layouts: {out_a: [contiguous, padded], out_b: [contiguous, padded]}

  # A prefix of no keys, and a batch in which only some requests have one.
  - name: empty
    shapes: [*small, {tokens: 1, heads: 8, head_dim: 128}]
    params: {empty: [tokens, a, b]}
    expand: pairwise

  # exp of an lse, or of the difference of two, leaves float32.
  - name: extreme
    shapes: {tokens: 13, heads: 5, head_dim: 16}
    params: {spread: [0.01, 8, 60, 1e4], shift: [0, -120, 120], empty: [none, heads]}
    expand: pairwise

  - name: far_apart
    shapes: {tokens: 13, heads: 5, head_dim: 16}
    params: {spread: 100}

  # Kernels that let a finite value, such as -5e4, stand for -inf lose what is below it.
  - name: far_from_zero
    shapes: {tokens: 13, heads: 5, head_dim: 16}
    params: {shift: [-1e5, 1e5]}

  # Many values of one sign show a small error best.
  - name: precision
    shapes: {tokens: 40, heads: 12, head_dim: 24}
    values: [positive, offset]

  # Past 2^16 tokens, and past 2^16 rows with few tokens.
  - name: many_rows
    shapes: [{tokens: 301, heads: 1, head_dim: 8}, {tokens: 5, heads: 64, head_dim: 8}]
    params: {empty: heads}
    copies: 220

  - name: models
    tags: models
    shapes:
      - {tokens: 9, heads: 32, head_dim: 128} # Llama 3 8B
      - {tokens: 5, heads: 64, head_dim: 64} # gpt-oss
      - {tokens: 5, heads: 16, head_dim: [256, 512]} # Qwen3-Next; DeepSeek-V3's decode on 8 ranks
      - {tokens: 5, heads: 128, head_dim: 128} # DeepSeek-V3
    params: {empty: [none, tokens]}
    expand: pairwise

  - name: spread
    tags: spread
    shapes: &spread {tokens: 7, heads: 5, head_dim: 32}
    params: {spread: [2, 0.01, 8], empty: [none, heads, tokens, a, b]}
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows

  - name: general_full
    level: full
    shapes: {tokens: 131, heads: 12, head_dim: 128}
    params: {empty: [none, heads, tokens], spread: [2, 60]}
    seeds: [1, 2, 3]
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: [{tokens: 4096, heads: 32, head_dim: 128}, {tokens: 256, heads: 128, head_dim: 512}]
    params: {empty: tokens}

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {tokens: 57, heads: 32, head_dim: 128}
    dtypes: float16
    copies: 9300
