op: attention_varlen

x-small: &small {sequences: 5, heads: 4, kv_heads: 2, seq_q: 13, seq_k: 21, head_dim: 16}
x-square: &square {sequences: 3, heads: 6, kv_heads: 3, seq_q: 37, head_dim: 32}
x-tiled: &tiled {sequences: 3, heads: 3, kv_heads: 1, seq_q: 75, seq_k: 141, head_dim: 16}

cases:
  - name: basic
    level: smoke
    shapes: [{sequences: 3, heads: 2, seq_q: 19, head_dim: 64}, *small]
    params: {causal: [false, true]}
    expand: pairwise

  - name: plain
    shapes: *small
    params: {causal: [false, true], scale: [auto, 0.37]}
    sweep: all

  - name: lengths
    shapes: [*small, *square, {sequences: 4, heads: 2, seq_q: 140, head_dim: 16}]
    params: {causal: [false, true], lengths: [ragged, unrelated, equal, no_queries, no_keys, empty]}
    expand: pairwise

  # Empty sequences beside the sizes that select a decode path.
  - name: empty_edges
    shapes: {sequences: [2, 5], heads: 4, kv_heads: [1, 2, 4], seq_q: [1, 2], seq_k: [1, 21], head_dim: 16}
    params: {causal: [false, true], lengths: [no_queries, no_keys, empty]}
    expand: pairwise

  - name: empty_decode
    shapes: {sequences: 5, heads: 4, kv_heads: [2, 4], seq_q: 1, seq_k: 21, head_dim: 16}
    params: {causal: [false, true], lengths: no_queries}

  - name: equal_totals
    shapes: *square
    params: {causal: [false, true], lengths: rotated}

  - name: causal_window
    shapes: *small
    params: {causal: true, window_left: 7, window_right: 3}

  - name: both_long
    shapes: {sequences: 2, heads: 1, seq_q: [128, 390], head_dim: 16}
    params: {causal: [false, true]}

  - name: window
    shapes: [*square, *tiled]
    params: {causal: [false, true], window_left: [-1, 0, 7, 64], window_right: [-1, 0, 3], lengths: [ragged, unrelated]}
    expand: pairwise

  - name: window_behind
    shapes: *square
    params: {causal: [false, true], window_left: 7, window_right: [-3, -8]}

  # A window that hides nothing is often dropped, and may take another option with it.
  - name: wide_window
    shapes: *small
    params: {causal: [false, true], window_left: 500, window_right: [-1, 0, 500]}

  - name: alibi
    shapes:
      - {sequences: 3, heads: [3, 5, 12], seq_q: 23, head_dim: 16}
      - {sequences: 3, heads: 6, kv_heads: 2, seq_q: [1, 9], seq_k: [30, 1100], head_dim: 16}
    params: {causal: [false, true], alibi: true}
    layouts: {alibi_slopes: [contiguous, stepped]}
    expand: pairwise

  - name: softcap
    shapes: [*small, *square]
    params: {causal: [false, true], softcap: [1.5, 30], sharpness: [1, 12, 100]}
    exclude: {softcap: 30, sharpness: 100}
    expand: pairwise

  - name: fused_options
    shapes: [*small, *tiled, {sequences: 3, heads: 4, kv_heads: 2, seq_q: 2, seq_k: 1100, head_dim: 16}]
    params:
      causal: [false, true]
      window_left: [none, 9]
      alibi: [false, true]
      softcap: [none, 2.5]
      lengths: [ragged, no_queries, no_keys]
    expand: pairwise

  # Every set of options in every dtype: a kernel may have code of its own for any of them.
  - name: option_sets
    shapes:
      - {sequences: 2, heads: 3, kv_heads: 1, seq_q: 9, seq_k: 14, head_dim: 16}
      - {sequences: 2, heads: 1, seq_q: 3, seq_k: 600, head_dim: 8}
    params: {causal: [false, true], window_left: [none, 5], alibi: [false, true], softcap: [none, 1.5]}

  - name: option_changes
    shapes: *small
    params: {window_left: [none, 5], alibi: [false, true], softcap: [none, 2.5], lengths: [ragged, unrelated]}
    sweep: calls

  - name: peaked
    shapes: *tiled
    params: {causal: [false, true], sharpness: 8}

  - name: extreme
    shapes: *tiled
    dtypes: [float32, float16]
    params: {causal: [false, true], shift: [-120, 120]}

  - name: finite_mask
    shapes: *square
    params: {causal: true, sharpness: [60, 2e5, 1e10]}
    exclude: {dtype: float16, sharpness: 1e10}
    backward: false

  # Past the sweeps' ends: very many sequences, latent attention's head size.
  - name: far
    shapes: [{sequences: 1030, heads: 1, seq_q: 3, head_dim: 8}, {sequences: 2, heads: 1, seq_q: 9, head_dim: 576}]

  # Kernels are specialised by head size and group together, and split only long contexts.
  - name: serving
    shapes: {sequences: 2, heads: 8, kv_heads: 1, seq_q: 1, seq_k: 4113, head_dim: 128}
    params: {causal: true}
    backward: false

  # Several tiles each way, at the head sizes that most kernels are built for.
  - name: training
    shapes: {sequences: 2, heads: 2, kv_heads: 1, seq_q: 150, head_dim: [64, 128]}
    params: {causal: true}

  - name: models
    tags: models
    shapes:
      - {sequences: 2, heads: 32, kv_heads: 8, seq_q: 11, head_dim: 128} # Llama 3 8B
      - {sequences: 2, heads: 28, kv_heads: 4, seq_q: 11, head_dim: 128} # Qwen2.5 7B
    params: {causal: true}

  - name: models_full
    level: full
    tags: models
    shapes: {sequences: 4, heads: 32, kv_heads: 8, seq_q: 1024, head_dim: 128} # Llama 3 8B
    dtypes: [float16, bfloat16]
    params: {causal: true}

  - name: plain_full
    level: full
    shapes: {sequences: 4, heads: 8, kv_heads: 2, seq_q: 150, seq_k: 233, head_dim: 64}
    params: {causal: [false, true], lengths: [ragged, unrelated]}
    seeds: [1, 2, 3]
    sweep: all
