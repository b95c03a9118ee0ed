op: qk_norm_rope

x-styles: &styles {interleaved: [false, true]}

cases:
  - name: basic
    level: smoke
    shapes: {tokens: 5, heads: 4, kv_heads: 2, head_dim: 64}
    params: *styles

  - name: partial_basic
    level: smoke
    shapes: {tokens: 5, heads: 4, kv_heads: 2, head_dim: 64, rotary_dim: 32}
    values: small

  # A usual eps is too small to show in 16 bits, on a path that loses it.
  - name: general
    shapes: {tokens: 7, heads: 6, kv_heads: 2, head_dim: 32}
    params: {eps: [1e-6, 0.1], interleaved: [false, true]}
    sweep: [edges, calls]

  - name: equal
    shapes: {tokens: 8, heads: 8, head_dim: 8}
    params: *styles

  # On and off vector widths, and counts that do not fill a tile.
  - name: odd
    shapes:
      - {tokens: 17, heads: 7, kv_heads: [1, 7], head_dim: 64}
      - {tokens: 64, heads: 15, kv_heads: 3, head_dim: 32}
      - {tokens: 3, heads: 6, kv_heads: 2, head_dim: [18, 36, 80, 96, 192]}
    params: *styles
    expand: pairwise

  # Most kernels take only a few head sizes, and some only one style.
  - name: usual
    shapes: {tokens: 5, heads: 6, kv_heads: 2, head_dim: 128}
    params: *styles
    sweep: values

  - name: layouts
    shapes: {tokens: 5, heads: 6, kv_heads: 2, head_dim: 64}
    layouts: [transposed, stepped, padded, offset]

  - name: partial
    shapes: {tokens: 5, heads: 6, kv_heads: 2, head_dim: [64, 128], rotary_dim: [16, 24, 48]}
    params: *styles
    expand: pairwise

  - name: partial_layouts
    shapes: {tokens: 5, heads: 6, kv_heads: 2, head_dim: 64, rotary_dim: 32}
    params: *styles
    layouts: {all: [transposed, padded]}

  # The statistic is far below eps, near it, and far above it.
  - name: eps
    shapes: {tokens: 5, heads: 4, kv_heads: 2, head_dim: 64}
    params: {eps: [1e-8, 1e-5]}
    values: [small, tiny]

  # Decoding has paths of its own.
  - name: one_token
    shapes: {tokens: 1, heads: 8, kv_heads: 2, head_dim: 128, rotary_dim: [128, 64]}
    params: *styles

  - name: one_token_layouts
    shapes: {tokens: 1, heads: 4, kv_heads: 1, head_dim: 128}
    layouts: {all: [padded, stepped]}

  # Heads of 256 take the widest vectors, and a quarter or a half of them turns.
  - name: wide_heads
    shapes: {tokens: 9, heads: 3, kv_heads: 1, head_dim: 256, rotary_dim: [256, 128, 64]}
    params: *styles

  - name: partial_values
    shapes: {tokens: 5, heads: 4, kv_heads: 2, head_dim: 128, rotary_dim: 64}
    params: *styles
    values: [small, huge, zero_rows]
    expand: pairwise

  # Each axis long in turn, ending inside a tile of tokens or heads.
  - name: long
    shapes:
      - {tokens: [129, 385], heads: 3, kv_heads: 1, head_dim: 64}
      - {tokens: 65, heads: 4, kv_heads: 1, head_dim: 128}
      - {tokens: 4097, heads: 2, kv_heads: 1, head_dim: 8}
      - {tokens: 3, heads: 258, kv_heads: [2, 129], head_dim: 64}
      - {tokens: 3, heads: 2, kv_heads: 1, head_dim: 512}
      - {tokens: 3, heads: 2, kv_heads: 1, head_dim: 778, rotary_dim: 64}

  # Past about 10,000 heads in all, kernels give several heads to one warp.
  - name: prefill
    shapes: {tokens: 7, heads: 32, kv_heads: 4, head_dim: 128, rotary_dim: [128, 64]}
    params: *styles
    copies: 43

  - name: long_prefill
    shapes: {tokens: 37, heads: 2, kv_heads: 1, head_dim: 128}
    copies: 223

  # More tokens than the 65,535 of a launch grid's outer axes.
  - name: many_tokens
    shapes: {tokens: 301, heads: 2, kv_heads: 1, head_dim: 8}
    copies: 220

  - name: models
    tags: models
    shapes:
      - {tokens: 3, heads: [16, 40, 64], kv_heads: 8, head_dim: 128} # Qwen3 0.6B, 14B, 32B
      - {tokens: 3, heads: 8, kv_heads: 4, head_dim: 256} # Gemma 3 4B
      - {tokens: 3, heads: 96, kv_heads: 8, head_dim: 128, rotary_dim: 64} # GLM-4.5
      - {tokens: 3, heads: 16, kv_heads: 2, head_dim: 256, rotary_dim: 64} # Qwen3-Next

  - name: spread
    tags: spread
    shapes: &spread {tokens: 7, heads: 6, kv_heads: 2, head_dim: 32}
    params: {eps: [1e-6, 0.1, 1e-8], interleaved: [false, true]}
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
    shapes: {tokens: 67, heads: 12, kv_heads: 4, head_dim: 128, rotary_dim: [128, 64]}
    params: {eps: [1e-6, 0.1], interleaved: [false, true]}
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {tokens: 4096, heads: 32, kv_heads: 8, head_dim: 128, rotary_dim: [128, 64]} # Qwen3 8B
    params: *styles
    expand: pairwise

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {tokens: 231, heads: 32, kv_heads: 8, head_dim: 128}
    dtypes: float16
    copies: 1540
