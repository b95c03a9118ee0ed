op: moe_route

x-plain: &plain {tokens: 13, experts: 16, k: 4}
x-forty: &forty {tokens: 13, experts: 40, k: 4}
x-two-of-five: &two_of_five {groups: 5, top_groups: 2}
x-four-of-eight: &four_of_eight {groups: 8, top_groups: 4}
x-deepseek: &deepseek {score: sigmoid, bias: balancing, renormalize: true, factor: 2.5}
x-either: &either {score: [sigmoid, softmax], bias: [none, balancing], renormalize: [false, true]}

cases:
  - name: basic
    level: smoke
    shapes: *plain
    params: {score: [sigmoid, softmax], bias: [none, balancing], renormalize: [false, true]}
    expand: pairwise

  - name: grouped
    level: smoke
    shapes: *forty
    params: {<<: [*deepseek, *two_of_five]}

  - name: general
    shapes: *plain
    params: *either
    exclude: {tokens: [256, 385, 1160, 6144, 12289, 33000, 70001]}
    sweep: [edges, long]

  - name: general_grouped
    shapes: *forty
    params: {<<: [*either, *two_of_five], factor: 2.5}
    sweep: [values, layouts]

  - name: odd
    shapes:
      - {tokens: 3, experts: 3, k: 2}
      - {tokens: 17, experts: 36, k: 5}
      - {tokens: 8, experts: 8, k: 8}
      - {tokens: 127, experts: 127, k: 17}
      - {tokens: 36, experts: 160, k: 36}
    params: {score: sigmoid, bias: negative, renormalize: true}

  # Many kernels take this form only, and pairs seldom make it.
  - name: deepseek
    shapes: {tokens: [0, 1, 67], experts: 256, k: 8}
    params: &deepseek_v3 {<<: [*deepseek, *four_of_eight]}

  - name: deepseek_values
    shapes: {tokens: 13, experts: 64, k: 8}
    params: *deepseek_v3
    values: [large, negative]
    layouts: {logits: padded}

  - {name: options, shapes: *plain, params: {<<: *either, factor: 2.827}}
  - {name: options, shapes: *forty, params: {<<: [*either, *two_of_five], factor: 2.827}}

  - &decode
    name: decode
    shapes: {tokens: 1, experts: 64, k: 6}
    params: {<<: *either, factor: 2.5}
    exclude: [{score: softmax, bias: balancing}, {score: sigmoid, bias: none}]
  - {<<: *decode, params: {<<: *either, groups: 8, top_groups: 2, factor: 2.5}}

  - name: top_1
    shapes: {<<: *plain, k: 1}
    params: {score: [sigmoid, softmax], bias: [none, balancing], renormalize: true, factor: 2.5}

  # exp overflows, scores saturate or underflow, and whole rows tie.
  - name: extremes
    shapes: {tokens: 13, experts: 60, k: 6}
    params: {score: [sigmoid, softmax], renormalize: [false, true]}
    values: [large, huge, negative, flat_rows]
    exclude: {renormalize: false, values: [huge, flat_rows]}

  - name: views
    shapes: [*plain, {<<: *plain, tokens: 1}]
    params: {score: [sigmoid, softmax], bias: balancing}
    layouts: {all: [stepped, padded]}
    exclude: {tokens: 1, score: softmax}

  # Powers of two have kernels of their own, and the rest pad a warp or a block.
  - name: expert_counts
    shapes: {tokens: 35, experts: [8, 33, 72, 192, 257, 288, 896, 1024], k: 7}
    params: {score: [sigmoid, softmax], bias: negative, renormalize: true, factor: 2.5}

  # A bias of zeros still changes how groups count. Negative merits lose to an excluded expert's 0.
  - name: biases
    shapes: {tokens: 37, experts: 256, k: 8}
    params: {<<: *deepseek_v3, bias: [zero, negative, raised, wide]}

  - name: softmax_biases
    shapes: *plain
    params: &softmax_biased {score: softmax, bias: negative, renormalize: true}
  - {name: softmax_biases, shapes: *forty, params: {<<: [*softmax_biased, *two_of_five]}}

  - name: groups_of_two
    shapes: {tokens: 37, experts: 16, k: 2}
    params: &sunken {<<: *deepseek, bias: negative, groups: 8, top_groups: 3}
  - name: all_eligible_taken
    shapes: {tokens: 37, experts: 24, k: 6}
    params: {<<: *sunken, top_groups: 2}
  - name: group_sizes
    shapes: {tokens: 37, experts: 24, k: 1}
    params: {<<: *sunken, groups: 4}
  - name: group_sizes
    shapes: {tokens: 37, experts: 32, k: 4}
    params: {<<: *sunken, groups: 4, top_groups: [1, 4]}
  - name: groups_past_a_warp
    shapes: {tokens: 37, experts: 132, k: 8}
    params: {<<: *sunken, groups: 4, top_groups: 2}
  - name: group_sizes
    shapes: {tokens: 37, experts: 512, k: 8}
    params: {<<: *sunken, groups: [2, 16], top_groups: 1}
  - name: many_groups
    shapes: {tokens: 37, experts: 320, k: 16}
    params: {<<: *sunken, groups: [40, 64], top_groups: 9}

  - name: unbiased_groups
    shapes: {tokens: 37, experts: 16, k: 2}
    params: &unbiased {score: [sigmoid, softmax], groups: 8, top_groups: 3, renormalize: true}
  - name: unbiased_groups
    shapes: {tokens: 37, experts: 384, k: 9}
    params: {<<: *unbiased, groups: 6, top_groups: 2}

  - name: one_group
    shapes: {tokens: 13, experts: 384, k: 8}
    params: {<<: *deepseek, groups: 1, top_groups: 1, factor: 2.827} # Kimi K2

  # Experts tie, a group's best two tie, and groups tie.
  - &ties
    name: ties
    shapes: {tokens: 70, experts: 24, k: 4}
    params: &tied {score: [sigmoid, softmax], bias: [none, balancing], logits: tied, renormalize: true}
    exclude: {score: softmax, bias: balancing}
  - {<<: *ties, shapes: {tokens: 70, experts: 64, k: 8}, params: {<<: [*tied, *four_of_eight]}}

  # Among many rows, some have runners-up too close for 16 bits to tell apart.
  - &close_calls
    name: close_calls
    shapes: {tokens: 1100, experts: 32, k: 4}
    params: &close {score: [sigmoid, softmax], bias: [none, balancing], renormalize: true}
    exclude: [{score: softmax, bias: balancing}, {score: sigmoid, bias: none}]
  - {<<: *close_calls, params: {<<: [*close, *four_of_eight]}}

  # Scores that vanish beside the bias, or beside an epsilon, and are then renormalised.
  - &faint
    name: faint
    shapes: {tokens: 13, experts: 256, k: 8}
    params: {<<: *deepseek, bias: raised, logits: faint}
  - {<<: *faint, params: {<<: *deepseek_v3, bias: raised, logits: faint}}

  - name: shifted
    shapes: *plain
    params: {score: softmax, shift: [-3e4, -200]}

  # The rows that pad a graph's batch.
  - name: nan_rows
    shapes: *plain
    params: &padded {score: [sigmoid, softmax], bias: balancing, renormalize: true, nan_rows: true}
  - {name: nan_rows, shapes: *forty, params: {<<: [*padded, *two_of_five]}}

  - name: calls
    shapes: *forty
    params: {<<: [*deepseek, *two_of_five]}
    after: [{}, {score: softmax, renormalize: false, factor: 1}, {bias: none}, {top_groups: 3}]

  # Kernels are compiled for these sizes, once for each set of options.
  - name: models
    tags: models
    shapes:
      - {tokens: 21, experts: 128, k: 1} # Llama 4 Maverick
      - {tokens: 21, experts: 64, k: 6} # Moonlight
      - {tokens: 21, experts: [128, 160, 256], k: 8} # GLM-4.5 Air, GLM-4.5, MiniMax-M2
      - {tokens: 21, experts: 512, k: 22} # Nemotron 3 Super
    params: *deepseek

  - name: softmax_models
    tags: models
    shapes:
      - {tokens: 21, experts: [32, 128], k: 4} # gpt-oss
      - {tokens: 21, experts: [128, 256], k: 8} # Qwen3 MoE, Qwen3.5
      - {tokens: 21, experts: 512, k: 10} # Qwen3-Next
    params: {score: softmax, renormalize: true}

  - name: other_models
    tags: models
    shapes: {tokens: 21, experts: 128, k: [1, 8]}
    params: {score: [sigmoid, softmax], bias: [none, balancing]}
    exclude: [{score: softmax, bias: none}, {score: sigmoid, bias: balancing}]

  - name: deepseek_v2
    tags: models
    shapes: {tokens: 70, experts: 160, k: 6}
    params: {score: softmax, groups: 8, top_groups: 3, factor: 16}

  # Prefill has kernels of its own.
  - &prefill
    name: prefill
    tags: models
    shapes: {tokens: 67, experts: 256, k: 8}
    params: *deepseek_v3
    copies: 125
  - {<<: *prefill, shapes: {tokens: 67, experts: 384, k: 8}, params: *deepseek}

  - name: softmax_prefill
    tags: models
    shapes: {tokens: 67, experts: 128, k: 8}
    params: {score: softmax, renormalize: true}
    copies: 125

  # More tokens than the 65,535 of a launch grid's outer axes.
  - name: many_tokens
    shapes: {tokens: 301, experts: 8, k: 2}
    params: {<<: *deepseek, groups: 4, top_groups: 2}
    copies: 220

  - &models_full
    name: models_full
    level: full
    tags: models
    shapes: {tokens: 32768, experts: [128, 384, 512], k: 8}
    params: &biases {<<: *either, bias: [none, balancing, raised], factor: 2.5}
    seeds: [1, 2]
    expand: pairwise
  - {<<: *models_full, shapes: {tokens: 32768, experts: 256, k: 8}, params: {<<: [*biases, *four_of_eight]}}

  - name: spread
    tags: spread
    shapes: &spread {tokens: 13, experts: 16, k: 4}
    params:
      score: [sigmoid, softmax]
      bias: [none, balancing, zero, negative, raised, wide]
      groups: [none, 8, 5]
      top_groups: [none, 2, 4]
      renormalize: [false, true]
      factor: [1, 2.5, 2.827]
      logits: [spread, tied, faint]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    params: {score: sigmoid}
    layouts: [far]

  - name: long_prefill
    level: full
    tags: models
    shapes: {tokens: 301, experts: [256, 384], k: 8}
    params: {<<: *deepseek, groups: 1, top_groups: 1}
    copies: 220

  - &general_full
    name: general_full
    level: full
    shapes: {tokens: 300, experts: 256, k: 8}
    params: &every {<<: *either, bias: [none, balancing, negative, raised, wide], logits: [spread, tied]}
    sweep: all
  - {<<: *general_full, name: grouped_full, params: {<<: [*every, *four_of_eight]}}
