op: cross_entropy

x-small: &small {tokens: 11, vocab: 48}

cases:
  - name: basic
    level: smoke
    shapes: *small
    params: {ignored: [none, some], label_smoothing: [0, 0.1]}

  - name: general
    shapes: *small
    params: {ignored: [none, some], label_smoothing: [0, 0.1]}
    sweep: all

  # An index to ignore may be a real class, or lie past the last one.
  - name: ignored
    shapes: *small
    params: {ignored: [none, some, all], ignore_index: [-100, -1, 0, 5, 255], label_smoothing: [0, 0.3]}
    expand: pairwise

  - name: ignore_index_changes
    shapes: *small
    params: {ignored: some, ignore_index: 0}
    after: {ignore_index: -100}

  - name: infinities
    shapes: {tokens: 7, vocab: [2, 48, 1031]}
    params: {infinities: [scattered, leading], ignored: [none, some]}
    expand: pairwise

  - name: long_infinities
    shapes: {tokens: 4, vocab: 40000}
    params: {infinities: leading}

  # Like terms, whose sum is beyond float16.
  - name: long_sums
    shapes: {tokens: 2, vocab: 70000}
    values: small

  # So far out that max + log(sum) is max.
  - name: shifted
    shapes: {tokens: 7, vocab: [48, 2500]}
    params: {shift: [-200, -3e4, -1e7], label_smoothing: [0, 0.1]}
    exclude: {dtype: float16, shift: -1e7}

  - name: models
    tags: models
    # Llama 2, GPT-2, Llama 3, Qwen2.5, Gemma 2
    shapes: {tokens: 2, vocab: [32000, 50257, 128256, 151936, 256000]}
    params: {label_smoothing: [0, 0.1]}
    expand: pairwise

  - name: spread
    tags: spread
    shapes: &spread {tokens: 11, vocab: 48}
    params:
      ignored: [none, some, all]
      ignore_index: [-100, 0, -1]
      label_smoothing: [0, 0.1, 0.3]
      infinities: [none, scattered, leading]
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
    shapes: {tokens: 512, vocab: [128256, 151936]}
    params: {ignored: some, label_smoothing: [0, 0.1]}
    seeds: [1, 2]
    expand: pairwise

  - name: huge
    level: full
    shapes: {tokens: 13, vocab: 128256}
    dtypes: bfloat16
    copies: 1300
