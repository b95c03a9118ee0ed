op: kv_cache_write

cases:
  - name: basic
    level: smoke
    shapes: {tokens: 21, kv_heads: 3, head_dim: 64}
    params: {skipped: [false, true]}

  - name: general
    shapes: {tokens: 21, kv_heads: 3, head_dim: 32}
    params: {skipped: [false, true]}
    sweep: all

  - name: large_pages
    shapes: {tokens: 700, kv_heads: 2, head_dim: 8, block: [512, 528, 1024]}

  # Page numbers beyond 16 bits.
  - name: many_pages
    shapes: {tokens: 66000, kv_heads: 1, head_dim: 2, block: 1}

  - name: models
    tags: models
    shapes: {tokens: [1, 70], kv_heads: 8, head_dim: 128} # Llama 3 8B

  - name: models_full
    level: full
    tags: models
    shapes: {tokens: 8192, kv_heads: 8, head_dim: 128, block: [16, 256]} # Llama 3 8B
    params: {skipped: true}
    seeds: [1, 2]
