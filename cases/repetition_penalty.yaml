op: repetition_penalty

defaults: {params: {penalty: mixed}}

x-small: &small {batch: 7, vocab: 100}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 7, vocab: 1003}
    params: {penalty: [1.3, mixed]}

  - name: general
    shapes: *small
    sweep: [edges, layouts, calls]

  - name: values
    shapes: *small
    values: [tiny, huge, negative, zero_rows]

  # A grammar's mask comes first, so a seen token may be at -inf.
  - name: patterns
    shapes: {batch: 7, vocab: [64, 1100]}
    params: {penalty: [1, 0.7, 1.01, mixed], seen: [half, few, rows], masked: [none, scattered]}
    expand: pairwise

  - name: widths
    shapes: {batch: 3, vocab: [17, 256, 1025, 2056, 8193, 16400]}

  - name: slices
    shapes: [{batch: 1, vocab: 77}, {batch: 3, vocab: 4101}]
    layouts: {all: padded}

  # Kernels split the vocabulary by how many cores the rows leave free.
  - name: rows
    shapes: {batch: 7, vocab: 2100}
    copies: 37

  - name: some_rows
    shapes: {batch: 7, vocab: 2100}
    copies: 5

  # More rows than the 65,535 of a launch grid's outer axes.
  - name: many_rows
    shapes: {batch: 301, vocab: 9}
    copies: 220

  - name: models
    tags: models
    # GPT-2 and Qwen3
    shapes: [{batch: 2, vocab: 50257}, {batch: 2, vocab: 151936}]
    params: {penalty: 1.2}

  - name: spread
    tags: spread
    shapes: &spread {batch: 7, vocab: 100}
    params: {penalty: [1.3, mixed, 1], seen: [half, few, rows], masked: [none, scattered]}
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
    params: {penalty: [1.1, mixed], seen: [half, few, rows], masked: [none, scattered]}
    sweep: all

  # Rows times tiles is over 65,535.
  - name: models_full
    level: full
    tags: models
    shapes: {batch: 7, vocab: [128256, 262208]}
    copies: 150

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {batch: 7, vocab: 151936}
    dtypes: float16
    copies: 2050
