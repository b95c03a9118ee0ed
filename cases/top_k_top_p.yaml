op: top_k_top_p

x-small: &small {batch: 16, vocab: 50}
x-all: &all {top_k: mixed, top_p: mixed, min_p: mixed}
x-any: &any {top_k: [none, mixed], top_p: [none, mixed], min_p: [none, mixed]}
x-usual: &usual {top_k: 20, top_p: 0.9, min_p: 0.02}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 16, vocab: 1003}
    params: {top_k: [none, mixed], top_p: mixed}

  - name: all_filters
    level: smoke
    shapes: {batch: 16, vocab: 256}
    params: *all

  # Kernels have a path for each set of filters, and another for a few rows.
  - name: filters
    shapes: [{batch: 3, vocab: 200}, {batch: 64, vocab: 50}]
    params: *any

  - name: general
    shapes: *small
    params: *all
    sweep: [edges, layouts, calls]

  - name: values
    shapes: *small
    params: {top_k: [none, mixed], top_p: [none, mixed], min_p: [none, 0.05]}
    values: [small, tiny, large, huge, offset, negative, outliers, flat_rows]
    expand: pairwise

  # A search for the threshold by halving needs many steps on these.
  - name: close_logits
    shapes: {batch: 8, vocab: 300}
    params: {top_k: mixed, lead: [none, 500]}
    values: [small, tiny]

  - name: ties
    shapes: {batch: 16, vocab: [50, 1100]}
    params: {<<: *any, ties: true}
    expand: pairwise

  # After a grammar's mask, fewer than k tokens may be left.
  - name: masked
    shapes: {batch: 8, vocab: [50, 2100]}
    params: {<<: *any, masked: [scattered, leading, most, all_but_one]}
    expand: pairwise

  - name: shifted
    shapes: *small
    params: {top_k: 20, top_p: mixed, shift: [-3e4, 200]}

  # One k for all rows selects a path: an argmax, a warp, a block, a radix select or a full sort.
  - name: k
    shapes: {batch: 3, vocab: 4200}
    params: {top_k: [1, 33, 65, 257, 1025, 2100], top_p: [none, 0.95]}
    expand: pairwise

  - name: p
    shapes: {batch: 3, vocab: 300}
    params: {top_p: [1e-8, 0.5, 0.999, 1], top_k: [none, 300]}
    expand: pairwise

  # Each tile's best few are not enough where one tile has them all. Nor are logits always normal.
  - name: shapes_of_rows
    shapes: {batch: 8, vocab: 4100}
    params: {top_k: [none, mixed], top_p: mixed, order: [ascending, descending], lead: [none, 12, 30]}
    expand: pairwise

  - name: widths
    shapes: {batch: 4, vocab: [17, 128, 1025, 8193, 16400]}
    params: {top_k: [none, 40], top_p: [none, 0.8], lead: 9}
    exclude: {top_k: none, top_p: none}
    expand: pairwise

  - name: slices
    shapes: [{batch: 1, vocab: 77}, {batch: 9, vocab: 1100}]
    params: *usual
    layouts: {all: padded}

  # More rows than a device has cores: a program's scratch space serves several.
  - name: rows
    shapes: {batch: 300, vocab: 130}
    params: *all

  # More rows than the 65,535 of a launch grid's outer axes.
  - name: many_rows
    shapes: {batch: 301, vocab: 5}
    params: *all
    copies: 220

  - name: models
    tags: models
    # Qwen3 and its settings
    shapes: {batch: 1, vocab: 151936}
    params: {top_k: 20, top_p: 0.95, lead: 9}

  # A head of thousands of tokens, each too small for a 16-bit running sum.
  - name: long_head
    tags: models
    # GPT-2
    shapes: {batch: 2, vocab: 50257}
    params: {top_p: 0.9, lead: 12}

  - name: spread
    tags: spread
    shapes: &spread {batch: 16, vocab: 50}
    params:
      top_k: [none, mixed, 20]
      top_p: [none, mixed, 0.95]
      min_p: [none, mixed, 0.05]
      ties: [false, true]
      order: [random, ascending, descending]
      masked: [none, scattered, leading, most, all_but_one]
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
    shapes: {batch: 33, vocab: 4099}
    params: {<<: *any, ties: [false, true], masked: [none, scattered, most]}
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {batch: 16, vocab: [32000, 128256, 151936, 262208]}
    params: {<<: *any, spread: [2, 5], lead: [none, 25], masked: [none, most]}
    expand: pairwise

  - name: serving_full
    level: full
    tags: models
    shapes: {batch: 16, vocab: 128256}
    params: *all
    copies: 16
