op: paged_attention

x-small: &small {batch: 5, heads: 6, kv_heads: 2, seq: 43, head_dim: 32}

# Sinks, the log-sum-exp and 8-bit caches. Few kernels take them all, so most cases have one alone.
x-softmax: &softmax {sinks: [none, near], return_lse: [false, true]}
x-extras: &extras {<<: *softmax, k_scale: [none, 0.03], v_scale: [none, 0.008]}
x-fp8: &fp8 {k_scale: 0.011, v_scale: 0.017}
x-neither: &neither {sinks: none, return_lse: false, k_scale: none}
x-both: &both {sinks: near, return_lse: true}
x-lone-k: &lone_k {k_scale: 0.03, v_scale: none}
x-lone-v: &lone_v {k_scale: none, v_scale: 0.008}
x-any: &any [*neither, *lone_k, *lone_v]
x-alone: &alone [*neither, *lone_k, *lone_v, *both, {sinks: near, k_scale: 0.03}, {return_lse: true, k_scale: 0.03}]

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

  # Ascend serves with these alone.
  - name: pages_of_128
    shapes: {batch: 3, heads: 4, kv_heads: 2, seq: 300, head_dim: 128, block: 128}
    dtypes: [float16, bfloat16]
    params: {window_left: [none, 130], sinks: [none, near]}

  - name: models
    tags: models
    shapes:
      - {batch: 2, heads: 32, kv_heads: 8, seq: 70, head_dim: 128} # Llama 3 8B
      - {batch: 2, heads: 28, kv_heads: 4, seq: 70, head_dim: 128} # Qwen2.5 7B
      - {batch: 2, heads: 16, kv_heads: 8, seq: 70, head_dim: 256} # Gemma 2 9B

  - name: spread
    tags: spread
    shapes: &spread {batch: 5, heads: 6, kv_heads: 2, seq: 43, head_dim: 32}
    params:
      scale: [none, 0.37]
      window_left: [none, 20, 127]
      window_right: [none, 0, -3]
      alibi: [false, true]
      softcap: [none, 2.5, 1.5]
      sinks: [none, near, far]
      return_lse: [false, true]
      k_scale: [none, 0.03, 0.011]
      v_scale: [none, 0.008, 0.017]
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

  - name: extras_basic
    level: smoke
    shapes: {batch: 3, heads: 4, kv_heads: 2, seq: 43, head_dim: 64}
    params: *extras
    exclude: *alone

  # Every set of them, with and without splits of the keys: each path may have lost one.
  - name: extra_sets
    shapes: [*small, {batch: 2, heads: 4, kv_heads: 2, seq: 1100, head_dim: 8}]
    params: {<<: *extras, scale: 0.37}
    exclude: *any

  - name: extras_edges
    shapes: [{batch: 0, heads: 2, seq: 3, head_dim: 16}, {batch: 1, heads: 1, seq: 1, head_dim: 16}]
    params: *extras
    exclude: *alone

  - name: extras_long
    shapes:
      - {batch: 2, heads: 2, kv_heads: 1, seq: 8193, head_dim: 8, block: 256}
      - {batch: 70, heads: 2, seq: 9, head_dim: 8}
      - {batch: 1, heads: 2, kv_heads: 1, seq: 512, head_dim: 8}
    params: *extras
    exclude: *alone

  # The window leaves whole splits of the keys with nothing in them.
  - name: softmax_empty_splits
    shapes: {batch: 2, heads: 2, kv_heads: 1, seq: 1100, head_dim: 8}
    params: {<<: *softmax, window_left: 127}
    exclude: *neither

  - name: fp8_empty_splits
    shapes: {batch: 2, heads: 2, kv_heads: 1, seq: 600, head_dim: 64}
    params: {<<: *fp8, window_left: 127, sinks: [none, near]}

  - name: softmax_wide_heads
    shapes: {batch: 2, heads: 2, kv_heads: 1, seq: 19, head_dim: 256, block: 1}
    params: *softmax
    exclude: *alone

  # As many sequences as heads, each head with its own keys; and a group that fills more than one tile.
  - name: softmax_groups
    shapes: [{batch: 3, heads: 3, seq: 19, head_dim: 128}, {batch: 2, heads: 40, kv_heads: 2, seq: 19, head_dim: 16}]
    params: *softmax
    exclude: *alone

  # k_scale belongs inside the cap, and must not reach the slopes. Sinks are not capped.
  - name: extras_window
    shapes: *small
    params: {<<: *extras, window_left: 5}
    exclude: *alone

  - name: extras_alibi
    shapes: *small
    params: {<<: *extras, alibi: true}
    exclude: *alone

  - name: extras_softcap
    shapes: *small
    params: {<<: *extras, softcap: 1.5}
    exclude: *alone

  # The window ends before the query, so that short sequences have no key to see.
  - name: softmax_blind_rows
    shapes: {batch: 5, heads: 4, kv_heads: 2, seq: 19, head_dim: 32}
    params: {<<: *softmax, window_right: -3}
    exclude: *neither

  # The sink is far from the row's largest score, so it must take part in the running maximum.
  - name: far_sinks
    shapes: {batch: 4, heads: 5, kv_heads: 1, seq: [43, 700], head_dim: 8}
    params: {sinks: far, return_lse: [false, true]}
    exclude: {seq: 700, return_lse: false}

  - name: softmax_extreme
    shapes: *small
    dtypes: [float32, float16]
    params: {<<: *softmax, shift: [-120, 120]}
    exclude: *alone

  # Flat scores have little noise, so the sum of a long row shows whether it has lost bits.
  - name: lse_flat
    shapes: {batch: 19, heads: 8, kv_heads: 1, seq: 200, head_dim: 8}
    params: {sharpness: 0.01, return_lse: true}

  # Peaked rows show an error in a single key.
  - name: fp8_peaked
    shapes: *small
    params: {<<: *fp8, sharpness: 8}

  # There lse is about the largest score, so over many rows it shows a k_scale that is slightly off.
  - name: fp8_lse_peaked
    shapes: {batch: 19, heads: 16, kv_heads: 1, seq: 43, head_dim: 16}
    params: {<<: *fp8, sharpness: 8, return_lse: true}

  # A scale of 1 is often skipped. At 0.004 many codes are the largest, and at 70 most are subnormal.
  - name: fp8_scales
    shapes: *small
    params: {k_scale: [0.004, 1, 70], v_scale: [0.004, 1, 70]}
    exclude: [{k_scale: 0.004, v_scale: 70}, {k_scale: 70, v_scale: [0.004, 1]}, {k_scale: 1, v_scale: 70}]

  # Scales and values beyond float16's range, and sums in which nothing cancels.
  - name: fp8_values
    shapes: *small
    params: *fp8
    values: [tiny, huge, positive]

  # A code is one byte, so vector loads differ from those of 16 bits at every head size.
  - name: fp8_sizes
    shapes:
      - {batch: 2, heads: 2, kv_heads: 1, seq: 19, head_dim: [36, 80, 96, 256, 512]}
      - {batch: 2, heads: 2, seq: 150, head_dim: 16, block: [1, 48, 64]}
      - {batch: 2, heads: 34, kv_heads: 2, seq: 19, head_dim: 16}
    params: *fp8

  - name: extras_views
    shapes: *small
    params: *extras
    exclude: *alone
    layouts: {all: padded}

  - name: sink_views
    shapes: *small
    params: {sinks: near}
    layouts: {sinks: stepped}

  - name: fp8_views
    shapes: *small
    params: *fp8
    layouts: {k_cache: permuted, v_cache: offset}

  # A kernel may keep the sinks or the scales that it saw first.
  - name: softmax_calls
    shapes: *small
    params: *softmax
    exclude: *alone
    after: {}

  - name: fp8_calls
    shapes: *small
    params: *fp8
    after: {k_scale: 0.03, v_scale: 0.008}

  - name: sink_models
    tags: models
    shapes: {batch: 2, heads: 64, kv_heads: 8, seq: 140, head_dim: 64} # gpt-oss
    params: {window_left: 127, sinks: near}

  - name: fp8_models
    tags: models
    shapes: {batch: 2, heads: 32, kv_heads: 8, seq: 30, head_dim: 128} # Llama 3 8B
    params: *fp8

  - name: sinks_full
    level: full
    shapes: *small
    params: {sinks: near}
    sweep: all

  - name: lse_full
    level: full
    shapes: *small
    params: {return_lse: true}
    sweep: all

  - name: fp8_full
    level: full
    shapes: *small
    params: {k_scale: [0.011, 1], v_scale: [0.017, 1]}
    sweep: all

  - name: extra_sets_full
    level: full
    shapes: [*small, {batch: 4, heads: 8, kv_heads: 2, seq: 2300, head_dim: 64}]
    params: {<<: *extras, window_left: [none, 127], alibi: [false, true], softcap: [none, 1.5]}
    exclude: *any

  - name: sink_models_full
    level: full
    tags: models
    shapes: {batch: 8, heads: 64, kv_heads: 8, seq: 2048, head_dim: 64} # gpt-oss
    dtypes: [float16, bfloat16]
    params: {window_left: [none, 127], sinks: near, k_scale: [none, 0.03], v_scale: [none, 0.008]}
    exclude: *any
