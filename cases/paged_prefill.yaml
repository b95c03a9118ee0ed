op: paged_prefill

x-small: &small {sequences: 5, heads: 6, kv_heads: 2, seq_q: 9, context: 43, head_dim: 32}
# Several tiles of queries and of keys.
x-tiled: &tiled {sequences: 3, heads: 2, kv_heads: 1, seq_q: 140, context: 200, head_dim: 16}
# Few queries after a context that kernels split.
x-split: &split {sequences: 3, heads: 4, kv_heads: 2, seq_q: 3, context: 1100, head_dim: 16}
x-fp8: &fp8 {k_scale: 0.013, v_scale: 0.037}
x-halves: &halves [float16, bfloat16]

cases:
  - name: basic
    level: smoke
    shapes:
      - {sequences: 5, heads: 4, kv_heads: 2, seq_q: 21, context: 43, head_dim: 64}
      - {sequences: 2, heads: 4, kv_heads: 2, seq_q: 5, context: 300, head_dim: 64, block: 256}

  - &one_option
    name: basic_options
    level: smoke
    shapes: {sequences: 3, heads: 4, kv_heads: 2, seq_q: 9, context: 43, head_dim: 64}
    dtypes: bfloat16
    params: {window_left: 20}
  - {<<: *one_option, params: {softcap: 1.5}}
  - {<<: *one_option, params: {alibi: true}}
  - {<<: *one_option, params: {sinks: near}}
  - {<<: *one_option, params: {return_lse: true}}
  - {<<: *one_option, params: *fp8}

  - name: plain
    shapes: {sequences: 5, heads: 4, kv_heads: 2, seq_q: 9, context: 43, head_dim: 16}
    sweep: [edges, long, calls]

  - name: values
    shapes: {sequences: 5, heads: 4, kv_heads: 2, seq_q: 9, context: 43, head_dim: 16}
    values: [tiny, huge, offset, positive, outliers, heavy_end, zero_rows]

  # Every axis on and off its tiles at once, then sizes that equal each other.
  - name: sizes
    shapes:
      - {sequences: 3, heads: 3, kv_heads: 3, seq_q: 17, context: 64, head_dim: 80, block: 32}
      - {sequences: 2, heads: 2, kv_heads: 1, seq_q: 64, context: 17, head_dim: 96, block: 3}
      - {sequences: 2, heads: 2, kv_heads: 2, seq_q: 127, context: 36, head_dim: 36, block: 128}
      - {sequences: 2, heads: 4, kv_heads: 2, seq_q: 3, context: 127, head_dim: 127, block: 17}
      - {sequences: 2, heads: 2, kv_heads: 1, seq_q: 36, context: 130, head_dim: [128, 192], block: 64}
      - {sequences: 36, heads: 2, kv_heads: 1, seq_q: 4, context: 8, head_dim: 17, block: 8}
      - {sequences: 2, heads: 127, kv_heads: 1, seq_q: 3, context: 9, head_dim: 8}
      - {sequences: 2, heads: 72, kv_heads: 36, seq_q: 3, context: 9, head_dim: 8}
      - {sequences: 8, heads: 8, kv_heads: 8, seq_q: 8, context: 8, head_dim: 8, block: 8}

  - &views
    name: views
    shapes: *small
    layouts: {all: [transposed, permuted, stepped, padded, offset, expanded]}
  - {<<: *views, layouts: {k_cache: padded, v_cache: permuted}}
  - {<<: *views, layouts: {q: padded}, after: {}}
  # The stride of an axis of size 1 is easily taken for any other.
  - <<: *views
    shapes:
      - {sequences: 1, heads: 4, kv_heads: 1, seq_q: 5, context: 43, head_dim: 16}
      - {sequences: 3, heads: 2, seq_q: 1, context: 9, head_dim: 16, block: 1}
    dtypes: bfloat16
    layouts: {all: [permuted, padded]}

  - name: scale
    shapes: *small
    params: {scale: 0.37}
    after: {scale: 0.05}

  # Some kernels take no smaller page.
  - name: large_blocks
    shapes: {sequences: 3, heads: 2, kv_heads: 1, seq_q: 20, context: 300, head_dim: 32, block: 256}
    dtypes: *halves
    params: {window_left: [none, 20], pages: shared}
    after: {}

  - &batches
    name: batches
    shapes: {sequences: 7, heads: 3, kv_heads: 1, seq_q: 4, context: 90, head_dim: 16}
    params: {lengths: [equal, mixed, decodes_first, as_if_equal, empty]}
  - <<: *batches
    shapes: {sequences: 7, heads: 3, kv_heads: 1, seq_q: [2, 37], context: 90, head_dim: 16}
    params: {lengths: [mixed, as_if_equal]}
  - <<: *batches
    shapes: {sequences: 6, heads: 2, seq_q: 5, context: 0, head_dim: 16}
    params: {lengths: [equal, empty]}

  # A batch with decodes or gaps often goes to several kernels, and each needs every option.
  - &mixed
    name: batches_with_options
    shapes: {sequences: 7, heads: 4, kv_heads: 2, seq_q: 19, context: 90, head_dim: 16}
    params:
      lengths: [equal, decodes_first, empty]
      window_left: [none, 20]
      softcap: [none, 1.5]
      alibi: [false, true]
      sinks: [none, near]
      return_lse: [false, true]
    expand: pairwise
  - {<<: *mixed, params: {<<: *fp8, lengths: decodes_first}}

  - name: edges
    shapes:
      - {sequences: 16, heads: 1, seq_q: 34, context: 260, head_dim: 8}
      - {sequences: 10, heads: 1, seq_q: 130, context: 130, head_dim: 8, block: 48}
      - {sequences: 22, heads: 1, seq_q: 2, context: 1030, head_dim: 8}
    params: {lengths: edges, window_left: [none, 31], landmarks: true}
    exclude: {dtype: float32, window_left: none}

  # Every pair of options, and the sets that models use: a kernel may have code of its own for any of them.
  - &sets
    name: option_sets
    shapes: {sequences: 3, heads: 6, kv_heads: 2, seq_q: 19, context: 43, head_dim: 16}
    params: {window_left: [none, 20], softcap: [none, 1.5], sinks: [none, near], return_lse: true}
  - {<<: *sets, params: {window_left: [none, 20], softcap: 1.5, sinks: near}}
  - {<<: *sets, params: {window_left: 20, sinks: near}}
  - {<<: *sets, params: {window_left: 20, softcap: 1.5}}
  - {<<: *sets, params: {<<: *fp8, window_left: [none, 20], sinks: [none, near]}}
  - {<<: *sets, params: {<<: *fp8, return_lse: true}}
  - {<<: *sets, params: {<<: *fp8, softcap: 1.5}}
  - {<<: *sets, params: {<<: *fp8, alibi: true}}
  - {<<: *sets, params: {alibi: true, window_left: [none, 20]}}
  - {<<: *sets, params: {alibi: true, softcap: 1.5}}
  - {<<: *sets, params: {alibi: true, sinks: near}}
  - {<<: *sets, params: {alibi: true, return_lse: true}}

  # Each option alone, for kernels that take no other, on the paths for long and for lone queries.
  - &alone
    name: one_option
    shapes: [*tiled, *split, {sequences: 3, heads: 4, kv_heads: 1, seq_q: 1, context: 70, head_dim: 16}]
    params: {window_left: 50}
  - {<<: *alone, params: {softcap: 1.5}}
  - {<<: *alone, params: {alibi: true}}
  - {<<: *alone, params: {sinks: near}}
  - {<<: *alone, params: {return_lse: true}}
  - {<<: *alone, params: *fp8}

  # A kernel is compiled for one head size and page size, and picks its path by the count of queries.
  - &compiled
    name: compiled_sizes
    shapes:
      - {sequences: 1, heads: 2, kv_heads: 1, seq_q: 70, context: 0, head_dim: 128, block: 32}
      - {sequences: 2, heads: 8, kv_heads: 1, seq_q: 2, context: 290, head_dim: 64, block: 64}
      - {sequences: 2, heads: 2, kv_heads: 1, seq_q: 8, context: 290, head_dim: 256, block: 128}
      - {sequences: 2, heads: 2, kv_heads: 2, seq_q: 17, context: 130, head_dim: 80, block: 48}
      - {sequences: 1, heads: 2, kv_heads: 1, seq_q: 5, context: 130, head_dim: 512}
    dtypes: *halves
    params: {lengths: equal, window_left: 63}
  - {<<: *compiled, params: {lengths: equal, sinks: near}}
  - {<<: *compiled, params: {<<: *fp8, lengths: equal}}
  - {<<: *compiled, dtypes: float16, params: {softcap: 1.5}}
  - {<<: *compiled, dtypes: float16, params: {alibi: true}}
  - {<<: *compiled, dtypes: bfloat16, params: {return_lse: true}}

  - name: all_options
    shapes:
      - *tiled
      - *split
      - {sequences: 1, heads: 1, seq_q: 1, context: 0, head_dim: 16}
      - {sequences: 3, heads: 4, kv_heads: 1, seq_q: [0, 1], context: 43, head_dim: 16, block: 1}
    params: &all {<<: *fp8, window_left: 40, softcap: 1.5, alibi: true, sinks: near, return_lse: true}

  - name: option_calls
    shapes: *small
    params: *all
    layouts: {all: stepped}
    after: {window_left: 7, softcap: 5, k_scale: 0.05, v_scale: 0.02}

  # A window is shorter or longer than the queries, and starts on or off a page's edge.
  - &window
    name: window
    shapes: *small
    params: {window_left: [0, 1, 15, 16, -1], window_right: [none, 0, 3]}
    expand: pairwise
  - {<<: *window, shapes: *tiled, params: {window_left: [16, 127, 300]}}

  - &freed
    name: freed_pages
    shapes:
      - *tiled
      - {sequences: 7, heads: 2, kv_heads: 1, seq_q: 9, context: 150, head_dim: 16, block: [1, 16]}
      - {sequences: 3, heads: 2, kv_heads: 1, seq_q: 9, context: 900, head_dim: 16, block: 256}
    params: {freed_pages: true, window_left: 20}
  - {<<: *freed, shapes: *split, params: {freed_pages: true, window_left: 127, sinks: [none, near]}}
  - {<<: *freed, shapes: *split, params: {<<: *fp8, freed_pages: true, window_left: 40}}

  # Whole splits lie before the window, and the sink must still count once.
  - name: window_in_splits
    shapes: {sequences: 2, heads: 3, kv_heads: 1, seq_q: 4, context: 2300, head_dim: 16}
    params: {window_left: [127, 1023], sinks: [none, near], return_lse: [false, true], landmarks: true}
    expand: pairwise

  - name: shared_pages
    shapes: {sequences: 9, heads: 2, kv_heads: 1, seq_q: 9, context: 600, head_dim: 16}
    params:
      pages: shared
      lengths: [ragged, mixed]
      window_left: [none, 400]
      alibi: [false, true]
      softcap: [none, 1.5]
      sinks: [none, near]
      return_lse: [false, true]
    expand: pairwise

  - name: tables
    shapes: {sequences: 5, heads: 2, kv_heads: 1, seq_q: 9, context: 100, head_dim: 16}
    params: {pages: [shuffled, shared], spare_pages: [3, 600]}
    expand: pairwise

  - &ordered
    name: ordered_pages
    shapes: {sequences: 11, heads: 2, kv_heads: 1, seq_q: 9, context: 150, head_dim: 16}
    params: {pages: ordered}
  # The last keys have page numbers beyond 16 bits.
  - <<: *ordered
    shapes: {sequences: 1, heads: 1, seq_q: 3, context: 66001, head_dim: 8, block: 1}
    params: {pages: ordered, landmarks: true}

  # A kernel packs a group's heads and queries into the rows of one tile, which they do not divide.
  - name: groups
    shapes:
      - {sequences: 2, heads: [5, 7, 48], kv_heads: 1, seq_q: 29, context: 20, head_dim: 16}
      - {sequences: 3, heads: [12, 32], kv_heads: 2, seq_q: 8, context: 70, head_dim: 16}
    params: {window_left: [none, 11]}
    expand: pairwise

  - name: sinks
    shapes: *small
    params: {sinks: [near, far], return_lse: [false, true], shift: [0, -120, 120], scale: [auto, 0.37]}
    expand: pairwise

  - name: codes
    shapes: {sequences: 3, heads: 2, kv_heads: 1, seq_q: 9, context: 43, head_dim: 32}
    params: {k_scale: [0.005, 1, 64], v_scale: [0.005, 1, 64]}
    expand: pairwise

  - name: code_values
    shapes: {sequences: 3, heads: 4, kv_heads: 2, seq_q: 5, context: 43, head_dim: 16}
    params: *fp8
    values: [tiny, huge, outliers]

  - name: code_views
    shapes: *small
    params: *fp8
    layouts: {all: padded}

  - name: softcap
    shapes: {sequences: 3, heads: 2, seq_q: 9, context: 43, head_dim: 32}
    params: {softcap: [2, 30], sharpness: 100}

  - &extreme
    name: extreme
    shapes: *split
    params: {shift: [-120, 120]}
    values: positive
  - {<<: *extreme, params: {sharpness: 60, return_lse: [false, true]}, values: normal}
  - {<<: *extreme, shapes: *small, params: {shift: -120}}

  # Scores below the finite values that kernels mask with, and beyond float16.
  - name: finite_mask
    shapes: {sequences: 9, heads: 4, seq_q: 3, context: 4, head_dim: 32}
    params: {sharpness: [2e5, 1e10], window_left: [none, 1]}
    exclude: {dtype: float16, sharpness: 1e10}

  # One key lost or counted twice must show among thousands.
  - name: landmarks
    shapes:
      - {sequences: 2, heads: 2, kv_heads: 1, seq_q: 5, context: 4100, head_dim: 16}
      - {sequences: 1, heads: 1, seq_q: 140, context: 2200, head_dim: 16}
    params: {landmarks: true, window_left: [none, 2047]}

  # Past the sweeps' ends.
  - name: far
    shapes:
      - {sequences: 2, heads: 2, kv_heads: 1, seq_q: 20, context: 2300, head_dim: 16, block: [528, 1024]}
      - {sequences: 2, heads: 2, kv_heads: 1, seq_q: 9, context: 43, head_dim: 576}
      - {sequences: 1, heads: 1, seq_q: 1100, context: 30, head_dim: 8}
      - {sequences: 1100, heads: 1, seq_q: 2, context: 3, head_dim: 8, block: 4}
    params: {landmarks: true}

  - &long
    name: long_batches
    shapes:
      - {sequences: 1, heads: 1, seq_q: 2060, context: 0, head_dim: 8}
      - {sequences: 260, heads: 1, seq_q: 33, context: 0, head_dim: 8}
    dtypes: bfloat16
    params: {lengths: equal, landmarks: true}
  - <<: *long
    shapes: {sequences: 1, heads: 2, kv_heads: 1, seq_q: 3, context: 8300, head_dim: 16}
    dtypes: *halves
    params: {landmarks: true, window_left: 4095}
  - <<: *long
    shapes: {sequences: 1, heads: 2, kv_heads: 1, seq_q: 3, context: 8300, head_dim: 16}
    dtypes: *halves
    params: {<<: *fp8, landmarks: true}

  # Kernels are specialised by head size and group together, and split only long contexts.
  - name: serving
    shapes: {sequences: 1, heads: 8, kv_heads: 1, seq_q: 4, context: 4200, head_dim: 128}
    dtypes: *halves

  # Ascend serves with these alone.
  - name: pages_of_128
    shapes: &served {sequences: 4, heads: 4, kv_heads: 2, seq_q: 20, context: 260, head_dim: 128, block: 128}
    dtypes: bfloat16
    params: {window_left: [none, 130], lengths: [ragged, mixed, empty, edges]}

  - name: pages_of_128_options
    shapes: *served
    dtypes: *halves
    params: {sinks: [none, near], return_lse: [false, true]}

  - &models
    name: models
    tags: models
    shapes:
      - {sequences: 2, heads: 32, kv_heads: 8, seq_q: 18, context: 70, head_dim: 128} # Llama 3 8B
      - {sequences: 2, heads: 28, kv_heads: 4, seq_q: 18, context: 70, head_dim: 128} # Qwen2.5 7B
      - {sequences: 2, heads: 24, kv_heads: 4, seq_q: 7, context: 70, head_dim: 256} # Qwen3.5 27B
    dtypes: *halves
  - <<: *models
    shapes: {sequences: 2, heads: 32, kv_heads: 8, seq_q: 4, context: 70, head_dim: 128} # Llama 3 8B
    params: *fp8
  - <<: *models
    shapes: {sequences: 2, heads: 64, kv_heads: 8, seq_q: 18, context: 150, head_dim: 64} # gpt-oss
    params: {sinks: near, window_left: [none, 127]}
  - <<: *models
    shapes: {sequences: 2, heads: 16, kv_heads: 8, seq_q: 18, context: 70, head_dim: 256} # Gemma 2 9B
    params: {softcap: 50, sharpness: 12, window_left: 4095}

  - &models_full
    name: models_full
    level: full
    tags: models
    shapes:
      - {sequences: 3, heads: 32, kv_heads: 8, seq_q: 512, context: 1536, head_dim: 128, block: [16, 256]}
      - {sequences: 1, heads: 8, kv_heads: 1, seq_q: 4, context: 131072, head_dim: 128}
    dtypes: *halves
    params: {lengths: mixed, landmarks: true}
  - {<<: *models_full, params: {<<: *fp8, lengths: mixed, landmarks: true}}
  - <<: *models_full
    shapes: {sequences: 4, heads: 64, kv_heads: 8, seq_q: 256, context: 1500, head_dim: 64} # gpt-oss
    params: {sinks: near, window_left: 127, freed_pages: [false, true], lengths: mixed}

  - name: spread
    tags: spread
    shapes: &spread {sequences: 5, heads: 4, kv_heads: 2, seq_q: 9, context: 43, head_dim: 16}
    params:
      scale: [none, 0.37]
      window_left: [none, 20, 127]
      window_right: [none, 0, 3]
      alibi: [false, true]
      softcap: [none, 1.5, 2]
      sinks: [none, near, far]
      return_lse: [false, true]
      k_scale: [none, 0.013, 0.005]
      v_scale: [none, 0.037, 0.005]
      lengths: [ragged, equal, mixed, decodes_first, as_if_equal, empty, edges]
      pages: [shuffled, shared, ordered]
      spare_pages: [0, 3]
      freed_pages: [false, true]
      landmarks: [false, true]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: long_prompts_full
    level: full
    shapes: {sequences: 1, heads: 1, seq_q: 8200, context: [0, 2100], head_dim: 64}
    dtypes: *halves
    params: {window_left: [none, 4095], landmarks: true}

  - name: options_full
    level: full
    shapes: {sequences: 5, heads: 6, kv_heads: 2, seq_q: 40, context: 300, head_dim: 64}
    params:
      window_left: [none, 20]
      softcap: [none, 1.5]
      alibi: [false, true]
      sinks: [none, near]
      return_lse: [false, true]
    sweep: [edges, odd, long, values, layouts, calls]

  - name: codes_full
    level: full
    shapes: {sequences: 5, heads: 6, kv_heads: 2, seq_q: 40, context: 300, head_dim: 64}
    params: *fp8
    sweep: all

  - name: plain_full
    level: full
    shapes: {sequences: 5, heads: 8, kv_heads: 2, seq_q: 70, context: 500, head_dim: 64, block: [16, 256]}
    seeds: [1, 2, 3]
    sweep: all
