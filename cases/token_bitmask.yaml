op: token_bitmask

x-small: &small {batch: 5, vocab: 100}
x-patterns: &patterns [half, few, most, words, rows]

cases:
  - name: basic
    level: smoke
    shapes: {batch: 3, vocab: [256, 1003]}

  - name: general
    shapes: *small
    sweep: [edges, layouts, calls]

  # A mask that is added or multiplied in, or a detour through another dtype, changes these.
  - name: values
    shapes: *small
    params: {masked: scattered, floor: -6e4}
    values: [tiny, huge, zero_rows]

  - name: patterns
    shapes: {batch: 4, vocab: [31, 512, 4133]}
    params: {allowed: *patterns}
    expand: pairwise

  - name: widths
    shapes: {batch: 3, vocab: [8, 32, 33, 64, 136, 1025, 2056, 8193, 16400]}

  # Logits that are a slice of a padded vocabulary, and masks that are rows of a larger pool.
  - name: slices
    shapes: [{batch: 1, vocab: 77}, {batch: 3, vocab: [128, 4101]}]
    layouts: {all: padded}

  # More rows than a device has cores, with several tiles in each.
  - name: rows
    shapes: {batch: 7, vocab: 4200}
    copies: 37

  # More rows than the 65,535 of a launch grid's outer axes.
  - name: many_rows
    shapes: {batch: 301, vocab: 35}
    copies: 220

  - name: models
    tags: models
    # GPT-2, Qwen3 and Gemma 3
    shapes: {batch: 2, vocab: [50257, 151936, 262208]}

  - name: spread
    tags: spread
    shapes: &spread {batch: 5, vocab: 100}
    params: {allowed: [half, few, most, words, rows], masked: [none, scattered]}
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
    shapes: {batch: 33, vocab: 32003}
    params: {allowed: *patterns, masked: [none, scattered]}
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {batch: 16, vocab: [32000, 128256, 201088]}
    copies: 16

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {batch: 7, vocab: 151936}
    dtypes: float16
    copies: 2050
