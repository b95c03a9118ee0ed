op: linear_cross_entropy

x-small: &small {tokens: 11, hidden: 24, vocab: 48}
# At the usual spread of 2, this cap bends every logit.
x-caps: &caps {softcap: [none, 3]}

cases:
  - name: basic
    level: smoke
    shapes: *small

  - name: options
    level: smoke
    shapes: {tokens: 13, hidden: 16, vocab: 67}
    params: {ignored: some, softcap: 3}

  - name: general
    shapes: *small
    params: {<<: *caps, ignored: [none, some]}
    sweep: [edges, equal, values]

  # An index to ignore may be a real class, or lie past the last one.
  - name: ignore_index
    shapes: *small
    params: {<<: *caps, ignored: [none, some], ignore_index: [-1, 0, 5, 47, 255]}
    expand: pairwise

  # Kernels split the tokens by vocab / hidden. Whole chunks then have nothing to do, and the others differ in weight.
  - name: ignored_chunks
    shapes: [{tokens: 37, hidden: 16, vocab: 131}, {tokens: 261, hidden: 16, vocab: 40}]
    params: {<<: *caps, ignored: [leading, trailing, runs, all_but_edges, all_but_one]}
    expand: pairwise

  # A loss in 16 bits hides a count that is one off, except among few rows.
  - name: few_rows
    shapes: {tokens: [2, 3, 5], hidden: 32, vocab: 257}
    params: {ignored: [some, all_but_one]}
    backward: [true, false]
    expand: pairwise

  # Without gradients, kernels take another path.
  - name: inference
    shapes: [*small, {tokens: 67, hidden: 8, vocab: 1031}]
    params: {<<: *caps, ignored: [none, runs], ignore_index: [-100, 0], spread: 4}
    backward: false
    expand: pairwise

  # Padding of the vocabulary wins over logits far below zero, and exp overflows on those far above.
  - name: shifted
    shapes: {tokens: 7, hidden: 16, vocab: [37, 1031]}
    params: {shift: [-12, -120, 120]}
    expand: pairwise

  # Gemma 2's cap, with logits that reach it; and tanh far into saturation.
  - name: saturated
    shapes: {tokens: 9, hidden: 16, vocab: 67}
    params: {softcap: [30, 0.5], spread: 24}

  - name: capped_padding
    shapes: {tokens: 7, hidden: 16, vocab: 37}
    params: {softcap: 8, shift: -12}

  # Uniform logits, as from a head that starts at zero; and a target whose probability underflows.
  - name: spreads
    shapes: {tokens: 9, hidden: 16, vocab: 131}
    params: {spread: [0, 0.1, 32], plain: true}

  - name: vocabularies
    shapes: {tokens: 5, hidden: 8, vocab: [3, 17, 64, 127, 256, 385, 777, 1024, 2051, 4096, 4097, 12289]}
    params: {<<: *caps, ignored: [none, some]}
    expand: pairwise

  - name: widths
    shapes: {tokens: 5, hidden: [3, 17, 64, 127, 385, 1160, 4097], vocab: 19}
    params: *caps
    expand: pairwise

  - name: tokens
    shapes: {tokens: [16, 33, 64, 128, 129, 777, 1024, 4099], hidden: 8, vocab: 19}
    params: {ignored: [none, all_but_edges]}
    expand: pairwise

  # Several tiles along every axis, whole or not.
  - name: tiles
    shapes: [{tokens: 70, hidden: 136, vocab: 261}, {tokens: 128, hidden: 64, vocab: 256}]
    params: {<<: *caps, ignored: some}
    expand: pairwise

  # A running sum in 16 bits, of losses or of gradients, stalls among like terms.
  - name: long_sums
    shapes: {tokens: 3000, hidden: 8, vocab: 16}
    params: {spread: 0.5, plain: true}
    values: positive

  # Kernels make vocab / hidden chunks of tokens, and some store the weight's gradient after each.
  - name: many_chunks
    shapes: {tokens: 700, hidden: 2, vocab: 1400}
    params: {spread: 0.5, plain: true}
    values: offset
    dtypes: [float16, bfloat16]

  # The sum of the losses, and the count, are beyond float16.
  - name: many_tokens
    shapes: {tokens: 70001, hidden: 2, vocab: 3}
    dtypes: float16

  # Many small probabilities, which some kernels leave out of the gradients.
  - name: flat
    shapes: {tokens: 3, hidden: 4, vocab: 20000}
    params: {spread: 0.25, plain: true}

  - name: strides
    shapes: *small
    params: {ignored: some}
    layouts: [transposed, stepped, padded, offset]
    expand: pairwise

  - name: layouts
    shapes: [*small, {tokens: 1, hidden: 24, vocab: 48}, {tokens: 16, hidden: 16, vocab: 16}]
    params: *caps
    layouts: {all: [transposed, stepped, padded, offset, expanded]}
    expand: pairwise

  - name: operand_layouts
    shapes: {tokens: 9, hidden: 16, vocab: 67}
    layouts: {x: [padded, offset], weight: [contiguous, transposed], target: stepped}

  - name: calls
    shapes: {tokens: 7, hidden: 8, vocab: 19}
    params: {ignored: some, ignore_index: 0}
    after: [{}, {ignore_index: -100, ignored: none}, {softcap: 3}]

  - name: models
    tags: models
    # The vocabularies of Llama 2, GPT-2 and Qwen2.5, at a width that keeps them cheap.
    shapes: {tokens: 3, hidden: 4, vocab: [32000, 50257, 151936]}
    params: {ignored: some}
    exclude: {vocab: 151936, dtype: [float32, float16]}

  - name: models_capped
    tags: models
    # Gemma 2's cap, over more than two blocks of 32,768.
    shapes: {tokens: 2, hidden: 4, vocab: 70001}
    dtypes: [float32, float16]
    params: {softcap: 30, spread: 8}

  - name: spread
    tags: spread
    shapes: &spread {tokens: 11, hidden: 24, vocab: 48}
    params:
      ignored: [none, some, leading, trailing, runs, all_but_edges, all_but_one]
      ignore_index: [-100, 0, -1]
      softcap: [none, 3, 30]
      spread: [2, 4, 24]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: general_full
    level: full
    shapes: {tokens: 67, hidden: 128, vocab: 1031}
    params: {softcap: [none, 3, 30], ignored: [none, some, runs]}
    seeds: [1, 2]
    sweep: all

  - name: models_full
    level: full
    tags: models
    # SmolLM2 135M, GPT-2, and Gemma's vocabulary at a tenth of its width.
    shapes:
      - {tokens: 512, hidden: 576, vocab: 49152}
      - {tokens: 256, hidden: 768, vocab: 50257}
      - {tokens: 64, hidden: 224, vocab: 256000}
    dtypes: bfloat16
    params: {ignored: some, softcap: [none, 30]}
