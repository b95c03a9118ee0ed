op: attention_varlen

x-small: &small {sequences: 5, heads: 4, kv_heads: 2, seq_q: 13, seq_k: 21, head_dim: 16}
x-square: &square {sequences: 3, heads: 6, kv_heads: 3, seq_q: 37, head_dim: 32}
x-tiled: &tiled {sequences: 3, heads: 3, kv_heads: 1, seq_q: 75, seq_k: 141, head_dim: 16}

# Sinks, the log-sum-exp and a value width of its own. Few kernels take them all, so most cases have one alone.
x-softmax: &softmax {sinks: [none, near], return_lse: [false, true]}
x-extras: &extras {<<: *softmax, v_dim: [none, 32]}
x-neither: &neither {sinks: none, return_lse: false, v_dim: none}
x-both: &both {sinks: near, return_lse: true}
x-alone: &alone [*neither, *both, {sinks: near, v_dim: 32}, {return_lse: true, v_dim: 32}]
x-narrow: &narrow {sequences: 2, heads: 4, kv_heads: 2, seq_q: 11, head_dim: 40}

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

  - name: spread
    tags: spread
    shapes: &spread {sequences: 5, heads: 4, kv_heads: 2, seq_q: 13, seq_k: 21, head_dim: 16}
    params:
      causal: [false, true]
      scale: [none, 0.37]
      window_left: [none, 7, 5]
      window_right: [none, 3, -1]
      alibi: [false, true]
      softcap: [none, 1.5, 2.5]
      lengths: [ragged, unrelated, rotated, equal, no_queries, no_keys, empty]
      sinks: [none, near, far]
      return_lse: [false, true]
      v_dim: [none, 32, 24]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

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

  - name: extras_basic
    level: smoke
    shapes: {sequences: 2, heads: 4, kv_heads: 2, seq_q: 19, head_dim: 64}
    params: {<<: *extras, causal: true}
    exclude: *alone

  - name: extras_plain
    shapes: &uneven {sequences: 3, heads: 3, seq_q: 11, seq_k: 14, head_dim: 16}
    params: {<<: *extras, scale: 0.37}
    exclude: *alone
    layouts: {all: padded}
    backward: false

  # A query with no key has -inf, or its sink. A sequence with no query must not shift the others' rows.
  - name: softmax_lengths
    shapes: {sequences: 3, heads: 4, kv_heads: 2, seq_q: 14, seq_k: 9, head_dim: 16}
    params: {<<: *softmax, causal: true, lengths: [unrelated, no_queries, no_keys]}
    exclude: [*neither, {<<: *both, lengths: [unrelated, no_queries]}]

  - name: softmax_empty_sequences
    shapes: {sequences: 5, heads: 4, kv_heads: 2, seq_q: 9, head_dim: 8}
    params: {<<: *softmax, causal: true, lengths: empty}
    exclude: *alone
    backward: false

  # One token, many sequences, and many queries.
  - name: softmax_sizes
    shapes:
      - {sequences: 1, heads: 1, seq_q: 1, head_dim: 8}
      - {sequences: 35, heads: 2, seq_q: 3, head_dim: 8}
      - {sequences: 2, heads: 2, seq_q: 1100, seq_k: 3, head_dim: 8}
    params: *softmax
    exclude: *alone
    backward: false

  - name: v_dim_lengths
    shapes: *uneven
    params: {causal: true, lengths: no_keys, v_dim: 32}

  # One query for each sequence: a group's heads may become rows, and long keys are split.
  - name: extras_decode
    shapes: {sequences: 3, heads: 4, kv_heads: 2, seq_q: 1, seq_k: [21, 2100], head_dim: 8}
    params: {<<: *extras, causal: true}
    exclude: *alone
    backward: false

  # The window leaves whole splits of the keys with nothing in them.
  - name: softmax_empty_splits
    shapes: {sequences: 2, heads: 2, kv_heads: 1, seq_q: 3, seq_k: 1100, head_dim: 8}
    params: {<<: *softmax, causal: true, window_left: 127}
    exclude: *alone
    backward: false

  - name: extras_tiled
    shapes: {sequences: 2, heads: 2, kv_heads: 1, seq_q: 150, head_dim: 16}
    params: {<<: *extras, causal: true}
    exclude: *alone

  - name: extras_window
    shapes: *narrow
    params: {<<: *extras, causal: true, window_left: 5}
    exclude: *alone

  - name: extras_alibi
    shapes: *narrow
    params: {<<: *extras, causal: true, alibi: true}
    exclude: *alone
    backward: false

  - name: extras_softcap
    shapes: *narrow
    params: {<<: *extras, causal: true, softcap: 1.5}
    exclude: *alone

  - name: extras_together
    shapes: *narrow
    params: {<<: *both, causal: true, softcap: 2.5, v_dim: 24}

  # The sink is far from the row's largest score, so it must take part in the running maximum.
  - name: far_sinks
    shapes: {sequences: 2, heads: 5, kv_heads: 1, seq_q: 9, seq_k: 5, head_dim: 16}
    params: {causal: true, sinks: far, return_lse: [false, true]}

  # Flat scores have little noise, so the sum of a long row shows whether it has lost bits.
  - name: lse_flat
    shapes: {sequences: 2, heads: 2, seq_q: 60, seq_k: 160, head_dim: 8}
    params: {causal: true, sharpness: 0.01, return_lse: true}
    backward: false

  # The terms of a sink's gradient all have one sign, so that its error does not hide behind their noise.
  - name: sink_gradient
    shapes: {sequences: 2, heads: 12, kv_heads: 1, seq_q: 40, head_dim: 8}
    params: {causal: true, sinks: near}
    values: positive
    layouts: {grad: expanded}

  - name: softmax_extreme
    shapes: *narrow
    dtypes: [float32, float16]
    params: {<<: *softmax, causal: true, shift: -120}
    exclude: *alone

  - name: sink_views
    shapes: *narrow
    params: {causal: true, sinks: near}
    layouts: {sinks: stepped}

  - name: softmax_calls
    shapes: *uneven
    params: {<<: *softmax, causal: true}
    exclude: *alone
    after: {}
    backward: false

  - name: value_widths
    shapes: {sequences: 2, heads: 2, kv_heads: 1, seq_q: 13, head_dim: 64}
    params: {causal: true, v_dim: [19, 264]}

  # Kernels choose their tiles by both widths, and may store one tensor with the other's.
  - name: width_pairs
    shapes: {sequences: 2, heads: 1, seq_q: 9, head_dim: [96, 128, 256]}
    params: {causal: true, v_dim: [48, 64, 96, 160]}

  - name: sink_models
    tags: models
    shapes: {sequences: 2, heads: 64, kv_heads: 8, seq_q: 5, head_dim: 64} # gpt-oss
    params: {causal: true, window_left: 127, sinks: near}

  - name: latent_models
    tags: models
    shapes: {sequences: 2, heads: 2, seq_q: 37, head_dim: 192} # DeepSeek-V3's widths
    params: {causal: true, return_lse: [false, true], v_dim: 128}

  - name: sinks_full
    level: full
    shapes: *small
    params: {causal: [false, true], sinks: near}
    sweep: all

  - name: lse_full
    level: full
    shapes: *small
    params: {causal: [false, true], return_lse: true}
    sweep: all

  - name: v_dim_full
    level: full
    shapes: *small
    params: {causal: [false, true], v_dim: [8, 24]}
    sweep: all

  - name: extra_sets_full
    level: full
    shapes: *tiled
    params: {<<: *extras, causal: [false, true], window_left: [none, 5], softcap: [none, 1.5], lengths: [ragged, unrelated]}
    exclude: *neither

  - name: sink_models_full
    level: full
    tags: models
    shapes: {sequences: 3, heads: 64, kv_heads: 8, seq_q: 600, head_dim: 64} # gpt-oss
    dtypes: [float16, bfloat16]
    params: {causal: true, window_left: [none, 127], sinks: near}

  - name: latent_models_full
    level: full
    tags: models
    shapes: {sequences: 4, heads: 16, seq_q: 1024, head_dim: 192} # DeepSeek-V3, on one of 8 ranks
    dtypes: [float16, bfloat16]
    params: {causal: [false, true], return_lse: true, v_dim: 128}
