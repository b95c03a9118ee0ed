op: linear

cases:
  - name: basic
    level: smoke
    shapes: {batch: 2, seq: 5, in_features: 48, out_features: 32}
    params: {bias: [false, true]}

  - name: general
    shapes: {batch: 3, seq: 5, in_features: 48, out_features: 32}
    params: {bias: [false, true], rank: [3, 2, 4]}
    sweep: all

  # Products with one row, or one term, take paths of their own.
  - name: vectors
    shapes:
      - {batch: 1, seq: [1, 130], in_features: 1, out_features: [1, 128]}
      - {batch: 1, seq: [1, 34], in_features: 1030, out_features: 1}
      - {batch: 1, seq: 1, in_features: 1030, out_features: 40}
    params: {bias: [false, true], rank: 2}

  # A long sum of like terms, in the forward and in each gradient.
  - name: long_sums
    shapes:
      - {batch: 1, seq: 8, in_features: 20000, out_features: 16}
      - {batch: 1, seq: 20000, in_features: 8, out_features: 8}
    params: {bias: true}
    values: positive

  # Decoding has paths of its own, so it meets every set of options in every dtype.
  - name: one_token
    shapes: {batch: [1, 3], seq: 1, in_features: 48, out_features: 32}
    params: {bias: [false, true]}

  # A pipelined loop's start and end meet differently at each small count of tiles.
  - name: tile_counts
    shapes: {batch: 1, seq: 19, in_features: [96, 192, 320, 896, 1536], out_features: 32}

  # More batch entries than the 65,535 of a launch grid's outer axes.
  - name: many_batches
    shapes: {batch: 301, seq: 2, in_features: 8, out_features: 8}
    params: {bias: [false, true]}
    copies: 220

  - name: models
    tags: models
    shapes: {batch: 1, seq: [1, 4], in_features: 4096, out_features: 1024} # Llama 3 8B's key projection
    backward: false

  - name: spread
    tags: spread
    shapes: &spread {batch: 3, seq: 5, in_features: 48, out_features: 32}
    params: {bias: [false, true], rank: [3, 2, 4]}
    values: [all, sparse]
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows
    backward: false

  # These sums are exact, so one lost term shows, even in 16 bits.
  - name: exact_sums
    shapes: {batch: 3, seq: 3, in_features: [1031, 4099, 8192, 32771], out_features: 3}
    values: sparse

  - name: models_full
    level: full
    tags: models
    shapes:
      - {batch: 1, seq: [1, 1024], in_features: 4096, out_features: [6144, 14336]} # Llama 3 8B
      - {batch: 1, seq: 64, in_features: 896, out_features: 151936} # Qwen2.5 0.5B's head
    dtypes: [float16, bfloat16]

  - name: general_full
    level: full
    shapes: {batch: 2, seq: 135, in_features: 512, out_features: 384}
    params: {bias: [false, true]}
    seeds: [1, 2, 3]
    sweep: all

  - name: huge
    level: full
    shapes: {batch: 7, seq: 33, in_features: 4096, out_features: 16}
    dtypes: float16
    copies: 2300
    backward: false
