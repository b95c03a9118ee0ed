op: quantize

x-small: &small {batch: 3, seq: 5, hidden: 48}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 2, seq: 5, hidden: 64}
    params: {to: [int8, float8_e4m3fn]}

  - name: general
    shapes: *small
    params: {to: [int8, float8_e4m3fn], rank: [3, 2]}
    sweep: all

  - name: each_format
    shapes: {batch: 2, seq: 9, hidden: 136}
    params: {to: [int8, float8_e4m3fn]}
    values: [tiny, huge, negative, outliers, zero_rows]

  # Many rows and a model's width at once select the largest tiles and the deepest pipelines.
  - name: prefill
    shapes: {batch: 1, seq: 7, hidden: 2048}
    params: {to: [int8, float8_e4m3fn]}
    copies: 150

  # More batch entries than the 65,535 of a launch grid's outer axes.
  - name: many_batches
    shapes: {batch: 301, seq: 1, hidden: 8}
    params: {to: int8}
    copies: 220

  - name: models
    tags: models
    # Llama 3 8B, DeepSeek-V3
    shapes: {batch: 1, seq: 5, hidden: [4096, 7168, 14336]}
    params: {to: [int8, float8_e4m3fn]}

  - name: spread
    tags: spread
    shapes: &spread {batch: 3, seq: 5, hidden: 48}
    params: {to: [int8, float8_e4m3fn], rank: [3, 2]}
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    params: {to: int8}
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    params: {to: [int8, float8_e4m3fn]}
    values: nan_rows

  - name: general_full
    level: full
    shapes: {batch: 4, seq: 67, hidden: 1024}
    params: {to: [int8, float8_e4m3fn], rank: [3, 2]}
    seeds: [1, 2, 3]
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {batch: 2, seq: 2048, hidden: [4096, 8192]}
    params: {to: [int8, float8_e4m3fn]}

  # Over 2^24 rows: more than float32 counts, and more threads than a 32-bit launch holds.
  - name: huge_rows
    level: full
    shapes: {batch: 301, seq: 1, hidden: [3, 8]}
    dtypes: float16
    params: {to: int8}
    copies: 56000

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {batch: 7, seq: 33, hidden: 4096}
    dtypes: float16
    params: {to: [int8, float8_e4m3fn]}
    copies: 2300
