op: ffn

x-small: &small {batch: 2, seq: 7, hidden: 32, inter: 48}

cases:
  - name: basic
    level: smoke
    shapes: *small
    params: {activation: [relu, silu, gelu, gelu_tanh], gated: [false, true]}
    expand: pairwise

  - name: biased
    level: smoke
    shapes: *small
    params: {activation: silu, gated: true, up_bias: true, gate_bias: true, down_bias: true}

  - name: vllm_mlu
    tags: upstream
    shapes: {batch: 1, seq: [1, 64, 1024], hidden: [16, 24], inter: 32}
    dtypes: [float16, float32]
    params: {activation: [relu, silu], gated: true}

  - name: general
    shapes: *small
    params: {activation: [silu, gelu], gated: [false, true], up_bias: [false, true], down_bias: [false, true]}
    sweep: all

  # The form that most models use, and that pairs seldom leave without a bias.
  - name: swiglu
    shapes: *small
    params: {activation: silu, gated: true}
    sweep: [odd, long, layouts]

  - name: options
    shapes: *small
    params:
      activation: [relu, silu, gelu, gelu_tanh]
      gated: [false, true]
      up_bias: [false, true]
      gate_bias: [false, true]
      down_bias: [false, true]
    values: [normal, small, large, huge, negative]
    exclude: {gated: false, gate_bias: true}
    expand: pairwise

  - name: each_activation
    shapes: {batch: 2, seq: 35, hidden: 40, inter: 136}
    params: {activation: [relu, silu, gelu, gelu_tanh], gated: [false, true]}

  - name: saturated
    shapes: *small
    params: {activation: [silu, gelu, gelu_tanh]}
    values: huge

  - name: bias_sets
    shapes: *small
    params: {activation: silu, gated: true, up_bias: [false, true], gate_bias: [false, true], down_bias: [false, true]}

  - name: all_biases
    shapes: *small
    params: {activation: [relu, gelu_tanh], gated: true, up_bias: true, gate_bias: true, down_bias: true}
    sweep: [edges, equal, calls]

  - name: bias_views
    shapes: *small
    params: {activation: silu, gated: true, up_bias: true, gate_bias: true, down_bias: true}
    layouts: {gate_bias: [stepped, offset, expanded]}

  # Decoding has paths of its own, so it meets every set of options in every dtype.
  - name: one_token
    shapes: {batch: 1, seq: 1, hidden: 32, inter: 48}
    params: {activation: [relu, silu, gelu, gelu_tanh], gated: [false, true], up_bias: [false, true]}

  # More batch entries than the 65,535 of a launch grid's outer axes.
  - name: many_batches
    shapes: {batch: 301, seq: 1, hidden: 8, inter: 8}
    params: {activation: silu, gated: true}
    copies: 220

  # One axis of a model at a time.
  - name: model_widths
    tags: models
    shapes:
      - {batch: 1, seq: 3, hidden: [4096, 8192], inter: 8}
      - {batch: 1, seq: 3, hidden: 8, inter: [11008, 14336]}
    params: {activation: silu, gated: true}

  - name: models
    tags: models
    shapes: {batch: 1, seq: 3, hidden: 768, inter: 3072} # GPT-2
    params: {activation: gelu_tanh, up_bias: true, down_bias: true}
    backward: false

  - name: gated_models
    tags: models
    shapes: {batch: 1, seq: 3, hidden: 2048, inter: 768} # an expert of Qwen3 30B-A3B
    params: {activation: silu, gated: true}
    backward: false

  - name: spread
    tags: spread
    shapes: &spread {batch: 2, seq: 7, hidden: 32, inter: 48}
    params:
      activation: [silu, relu, gelu, gelu_tanh]
      gated: [false, true]
      up_bias: [false, true]
      gate_bias: [false, true]
      down_bias: [false, true]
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
      - {batch: 1, seq: [1, 256], hidden: 4096, inter: 14336} # Llama 3 8B
      - {batch: 1, seq: 256, hidden: 3584, inter: 18944} # Qwen2.5 7B
    dtypes: [float16, bfloat16]
    params: {activation: silu, gated: true}

  - name: general_full
    level: full
    shapes: {batch: 2, seq: 70, hidden: 256, inter: 384}
    params: {activation: [relu, silu, gelu, gelu_tanh], gated: [false, true]}
    seeds: [1, 2, 3]
    sweep: all
