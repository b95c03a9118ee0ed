op: attention

# No two sizes are equal, so that a kernel cannot mix up its axes unseen.
x-small: &small {batch: 3, heads: 4, kv_heads: 2, seq_q: 13, seq_k: 21, head_dim: 16}
x-square: &square {batch: 2, heads: 6, kv_heads: 3, seq_q: 37, head_dim: 32}
x-tiled: &tiled {batch: 2, heads: 3, kv_heads: 1, seq_q: 75, seq_k: 141, head_dim: 16}

# Sinks, the log-sum-exp and a value width of its own. Few kernels take them all, so most cases have one alone.
x-softmax: &softmax {sinks: [none, near], return_lse: [false, true]}
x-extras: &extras {<<: *softmax, v_dim: [none, 32]}
x-neither: &neither {sinks: none, return_lse: false, v_dim: none}
x-both: &both {sinks: near, return_lse: true}
x-alone: &alone [*neither, *both, {sinks: near, v_dim: 32}, {return_lse: true, v_dim: 32}]
x-narrow: &narrow {batch: 2, heads: 4, kv_heads: 2, seq_q: 11, head_dim: 40}

cases:
  - name: basic
    level: smoke
    shapes: [{batch: 2, heads: 2, seq_q: 19, head_dim: 64}, *small]
    params: {causal: [false, true]}

  - name: options
    level: smoke
    shapes: *small
    expand: pairwise
    params: {causal: [false, true], window_left: [none, 5], alibi: [false, true], softcap: [none, 2.5]}

  - name: masked
    level: smoke
    shapes: *small
    params: {mask: [none, per_batch], bias: [none, full]}
    exclude: {mask: none, bias: none}

  - name: mindspeed_alibi
    level: smoke
    tags: upstream
    shapes: {batch: 2, heads: 4, seq_q: 256, head_dim: 8}
    dtypes: bfloat16
    params: {causal: true, alibi: true}

  # Each family of options is swept apart from the others: few kernels take them all.
  - name: plain
    shapes: *small
    params: {causal: [false, true], scale: [auto, 0.37]}
    sweep: all

  - name: square
    shapes: {batch: 2, heads: 3, seq_q: 37, head_dim: 32}
    params: {causal: [false, true]}
    sweep: [values, layouts]

  - name: both_long
    shapes: {batch: 1, heads: 2, kv_heads: 1, seq_q: [1, 2, 64, 128, 257, 520], head_dim: 16}
    params: {causal: [false, true]}

  # Whole tiles are skipped above the diagonal, and behind the window.
  - name: long_causal
    shapes: {batch: 1, heads: 1, seq_q: 1060, head_dim: 16}
    params: {causal: true, window_left: [none, 300]}
    exclude: {dtype: float32, window_left: 300}

  - name: decode
    shapes:
      - {batch: 3, heads: 8, kv_heads: [1, 2, 8], seq_q: 1, seq_k: [65, 600], head_dim: 64}
      - {batch: 2, heads: 4, kv_heads: 2, seq_q: [1, 3], seq_k: 4500, head_dim: 16}
    expand: pairwise
    params: {causal: [false, true]}
    backward: [true, false]

  - name: window
    shapes: [*square, *tiled, {batch: 1, heads: 2, seq_q: 70, seq_k: 33, head_dim: 16}]
    expand: pairwise
    params: {causal: [false, true], window_left: [-1, 0, 7, 64, 500], window_right: [-1, 0, 3, 40]}

  # A window that ends before the query: some rows, or all, see no key.
  - name: window_behind
    shapes: *square
    params: {causal: [false, true], window_left: 7, window_right: [-3, -8]}

  # A window that hides nothing is often dropped, and may take another option with it.
  - name: wide_window
    shapes: *small
    params: {causal: [false, true], window_left: 500, window_right: [-1, 0, 500]}

  - name: window_sizes
    shapes: *small
    params: {causal: [false, true], window_left: [6, 150]}
    sweep: [edges, long, calls]

  # Head counts that are no power of two have slopes of their own.
  - name: alibi
    shapes:
      - {batch: 2, heads: [1, 3, 5, 6, 12, 16], seq_q: 23, head_dim: 16}
      - {batch: 1, heads: 6, kv_heads: 2, seq_q: [1, 9], seq_k: [70, 2100], head_dim: 16}
      - {batch: 1, heads: 4, seq_q: 20, seq_k: 13, head_dim: 16}
    params: {causal: [false, true], alibi: true}
    expand: pairwise

  - name: alibi_views
    shapes: *small
    params: {causal: [false, true], alibi: true}
    layouts: {alibi_slopes: [stepped, offset]}
    expand: pairwise

  - name: softcap
    shapes: *small
    params: {causal: [false, true], softcap: [1.5, 30], sharpness: [1, 12]}
    sweep: [edges, long, calls]

  # The cap's tanh saturates, and its exponential form overflows.
  - name: softcap_saturated
    shapes: *square
    params: {causal: [false, true], softcap: 2, sharpness: 100}

  - name: fused_options
    shapes: [*square, *tiled, {batch: 2, heads: 4, kv_heads: 2, seq_q: 1, seq_k: 530, head_dim: 16}]
    expand: pairwise
    params: {causal: [false, true], window_left: [none, 9], window_right: [none, 4], alibi: [false, true], softcap: [none, 2.5]}

  # Every set of options in every dtype, on each path: a kernel may have code of its own for any of them.
  - name: option_sets
    shapes:
      - {batch: 2, heads: 3, kv_heads: 1, seq_q: 1, seq_k: 21, head_dim: 16}
      - {batch: 1, heads: 2, seq_q: 19, seq_k: 12, head_dim: 16}
      - {batch: 1, heads: 2, kv_heads: 1, seq_q: 2, seq_k: 1100, head_dim: 8}
    params: {causal: [false, true], window_left: [none, 5], alibi: [false, true], softcap: [none, 1.5]}
    exclude: [{seq_q: 1, causal: false}, {seq_q: 2, causal: false, window_left: 5}]

  - name: option_sets_with_tensors
    shapes: {batch: 2, heads: 3, kv_heads: 1, seq_q: 7, seq_k: 12, head_dim: 8}
    params:
      causal: [false, true]
      window_left: [none, 5]
      alibi: [false, true]
      softcap: [none, 1.5]
      mask: [none, per_batch]
      bias: [none, full]
    exclude: [{mask: none, bias: none}, {causal: true, window_left: 5}, {alibi: true, softcap: 1.5}]

  # A kernel may build a mask for the window, in place of the caller's.
  - name: window_with_tensors
    shapes: *small
    params: {causal: [false, true], window_left: 9, window_right: 3, mask: [none, shared], bias: [none, full]}
    exclude: {mask: none, bias: none}

  - name: mask
    shapes: *small
    params: {causal: [false, true], mask: [per_batch, keys, row], empty_rows: [false, true]}
    sweep: [edges, long, equal, calls]

  - name: bias
    shapes: *small
    params: {causal: [false, true], bias: [full, per_head, keys]}
    sweep: [edges, long]

  - name: mask_extents
    shapes: [*square, {batch: 2, heads: 4, kv_heads: 2, seq_q: [1, 5], seq_k: 530, head_dim: 16}]
    params: {mask: [full, per_batch, per_head, shared, keys, row], empty_rows: [false, true]}
    expand: pairwise

  - name: bias_extents
    shapes: *square
    params: {bias: [full, per_batch, per_head, shared, keys, row]}

  # One query past a whole number of tiles, on one KV head: such a tile may be run as a decode step.
  - name: past_a_tile
    shapes: {batch: 2, heads: 2, kv_heads: 1, seq_q: 129, seq_k: 65, head_dim: 16}
    params: {mask: [none, per_batch], bias: [none, per_head]}

  # A tile of queries, with columns beyond 16 bits.
  - name: far_tensors
    shapes: {batch: 1, heads: 1, seq_q: 17, seq_k: 33400, head_dim: 8}
    params: {mask: [none, shared], bias: [none, shared]}
    exclude: [{mask: none, bias: none}, {mask: shared, bias: shared}]
    backward: false

  - name: mask_views
    shapes: *small
    params: {mask: full}
    layouts: {mask: [transposed, permuted, stepped, padded, offset, expanded]}

  - name: bias_views
    shapes: *small
    params: {bias: full}
    layouts: {bias: [transposed, permuted, stepped, padded, offset, expanded]}

  - name: every_option
    shapes: [*small, *tiled]
    expand: pairwise
    params:
      causal: [false, true]
      scale: [auto, 0.11]
      window_left: [none, 9]
      alibi: [false, true]
      softcap: [none, 2.5]
      mask: [none, full, keys]
      bias: [none, full, per_head]

  # A softmax that is nearly one-hot, and scores whose exponentials overflow or all underflow.
  - name: peaked
    shapes: [*small, *tiled]
    params: {causal: [false, true], sharpness: 8}

  - name: extreme
    shapes: [*tiled, {batch: 1, heads: 2, seq_q: 3, seq_k: 2100, head_dim: 16}]
    dtypes: [float32, float16]
    params: {causal: [false, true], shift: [-120, 120]}

  - name: extreme_forward
    shapes: *tiled
    params: {causal: [false, true], sharpness: 60, shift: [0, -400]}
    backward: false

  # Scores below the finite values that kernels mask with, -1e4 to -1e9, and beyond float16.
  - name: finite_mask
    shapes: *square
    params: {causal: true, sharpness: [2e5, 1e10], mask: [none, shared]}
    exclude: {dtype: float16, sharpness: 1e10}
    backward: false

  - name: finite_mask_offset
    shapes: *square
    dtypes: float32
    params: {causal: [false, true], shift: -2e4, mask: [none, shared]}

  # More batch entries than the 65,535 of a launch grid's outer axes.
  - name: many_batches
    shapes: {batch: 301, heads: 1, seq_q: 2, head_dim: 8}
    copies: 220

  # Past the sweeps' ends: latent attention's head sizes, very many heads, a very long context.
  - name: far
    shapes:
      - {batch: 1, heads: 2, kv_heads: 1, seq_q: 5, seq_k: 19, head_dim: [320, 576]}
      - {batch: 1, heads: 272, kv_heads: [1, 136], seq_q: 3, head_dim: 8}
      - {batch: 1, heads: 1, seq_q: 1, seq_k: 66001, head_dim: 8}

  # Kernels are specialised by head size and group together, and split only long contexts.
  - name: serving
    shapes: {batch: 2, heads: 8, kv_heads: 1, seq_q: 1, seq_k: 8209, head_dim: [64, 128]}
    params: {causal: true}
    backward: false

  # Several tiles each way, at the head sizes that most kernels are built for.
  - name: training
    shapes: {batch: 1, heads: 2, kv_heads: 1, seq_q: 270, head_dim: [64, 128]}
    params: {causal: [false, true]}

  - name: models
    tags: models
    shapes:
      - {batch: 1, heads: 32, kv_heads: 8, seq_q: [1, 17], seq_k: 17, head_dim: 128} # Llama 3 8B, Mistral 7B
      - {batch: 1, heads: 28, kv_heads: 4, seq_q: [1, 17], seq_k: 17, head_dim: 128} # Qwen2.5 7B
      - {batch: 1, heads: 16, kv_heads: 8, seq_q: 17, head_dim: 256} # Gemma 2 9B
      - {batch: 1, heads: 12, seq_q: 40, head_dim: 64} # GPT-2
    params: {causal: true}

  # A few queries of a model's head size select a vector kernel, which finds its batch and its mask anew.
  - name: few_queries_views
    shapes: &few_queries {batch: 3, heads: 4, kv_heads: 2, seq_q: [1, 4], seq_k: 11, head_dim: [64, 128]}
    layouts: {all: [transposed, permuted, padded]}
    backward: false

  - name: few_queries_mask
    shapes: *few_queries
    params: {mask: [per_batch, per_head, keys]}
    backward: false

  - name: few_queries_bias
    shapes: *few_queries
    params: {bias: [per_batch, per_head, keys]}
    backward: false

  # With more queries than keys, a bound beyond the keys' count is still no reason to cap it there.
  - name: window_past_the_keys
    shapes: {batch: 1, heads: 2, seq_q: 20, seq_k: 6, head_dim: 16}
    params: {window_left: [2, 100], window_right: [8, 100]}

  # With nothing to attend to, the queries must not reach the result, however large their sum is.
  - name: no_keys
    shapes: {batch: 1, heads: 16, seq_q: 32, seq_k: 0, head_dim: 64}
    params: {shift: 120}
    values: huge
    dtypes: float16
    backward: false

  # The heads of a group add like terms to grad v, so a sum that is kept in 16 bits drifts or stalls.
  - name: group_gradient
    shapes: {batch: 1, heads: 600, kv_heads: 1, seq_q: 1, seq_k: 3, head_dim: 8}
    dtypes: [float16, bfloat16]
    params: {sharpness: 0.01}
    layouts: {grad: expanded}

  - name: spread
    tags: spread
    shapes: &spread {batch: 3, heads: 4, kv_heads: 2, seq_q: 13, seq_k: 21, head_dim: 16}
    params:
      causal: [false, true]
      scale: [none, 0.37, 0.11]
      window_left: [none, 5, 7]
      window_right: [none, -1, 0]
      alibi: [false, true]
      softcap: [none, 2.5, 1.5]
      mask: [none, full, per_batch, per_head, shared, keys, row]
      empty_rows: [false, true]
      bias: [none, full, per_batch, per_head, shared, keys, row]
      sinks: [none, near, far]
      return_lse: [false, true]
      v_dim: [none, 32, 128]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows
    backward: false

  - name: models_full
    level: full
    tags: models
    shapes:
      - {batch: 1, heads: 32, kv_heads: 8, seq_q: 2048, head_dim: 128} # Llama 3 8B
      - {batch: 4, heads: 64, kv_heads: 8, seq_q: 1, seq_k: 8192, head_dim: 128} # Llama 3 70B
      - {batch: 1, heads: 2, kv_heads: 1, seq_q: 8192, head_dim: 128}
    dtypes: [float16, bfloat16]
    params: {causal: true}

  - name: plain_full
    level: full
    shapes: {batch: 2, heads: 8, kv_heads: 2, seq_q: 200, seq_k: 333, head_dim: 64}
    params: {causal: [false, true], window_left: [none, 100]}
    seeds: [1, 2, 3]
    sweep: all

  # More batch entries than a launch grid's 65,535, and over 2^31 elements.
  - name: huge
    level: full
    shapes: {batch: 61, heads: 4, seq_q: 32, head_dim: 128}
    dtypes: float16
    copies: 2150
    backward: false

  - name: extras_basic
    level: smoke
    shapes: {batch: 2, heads: 4, kv_heads: 2, seq_q: 19, head_dim: 64}
    params: {<<: *extras, causal: true}
    exclude: *alone

  # A kernel may fold the scale into the sink, or work it out from the wrong width.
  - name: extras_plain
    shapes: *small
    params: {<<: *extras, scale: 0.37}
    exclude: *alone

  - name: extras_edges
    shapes:
      - {batch: 0, heads: 2, seq_q: 3, head_dim: 8}
      - {batch: 2, heads: 2, seq_q: 0, seq_k: 3, head_dim: 8}
      - {batch: 2, heads: 3, seq_q: 5, seq_k: 0, head_dim: 8}
      - {batch: 1, heads: 1, seq_q: 1, head_dim: 8}
    params: {<<: *extras, causal: true}
    exclude: *alone

  # A group's heads may become rows, and long keys are split. Without a backward, no sum need be stored.
  - name: extras_decode
    shapes:
      - {batch: 3, heads: 8, kv_heads: 2, seq_q: 1, seq_k: 65, head_dim: 16}
      - {batch: 2, heads: 4, kv_heads: 2, seq_q: 1, seq_k: 4200, head_dim: 8}
    params: {<<: *extras, causal: true}
    exclude: *alone
    backward: false

  # The window leaves whole splits of the keys with nothing in them.
  - name: softmax_empty_splits
    shapes: {batch: 1, heads: 4, kv_heads: 2, seq_q: 3, seq_k: 1100, head_dim: 8}
    params: {<<: *softmax, causal: true, window_left: 127}
    exclude: *alone

  # With no causal mask: just over a tile, a decode step, and many queries.
  - name: extras_unmasked
    shapes:
      - {batch: 2, heads: 2, kv_heads: 1, seq_q: 65, seq_k: 129, head_dim: 8}
      - {batch: 2, heads: 6, kv_heads: 2, seq_q: 1, seq_k: 300, head_dim: 8}
      - {batch: 1, heads: 2, seq_q: 2100, seq_k: 3, head_dim: 8}
    params: *extras
    exclude: *alone
    backward: false

  - name: softmax_whole_tiles
    shapes: {batch: 1, heads: 2, seq_q: 128, head_dim: 8}
    params: {<<: *softmax, causal: true}
    exclude: *alone
    backward: false

  - name: softmax_decode_window
    shapes: {batch: 2, heads: 4, kv_heads: 2, seq_q: 1, seq_k: 129, head_dim: 64}
    params: {<<: *softmax, causal: true, window_left: 127}
    exclude: *alone
    backward: false

  - name: softmax_window_both_sides
    shapes: *small
    params: {<<: *softmax, window_left: 4, window_right: 2}
    exclude: *alone
    backward: false

  - name: extras_tiled
    shapes: {batch: 1, heads: 2, kv_heads: 1, seq_q: 270, head_dim: 16}
    params: {<<: *extras, causal: true}
    exclude: *alone

  # Groups of one and of many heads, with as many queries as heads, and a large head size.
  - name: softmax_groups
    shapes: [{batch: 2, heads: 6, seq_q: 6, head_dim: 128}, {batch: 1, heads: 40, kv_heads: 2, seq_q: 3, head_dim: 16}]
    params: {<<: *softmax, causal: true}
    exclude: *alone
    backward: false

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

  - name: extras_mask
    shapes: *narrow
    params: {<<: *extras, mask: per_batch, empty_rows: true}
    exclude: *alone

  - name: extras_bias
    shapes: *narrow
    params: {<<: *extras, bias: full}
    exclude: *alone
    backward: false

  - name: extras_together
    shapes: *narrow
    params: {causal: true, softcap: 2.5, sinks: near, return_lse: [false, true], v_dim: 24}

  # A query that sees no key has -inf, or its sink: in a tile with others, in a whole tile, or with no keys at all.
  - name: softmax_blind_rows
    shapes: {batch: 1, heads: 3, kv_heads: 1, seq_q: 150, seq_k: 11, head_dim: 8}
    params: {<<: *softmax, causal: true}
    exclude: *neither

  - name: sinks_without_keys
    shapes: {batch: 2, heads: 3, seq_q: 5, seq_k: 0, head_dim: 8}
    params: *both

  - name: softmax_window_behind
    shapes: *narrow
    params: {<<: *softmax, causal: true, window_left: 7, window_right: -3}
    exclude: *alone
    backward: false

  # The sink is far from the row's largest score, so it must take part in the running maximum.
  - name: far_sinks
    shapes: {batch: 1, heads: 5, kv_heads: 1, seq_q: 9, seq_k: [5, 9], head_dim: 16}
    params: {causal: true, sinks: far, return_lse: [false, true]}
    exclude: {seq_k: 9, return_lse: false}

  - name: softmax_extreme
    shapes: &three_heads {batch: 1, heads: 3, seq_q: 37, head_dim: 16}
    dtypes: [float32, float16]
    params: {<<: *softmax, causal: true, shift: [-120, 120]}
    exclude: *alone

  - name: softmax_peaked
    level: full
    shapes: *three_heads
    params: {<<: *softmax, causal: true, sharpness: 8}
    exclude: *alone

  # Flat scores have little noise, so the sum of a long row shows whether it has lost bits.
  - name: lse_flat
    shapes: {batch: 1, heads: 2, seq_q: 100, seq_k: 160, head_dim: 8}
    params: {causal: true, sharpness: 0.01, return_lse: true}
    backward: false

  # The terms of a sink's gradient all have one sign, so that its error does not hide behind their noise.
  - name: sink_gradient
    shapes: {batch: 300, heads: 12, kv_heads: 1, seq_q: 1, seq_k: 3, head_dim: 8}
    params: {causal: true, sinks: near}
    values: positive
    layouts: {grad: expanded}

  - name: extras_views
    shapes: *narrow
    params: {<<: *extras, causal: true}
    exclude: *alone
    layouts: {all: padded}

  # Tokens before heads, as models hold them.
  - name: extras_tokens_first
    shapes: *narrow
    params: {<<: *extras, causal: true}
    exclude: *alone
    layouts: {all: permuted}
    backward: false

  - name: sink_views
    shapes: *narrow
    params: {causal: true, sinks: near}
    layouts: {sinks: stepped, grad: permuted}

  - name: extras_calls
    shapes: *small
    params: {<<: *extras, causal: true}
    exclude: *alone
    after: {}
    backward: false

  # A plan that is kept by shape was made without the option.
  - name: sinks_switched_on
    shapes: *small
    params: {causal: true, sinks: near}
    after: {sinks: none}
    backward: false

  # On and off the tiles, over several of them, and equal to the number of keys.
  - name: value_widths
    shapes: {batch: 2, heads: 2, kv_heads: 1, seq_q: 19, head_dim: 64}
    params: {causal: true, v_dim: [1, 19, 72, 128, 264]}

  # Kernels choose their tiles by both widths, and may store one tensor with the other's.
  - name: width_pairs
    shapes: {batch: 1, heads: 2, seq_q: 9, head_dim: [32, 96, 128, 192, 256]}
    params: {causal: true, v_dim: [16, 48, 64, 96, 160, 256]}

  - name: sink_models
    tags: models
    shapes:
      - {batch: 1, heads: 64, kv_heads: 8, seq_q: 5, head_dim: 64} # gpt-oss
      - {batch: 1, heads: 3, kv_heads: 1, seq_q: 200, head_dim: 64} # Past its window
    params: {causal: true, window_left: 127, sinks: near}

  - name: softmax_wide_heads
    shapes: {batch: 1, heads: 3, kv_heads: 1, seq_q: 5, seq_k: 9, head_dim: 512}
    params: {<<: *softmax, causal: true}
    exclude: *alone
    backward: false

  - name: sinks_with_narrower_values
    shapes: {batch: 1, heads: 4, kv_heads: 1, seq_q: 5, seq_k: 19, head_dim: 192}
    params: {causal: true, window_left: 7, sinks: near, v_dim: 128}

  - name: latent_models
    tags: models
    shapes: {batch: 1, heads: 2, seq_q: 70, head_dim: 192} # DeepSeek-V3's widths
    params: {causal: true, return_lse: [false, true], v_dim: 128}

  - name: absorbed_latent_models
    tags: models
    shapes: {batch: 1, heads: 16, kv_heads: 1, seq_q: 2, seq_k: 19, head_dim: 576} # DeepSeek-V3
    params: {causal: true, v_dim: 512}
    backward: false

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
    shapes: [*narrow, *tiled]
    params: {<<: *extras, causal: [false, true], window_left: [none, 5], alibi: [false, true], softcap: [none, 1.5]}
    exclude: *neither

  - name: sink_models_full
    level: full
    tags: models
    shapes: {batch: 1, heads: 64, kv_heads: 8, seq_q: 1024, head_dim: 64} # gpt-oss
    dtypes: [float16, bfloat16]
    params: {causal: true, window_left: [none, 127], sinks: near}

  - name: latent_models_full
    level: full
    tags: models
    shapes: {batch: 1, heads: 16, seq_q: 2048, head_dim: 192} # DeepSeek-V3, on one of 8 ranks
    dtypes: [float16, bfloat16]
    params: {causal: true, return_lse: [false, true], v_dim: 128}
