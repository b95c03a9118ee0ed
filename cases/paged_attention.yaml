op: paged_attention

x-small: &small {batch: 5, heads: 6, kv_heads: 2, seq: 43, head_dim: 32}

cases:
  - name: basic
    level: smoke
    shapes:
      - {batch: 3, heads: 4, kv_heads: 2, seq: 43, head_dim: 64}
      - {batch: 2, heads: 4, kv_heads: 2, seq: 300, head_dim: 64, block: [128, 256]}

  - name: plain
    shapes: *small
    params: {scale: [auto, 0.37]}
    sweep: all

  # Some kernels take no smaller page.
  - name: large_blocks
    shapes: {batch: 3, heads: 2, kv_heads: 1, seq: 300, head_dim: 32, block: 256}
    dtypes: [float16, bfloat16]
    params: {window_left: [none, 20], alibi: [false, true]}
    sweep: [values, layouts, calls]

  - name: options
    shapes: *small
    params: {window_left: [none, 0, 20], alibi: [false, true], softcap: [none, 2.5]}
    sweep: [edges, long, calls]

  # Every set of options in every dtype: a kernel may have code of its own for any of them.
  - name: option_sets
    shapes:
      - {batch: 3, heads: 3, kv_heads: 1, seq: 43, head_dim: 32}
      - {batch: 2, heads: 2, kv_heads: 1, seq: 1100, head_dim: 16}
    params: {window_left: [none, 20], alibi: [false, true], softcap: [none, 1.5]}

  - name: softcap
    shapes: {batch: 3, heads: 2, seq: 43, head_dim: 32}
    params: {softcap: [2, 30], sharpness: [12, 100]}

  - name: one_option
    shapes: [*small, {batch: 3, heads: 12, kv_heads: 4, seq: 600, head_dim: 16, block: [16, 128, 256]}]
    params: {window_left: [none, 100, 15], window_right: [none, 0], alibi: [false, true], softcap: [none, 2.5]}
    exclude: [{window_left: [15, 100], alibi: true}, {window_left: [15, 100], softcap: 2.5}, {alibi: true, softcap: 2.5}]
    expand: pairwise

  - name: alibi_views
    shapes: *small
    params: {alibi: true}
    layouts: {alibi_slopes: [contiguous, stepped]}

  - name: extreme
    shapes: [*small, {batch: 3, heads: 2, seq: 1300, head_dim: 16}]
    params: {sharpness: [1, 8, 60], shift: [0, -120, 120], softcap: [none, 2]}
    exclude: {softcap: 2, shift: [-120, 120]}
    expand: pairwise

  # Signed values average out over a long sequence, to less than rounding a shifted score can move them.
  - name: extreme_positive
    shapes: {batch: 3, heads: 2, seq: 1300, head_dim: 16}
    params: {shift: [-120, 120]}
    values: positive

  # Scores below the finite values that kernels mask with, and beyond float16.
  - name: finite_mask
    shapes: {batch: 9, heads: 4, seq: 7, head_dim: 32}
    params: {sharpness: [2e5, 1e10], window_left: [none, 1]}
    exclude: {dtype: float16, sharpness: 1e10}

  # Past the sweeps' ends: large pages, latent attention's head size, a very long context.
  - name: far
    shapes:
      - {batch: 2, heads: 2, kv_heads: 1, seq: 2300, head_dim: 16, block: [512, 1024]}
      - {batch: 2, heads: 2, kv_heads: 1, seq: 9000, head_dim: 16, block: 256}
      - {batch: 2, heads: 2, kv_heads: 1, seq: 43, head_dim: 576}
      - {batch: 1, heads: 1, seq: 66001, head_dim: 8}
      - {batch: 2100, heads: 1, seq: 5, head_dim: 8}

  # Kernels are specialised by head size and group together, and split only long contexts.
  - name: serving
    shapes: {batch: 2, heads: 8, kv_heads: 1, seq: 8209, head_dim: 128}

  # Hybrid models size a page to their other state, so that it is no whole number of tiles.
  - name: uneven_pages
    shapes: {batch: 3, heads: 2, kv_heads: 1, seq: 1200, head_dim: 16, block: [48, 528]}

  # Page numbers beyond 16 bits.
  - name: many_pages
    shapes: {batch: 70, heads: 1, seq: 1000, head_dim: 8, block: 1}

  - name: models
    tags: models
    shapes:
      - {batch: 2, heads: 32, kv_heads: 8, seq: 70, head_dim: 128} # Llama 3 8B
      - {batch: 2, heads: 28, kv_heads: 4, seq: 70, head_dim: 128} # Qwen2.5 7B
      - {batch: 2, heads: 16, kv_heads: 8, seq: 70, head_dim: 256} # Gemma 2 9B

  - name: models_full
    level: full
    tags: models
    shapes:
      - {batch: 16, heads: 32, kv_heads: 8, seq: 2048, head_dim: 128, block: [16, 256]} # Llama 3 8B
      - {batch: 1, heads: 8, kv_heads: 1, seq: 131072, head_dim: 128}
    dtypes: [float16, bfloat16]

  - name: many_pages_full
    level: full
    shapes: {batch: 260, heads: 1, seq: 4096, head_dim: 64}
    dtypes: [float16, bfloat16]

  - name: plain_full
    level: full
    shapes: {batch: 7, heads: 8, kv_heads: 2, seq: 700, head_dim: 64, block: [16, 256]}
    seeds: [1, 2, 3]
    sweep: all
