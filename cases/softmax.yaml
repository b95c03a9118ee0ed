op: softmax

x-small: &small {batch: 3, seq: 5, hidden: 48}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 2, seq: 5, hidden: 64}
    params: {scale: [1, 0.37], mask: [none, scattered]}

  - name: general
    shapes: *small
    params: {scale: [1, 0.37], mask: [none, scattered], rank: [3, 2, 4]}
    sweep: all

  # Pairs seldom leave every option off, and many kernels have a path for that alone.
  - name: plain
    shapes: *small
    sweep: [edges, odd, long, values, layouts, calls]

  - name: attention_scores
    level: smoke
    shapes: {batch: 2, seq: 32, hidden: 64}
    params: {scale: 0.125, mask: scattered, rank: 4}

  # Fused softmax kernels take only rows and widths in multiples of 32.
  - name: aligned
    shapes: {batch: 2, seq: 32, hidden: 96}
    params: {scale: 0.37, mask: scattered, rank: 4}
    sweep: [values, layouts]

  - name: aligned_options
    shapes: {batch: 1, seq: 32, hidden: [32, 1056, 4096]}
    params:
      scale: [1, 0.37]
      mask: [none, scattered, leading]
      infinities: [none, scattered]
      shift: [0, -3e4]
    expand: pairwise

  - name: hidden_entries
    shapes: {batch: 2, seq: 3, hidden: [2, 33, 1031, 9000]}
    params: {mask: [none, scattered, leading], infinities: [none, scattered, leading], scale: [1, 2]}
    expand: pairwise

  # Far below the finite values that kernels mask with, and so far out that max + log(sum) is max.
  - name: shifted
    shapes: {batch: 2, seq: 3, hidden: [48, 2500]}
    params: {shift: [-3e4, 3e4, -1e7, -1e10], mask: [none, scattered]}
    exclude: {dtype: float16, shift: [-1e7, -1e10]}

  - name: long_infinities
    shapes: {batch: 1, seq: 4, hidden: 40000}
    params: {infinities: leading}

  # Like terms, whose sum is beyond float16.
  - name: long_sums
    shapes: {batch: 1, seq: 2, hidden: 70000}
    values: small

  # Decoding has paths of its own, so it meets every set of options in every dtype.
  - name: one_token
    shapes: {batch: 3, seq: 1, hidden: 48}
    params: {scale: [1, 0.37], mask: [none, scattered]}

  # More rows than a launch grid's 65,535.
  - name: many_rows
    shapes: {batch: 1, seq: 66000, hidden: 8}

  # Many rows and a model's width at once select the largest tiles and the deepest pipelines.
  - name: prefill
    shapes: {batch: 1, seq: 7, hidden: 2048}
    copies: 150

  # More batch entries than the 65,535 of a launch grid's outer axes.
  - name: many_batches
    shapes: {batch: 301, seq: 1, hidden: 8}
    copies: 220

  - name: models
    tags: models
    # The vocabularies of Llama 2, GPT-2, Llama 3 and Qwen2.5
    shapes: {batch: 1, seq: 2, hidden: [32000, 50257, 128256, 151936]}
    params: {infinities: [none, leading]}
    expand: pairwise

  - name: spread
    tags: spread
    shapes: &spread {batch: 3, seq: 5, hidden: 48}
    params:
      scale: [1, 0.37, 0.125]
      mask: [none, scattered, leading]
      infinities: [none, scattered, leading]
      rank: [3, 4, 2]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows
    backward: false

  - name: general_full
    level: full
    shapes: {batch: 4, seq: 67, hidden: 1024}
    params: {scale: [1, 0.37], mask: [none, scattered], rank: [3, 2, 4]}
    seeds: [1, 2, 3]
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {batch: 2, seq: 2048, hidden: [4096, 8192]}

  # Over 2^24 rows: more than float32 counts, and more threads than a 32-bit launch holds.
  - name: huge_rows
    level: full
    shapes: {batch: 301, seq: 1, hidden: [3, 8]}
    dtypes: float16
    copies: 56000

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {batch: 7, seq: 33, hidden: 4096}
    dtypes: float16
    copies: 2300
    backward: false
