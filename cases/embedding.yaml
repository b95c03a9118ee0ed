op: embedding

# d0 to d5 are the axes of ids. Only the entries named repeats send more than a few gradients to one row.
defaults:
  expand: pairwise
x-small: &small {d0: 3, d1: 7, vocab: 29, hidden: 24}

cases:
  - name: basic
    level: smoke
    shapes: *small
    params: {padding_idx: [none, 0]}

  - name: each_dtype
    shapes: [*small, {d0: 70, vocab: 300, hidden: 67}]
    dtypes: [float32, float16, bfloat16, float64, int64, int32, int8, uint8, bool]
    params: {extremes: true, padding_idx: -1}
    backward: false

  - name: float64
    shapes: *small
    dtypes: float64
    params: {padding_idx: [none, 5]}

  - name: padding
    shapes: *small
    params: {padding_idx: [0, 28, -1, -3], picks: [random, sorted]}

  - name: only_padding
    shapes: {d0: [1, 5], vocab: [1, 9], hidden: 8}
    params: {padding_idx: [0, -1], picks: [first, last]}

  - name: patterns
    shapes: {d0: 40, vocab: [40, 70], hidden: 16}
    params: {picks: [distinct, in_order, sorted]}

  - name: widths
    shapes: {d0: 9, vocab: 11, hidden: [1, 2, 7, 33, 64, 128, 129, 257, 4100]}
    params: {padding_idx: [none, 2]}

  - name: wide_padding
    shapes: {d0: 9, vocab: 11, hidden: 1030}
    params: {padding_idx: 2}

  - name: widest
    shapes: {d0: 2, vocab: 2, hidden: 33001}

  # A backward often changes from atomic sums to sorting past some thousands of ids.
  - name: tokens
    shapes:
      - {d0: [1, 2, 32, 33, 257], vocab: 300, hidden: 12}
      - {d0: 1024, vocab: 2500, hidden: 4}
    params: {padding_idx: [none, 0]}

  - name: padded_tokens
    shapes: [{d0: 1100, vocab: 2500, hidden: 4}, {d0: 3, d1: 2731, vocab: 9000, hidden: 2}]
    params: {padding_idx: 0}

  - name: many_tokens
    shapes: {d0: 66001, vocab: 50000, hidden: 1}

  - name: tiles
    shapes: [{d0: 2, d1: 131, vocab: 200, hidden: 264}, {d0: 3100, vocab: 1500, hidden: 34}]

  # Ids past 11 and 16 bits.
  - name: vocabularies
    shapes: {d0: 50, vocab: [2051, 70001], hidden: 2}
    params: {padding_idx: [none, -2]}

  - name: repeats
    shapes: {d0: [70, 5000], vocab: 10, hidden: 5}
    params: {picks: skewed, padding_idx: [none, 0]}

  # Equal terms: a sum in 16 bits stops growing.
  - name: repeats_alike
    shapes: {d0: 2, d1: 2100, vocab: 3, hidden: 9}
    params: {picks: first}
    layouts: {grad: expanded_all}

  - name: scalar
    shapes: {vocab: 5, hidden: [1, 8]}
    params: {rank: 0}

  - name: ranks
    shapes:
      - {d0: 2, d1: 3, d2: 4, d3: [1, 2], vocab: 50, hidden: 6}
      - {d0: 2, d1: 3, d2: 1, d3: 2, d4: 3, vocab: 50, hidden: 6}
    params: {padding_idx: [none, 7]}

  - name: ones
    shapes: {d0: [1, 6], vocab: 9, hidden: [1, 8]}
    params: {rank: [2, 3]}
    layouts: {all: [contiguous, stepped]}

  - name: empty
    shapes: [{d0: 0, vocab: 5, hidden: 8}, {d0: 3, d1: 0, vocab: 5, hidden: 8}]

  - name: views
    shapes: *small
    params: {padding_idx: [none, 1]}
    layouts: [transposed, stepped, padded, offset, expanded]

  - name: all_views
    shapes: [*small, {d0: 40, d1: 80, vocab: 4000, hidden: 3}]
    layouts: {all: [transposed, padded]}

  - name: padding_in_views
    shapes: {d0: 2, d1: 3, d2: 5, vocab: 29, hidden: 24}
    params: {padding_idx: 3}
    layouts: {ids: [permuted, stepped], grad: [permuted, expanded_last]}
    expand: product

  - name: integer_views
    shapes: *small
    dtypes: [int64, int8]
    layouts: {all: [transposed, padded, offset]}

  - name: values
    shapes: *small
    values: [tiny, huge, tiny_grad, huge_grad]

  - name: calls
    shapes: *small
    after: {padding_idx: 0}
    backward: [true, false]

  - name: models
    tags: models
    shapes: [{d0: 1, vocab: 151936, hidden: 1}, {d0: 2, d1: 4, vocab: 12, hidden: [768, 2880, 4096]}]
    backward: false

  - name: spread
    tags: spread
    shapes: &spread {d0: 4, d1: 6, vocab: 29, hidden: 24}
    params:
      rank: [none, 2]
      padding_idx: [none, 0, -1]
      picks: [random, distinct, in_order, sorted, skewed, first, last]
      extremes: [false, true]
    dtypes: [float32, float16, bfloat16, int64, int32]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: models_full
    level: full
    tags: models
    shapes:
      - {d0: 4, d1: 1024, vocab: 50257, hidden: 768} # GPT-2
      - {d0: 1, d1: 2048, vocab: 151936, hidden: 896} # Qwen2.5-0.5B
      - {d0: 2, d1: 512, vocab: 32000, hidden: 4096} # Llama 2
    dtypes: [bfloat16, float32]
    params: {padding_idx: [none, 0]}

  - name: repeats_full
    level: full
    shapes: {d0: 8, d1: [2048, 16384], vocab: [2, 1000], hidden: 64}
    params: {picks: [random, skewed], padding_idx: [none, 0]}

  - name: general_full
    level: full
    shapes: {d0: 4, d1: 33, vocab: 500, hidden: 96}
    params: {padding_idx: [none, 0, -1]}
    sweep: [values, layouts, calls]

  # Ids that float32 cannot hold.
  - name: longest_full
    level: full
    shapes: {d0: 1000, vocab: 20000003, hidden: 1}
    dtypes: [float32, bfloat16]

  # Offsets past 2^31 in the result.
  - name: huge_rows
    level: full
    shapes: {d0: 128, vocab: 300, hidden: 4096}
    dtypes: bfloat16
    copies: 4100
    backward: false
