op: fused_moe

x-small: &small {tokens: 13, hidden: 32, inter: 24, experts: 5, k: 2}
x-biases: &biases {gate_up_bias: true, down_bias: true}
x-gpt-oss: &gpt_oss {activation: silu, <<: *biases, limit: 1.5, alpha: 1.702, offset: 1}

cases:
  - name: basic
    level: smoke
    shapes: *small
    params: {activation: silu, weights: normalized, dropped: [none, some]}

  - name: gpt_oss
    level: smoke
    shapes: *small
    params: {<<: *gpt_oss, weights: normalized}

  - name: llama4
    level: smoke
    shapes: {<<: *small, k: 1}
    params: {activation: silu, weights_on_input: true}

  # The form that most models use, and that many kernels take alone.
  - name: general
    shapes: *small
    params: {activation: silu, weights: [scores, normalized]}
    exclude: {values: [small, offset, flat_rows, heavy_end, positive, outliers]}
    sweep: [edges, values]

  - name: long
    shapes:
      - {tokens: 2051, hidden: 16, inter: 16, experts: 3, k: 1}
      - {tokens: 3, hidden: 1163, inter: 8, experts: 2, k: 2}
      - {tokens: 3, hidden: 8, inter: 1163, experts: 2, k: 2}
      - {tokens: 2, hidden: 16, inter: 8, experts: 288, k: 9}
    params: {activation: silu, weights: normalized}

  # Whole tiles of both widths, which some kernels demand.
  - name: aligned
    shapes:
      - {tokens: [1, 33], hidden: 128, inter: 128, experts: 4, k: 2}
      - {tokens: 8, hidden: 256, inter: 64, experts: 4, k: 2}
      - {tokens: 8, hidden: 64, inter: 192, experts: 4, k: 2}
    params: {activation: silu, weights: normalized}
    backward: false

  - name: odd
    shapes:
      - {tokens: 3, hidden: 3, inter: 17, experts: 3, k: 3}
      - {tokens: 17, hidden: 127, inter: 36, experts: 17, k: 6}
      - {tokens: 16, hidden: 16, inter: 16, experts: 16, k: 16}
      - {tokens: 8, hidden: 16, inter: 8, experts: 4, k: 4}
      - {tokens: 70, hidden: 136, inter: 136, experts: 3, k: 2}
    params: {activation: silu}

  - name: views
    shapes: *small
    params: {activation: silu, weights: normalized}
    layouts: [transposed, padded, offset, expanded]

  - name: other_views
    shapes: *small
    params: {activation: silu, weights: normalized}
    layouts: {all: [permuted, stepped]}

  # An axis of 1 makes a view look dense.
  - name: thin_views
    shapes: [{<<: *small, tokens: 1}, {<<: *small, k: 1}]
    params: {activation: silu, weights_on_input: [false, true]}
    layouts: {all: stepped}
    backward: false

  - name: bias_views
    shapes: *small
    params: {activation: silu, <<: *biases}
    layouts: {all: [transposed, padded]}

  - name: calls
    shapes: *small
    params: {activation: silu, dropped: some}
    after: {dropped: none}
    backward: [true, false]

  - name: stale_options
    shapes: *small
    params: {<<: *gpt_oss, weights_on_input: true}
    after: {limit: none, alpha: none, offset: 0, weights_on_input: false, gate_up_bias: false}
    backward: false

  - name: stale_activation
    shapes: *small
    params: {activation: silu}
    after: {activation: gelu}
    backward: false

  - name: each_activation
    shapes: *small
    params: {activation: [relu, gelu, gelu_tanh]}

  - name: saturated
    shapes: *small
    params: {activation: [gelu, gelu_tanh], gate_up_bias: true}
    values: huge

  # Each option alone, for the kernels that take no other.
  - name: biases
    shapes: *small
    params: {activation: silu, gate_up_bias: [false, true], down_bias: [false, true], weights: normalized}
    exclude: {gate_up_bias: false, down_bias: false}

  - name: gate_options
    shapes: *small
    params: {activation: silu, limit: [none, 1.5], alpha: [none, 1.702], offset: [0, 1], weights: normalized}
    exclude: [{limit: none, alpha: none, offset: 0}, {limit: 1.5, alpha: 1.702}, {limit: 1.5, offset: 1}]

  - name: option_pairs
    shapes: *small
    params:
      activation: silu
      gate_up_bias: [false, true]
      down_bias: [false, true]
      limit: [none, 1.5]
      weights_on_input: [false, true]
      dropped: some
    exclude: {gate_up_bias: true, down_bias: true, limit: 1.5}
    backward: false

  - name: activations_with_options
    shapes: {<<: *small, tokens: [1, 13]}
    params: {activation: [relu, gelu, gelu_tanh], <<: *biases, weights_on_input: true, dropped: some}
    backward: false

  - name: all_options
    shapes: {<<: *small, tokens: [1, 13]}
    params: {<<: *gpt_oss, alpha: 0.5, offset: -0.5, weights_on_input: true, dropped: some}

  # The limits of gpt-oss and DeepSeek-V4 need large values to bite.
  - name: model_limits
    shapes: *small
    params: {activation: silu, limit: [7, 10], weights: normalized}
    values: large
    backward: false

  - name: on_input
    shapes: [{<<: *small, tokens: 1, k: 1}, {<<: *small, k: 3}]
    params: {activation: silu, weights_on_input: true}

  # Weights of zero have gradients too.
  - name: signed_weights
    shapes: *small
    params: {activation: silu, weights: signed}

  # Decoding, prefill and wide layers have paths of their own, so each meets the options.
  - name: paths
    shapes:
      - {tokens: [1, 4], hidden: 32, inter: 24, experts: 32, k: 4}
      - {tokens: 1100, hidden: 16, inter: 8, experts: 4, k: 2}
      - {tokens: 5, hidden: 328, inter: 264, experts: 2, k: 2}
      - {tokens: 7, hidden: 19, inter: 13, experts: 3, k: 1}
    params: {<<: *gpt_oss, dropped: some, weights_on_input: [false, true]}
    backward: false

  - name: decode
    shapes: {tokens: [1, 2, 8, 16], hidden: 32, inter: 32, experts: 64, k: 6}
    params: {activation: silu, dropped: [none, some]}
    exclude: {tokens: [2, 16], dropped: some}
    backward: false

  # Two experts get all the tokens: on and past the tiles of rows.
  - name: tile_edges
    shapes: {tokens: [33, 64, 129, 256], hidden: 16, inter: 16, experts: 6, k: 2}
    params: {activation: silu, load: same}
    backward: [true, false]
    exclude: [{tokens: [33, 256], backward: true}, {tokens: [64, 129], backward: false}]

  # Every expert has work: one row each, or a whole tile.
  - name: even_loads
    shapes:
      - {tokens: 32, hidden: 8, inter: 8, experts: 256, k: 8}
      - {tokens: 64, hidden: 16, inter: 8, experts: 8, k: 2}
    params: {activation: silu, load: even}
    backward: false

  # Their gradients must be zeros.
  - name: idle_experts
    shapes: {<<: *small, experts: 8}
    params: {activation: silu, load: some_idle, gate_up_bias: [false, true], down_bias: [false, true]}
    exclude: [{gate_up_bias: false, down_bias: true}, {gate_up_bias: true, down_bias: false}]

  # A bias's gradient sums over all of an expert's tokens.
  - name: crowded
    shapes: {tokens: 1100, hidden: 8, inter: 8, experts: 8, k: 4}
    params: {activation: silu, <<: *biases, load: crowded}

  - name: padding
    shapes: {tokens: 70, hidden: 32, inter: 24, experts: 8, k: 4}
    params: {activation: silu, dropped: [most, all]}

  - name: padded_ends
    shapes: {tokens: 13, hidden: 32, inter: 24, experts: 8, k: 3}
    params: {activation: silu, down_bias: true, dropped: [last_slot, last_tokens, all]}
    backward: false

  # The weights beside a -1 hold NaN, and so do the tokens that have no expert.
  - name: nan_padding
    shapes: *small
    params: {activation: silu, down_bias: [false, true], weights_on_input: [false, true], dropped: some, nan_padding: true}
    exclude: {down_bias: true, weights_on_input: true}
    backward: false

  # Past the chunks of 32,768 or 65,536 tokens in which serving engines work.
  - name: many_tokens
    shapes: {tokens: 301, hidden: 8, inter: 8, experts: 4, k: 2}
    params: {activation: silu}
    copies: 220
    backward: false

  - name: prefill
    shapes: {tokens: 131, hidden: 8, inter: 8, experts: 72, k: 8}
    params: {<<: *gpt_oss, dropped: some}
    copies: 64
    backward: false

  # One axis of a model at a time.
  - name: model_routing
    tags: models
    shapes:
      - {tokens: 8, hidden: 16, inter: 8, experts: [128, 256], k: 8} # Qwen3 MoE, DeepSeek-V3
      - {tokens: 8, hidden: 16, inter: 8, experts: 512, k: 10} # Qwen3-Next
      - {tokens: 1, hidden: 16, inter: 8, experts: 384, k: 8} # Kimi K2
      - {tokens: 3, hidden: 8, inter: 8, experts: 512, k: 22} # Nemotron 3 Super
      - {tokens: 8, hidden: 8, inter: 8, experts: 1030, k: 2}
    params: {activation: silu}
    backward: false

  - name: model_widths
    tags: models
    shapes:
      - {tokens: 3, hidden: [2880, 4096, 7168, 8200], inter: 8, experts: 2, k: 2}
      - {tokens: 3, hidden: 8, inter: [768, 1408, 2880, 14336], experts: 2, k: 2}
    params: {activation: silu}
    backward: false

  - name: spread
    tags: spread
    shapes: &spread {tokens: 13, hidden: 32, inter: 24, experts: 5, k: 2}
    params:
      activation: [silu, relu, gelu, gelu_tanh]
      gate_up_bias: [false, true]
      down_bias: [false, true]
      limit: [none, 1.5, 7]
      alpha: [none, 1.702, 0.5]
      offset: [0, 1, -0.5]
      weights_on_input: [false, true]
      load: [random, even, crowded, same, some_idle]
      weights: [scores, normalized, signed]
      dropped: [none, some, most, last_slot, last_tokens, all]
      nan_padding: [false, true]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    params: {activation: silu}
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    params: {activation: [silu, relu, gelu, gelu_tanh]}
    values: nan_rows
    backward: false

  - name: models_full
    level: full
    tags: models
    shapes:
      - {tokens: [1, 512], hidden: 2048, inter: 768, experts: 16, k: 8} # an eighth of Qwen3 30B-A3B's experts
      - {tokens: [1, 512], hidden: 2048, inter: 512, experts: 32, k: 10} # a sixteenth of Qwen3-Next's
      - {tokens: 64, hidden: 7168, inter: 256, experts: 16, k: 8} # a shard of DeepSeek-V3's
    dtypes: [float16, bfloat16]
    params: {activation: silu, dropped: [none, most]}
    expand: pairwise

  - name: gpt_oss_full
    level: full
    tags: models
    shapes: {tokens: [1, 256], hidden: 2880, inter: 2880, experts: 4, k: 4} # an eighth of gpt-oss 20B's experts
    dtypes: bfloat16
    params: {<<: *gpt_oss, limit: 7, weights: normalized}
    values: large
    backward: false

  # Over 2^31 elements in the experts' results.
  - name: huge
    level: full
    shapes: {tokens: 65, hidden: 4096, inter: 8, experts: 8, k: 8}
    dtypes: float16
    params: {activation: silu}
    copies: 1030
    backward: false

  - name: general_full
    level: full
    shapes: *small
    params: {activation: silu, weights: [scores, normalized]}
    sweep: all

  - name: options_full
    level: full
    shapes: {tokens: 70, hidden: 64, inter: 96, experts: 8, k: 3}
    params:
      activation: [silu, gelu, relu]
      gate_up_bias: [false, true]
      down_bias: [false, true]
      limit: [none, 1.5]
      weights_on_input: [false, true]
      load: [random, crowded, some_idle]
      dropped: [none, some]
    sweep: all
