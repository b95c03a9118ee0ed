op: rope_table

x-small: &small {tokens: 19, dim: 64}
x-scalings: &scalings [linear, llama3, yarn, longrope]

cases:
  - name: basic
    level: smoke
    shapes: {tokens: 19, dim: 64}

  - name: scaled_basic
    level: smoke
    shapes: *small
    dtypes: [float32, bfloat16]
    params: {context: 32768, scaling: *scalings}

  - name: sections_basic
    level: smoke
    shapes: *small
    dtypes: [float32, bfloat16]
    params: {sections: 3+2+2, interleaved_sections: [false, true]}

  - name: general
    shapes: {tokens: 19, dim: 32}
    params: {base: [10000, 500000], context: [200, 4096, 131072]}
    sweep: [edges, odd, long, equal, layouts, calls]

  # Past 2,048 a position is no longer exact in float16, and past 65,504 not finite.
  - name: models
    tags: models
    shapes: {tokens: 70, dim: [64, 128, 256]}
    params: {base: [10000, 500000, 1e6], context: [8192, 131072, 1048576]}
    expand: pairwise

  # Within the original context and beyond it, where a kernel may extend its table by another formula.
  - name: scaled
    shapes: *small
    params: {base: [10000, 500000], context: [1000, 131072], scaling: *scalings, factor: [none, 32]}
    expand: pairwise

  # A factor that is not whole, and one that changes nothing.
  - name: factors
    shapes: *small
    params: {context: 131072, scaling: *scalings, factor: [2.5, 1]}
    exclude: [{scaling: [linear, llama3], factor: 1}]

  - name: scaled_sizes
    shapes:
      - {tokens: [1, 1160], dim: 32}
      - {tokens: 7, dim: [2, 6, 80, 512]}
    params: {context: 32768, scaling: *scalings}
    expand: pairwise

  - name: scaled_layouts
    shapes: *small
    params: {context: 32768, scaling: *scalings}
    layouts: {positions: stepped}

  # At a base of 100 no pair is slow enough to be stretched in full.
  - name: scaled_bases
    shapes: {tokens: 19, dim: 128}
    params: {base: [100, 1e7], context: 1048576, scaling: [llama3, yarn], factor: 128}

  - name: scaled_empty
    shapes: {tokens: 0, dim: 32}
    params: {scaling: [linear, llama3, yarn]}
    dtypes: float32

  # A table that is kept between calls must follow every key.
  - name: scaled_calls
    shapes: *small
    params: {context: 32768, scaling: *scalings}
    after: {factor: 2}

  - name: scaled_after_plain
    shapes: *small
    params: {context: 32768, scaling: yarn}
    after: {scaling: none}

  - name: llama3
    shapes: *small
    params:
      context: 65536
      scaling: llama3
      factor: [none, 32]
      original_context: [none, 1000]
      low_freq_factor: [none, 2.5]
      high_freq_factor: [none, 12]
    expand: pairwise

  # At 100 the ramp would start before the first pair, and at 200,000 it ends after the last one.
  - name: yarn_ramp
    shapes: *small
    params: {context: 262144, scaling: yarn, original_context: [100, 4096, 200000], untruncated: [false, true]}

  - name: yarn_betas
    shapes: *small
    params: {context: 65536, scaling: yarn, beta_fast: [none, 10], beta_slow: [none, 3], untruncated: [false, true]}
    expand: pairwise

  # mscale and mscale_all_dim count only together, and only where attention_factor is not given.
  - name: yarn_mscale
    shapes: *small
    params: {scaling: yarn, factor: 40, mscale: [none, 0.707, 1], mscale_all_dim: [none, 0.707, 1]}

  - name: attention_factor
    shapes: *small
    params: {context: 32768, scaling: [yarn, longrope], factor: [32, 1], attention_factor: [1, 0.8]}
    exclude: [{factor: 1, attention_factor: 1}]

  - name: attention_factor_with_mscale
    shapes: *small
    params: {scaling: yarn, attention_factor: 1.3, mscale: 1, mscale_all_dim: 0.707}

  # The largest position is just short of the original context, on it, and past it.
  - name: longrope_switch
    shapes: {tokens: [1, 19], dim: 32}
    params: {context: [4096, 4097, 4098], scaling: longrope, original_context: 4096}

  - name: longrope_many_tokens
    shapes: {tokens: 1160, dim: 8}
    params: {context: 1000, scaling: longrope, original_context: 1000}

  - name: longrope_returns_to_short
    shapes: *small
    params: {context: 4096, scaling: longrope}
    after: {context: 32768}

  # Three unequal sections, a long last one, and empty ones.
  - name: sections
    shapes: *small
    params: {sections: [7+4+5, 1+2+5, 0+1+1, 1+0+1, 1+0+0], interleaved_sections: [false, true]}

  - name: sections_sizes
    shapes:
      - {tokens: [0, 1, 3, 1160], dim: 32}
      - {tokens: 7, dim: [2, 6, 80, 512]}
    params: {sections: 7+4+5, interleaved_sections: [false, true]}
    expand: pairwise

  # Text alone has three equal rows, which models pass with a stride of 0.
  - name: sections_layouts
    shapes: *small
    params: {sections: 7+4+5, interleaved_sections: [false, true]}
    layouts: {positions: [transposed, stepped, padded, offset, expanded]}
    expand: pairwise

  # Three tokens make positions square, and one token hides its strides.
  - name: sections_few_tokens
    shapes: {tokens: [1, 3], dim: 128}
    params: {sections: 24+20+20, interleaved_sections: [false, true]}
    layouts: {positions: [padded, transposed]}
    expand: pairwise

  - name: sections_many_tokens
    shapes: {tokens: 8200, dim: 8}
    params: {sections: 2+1+1, interleaved_sections: [false, true]}

  - name: sections_calls
    shapes: *small
    params: {sections: 7+4+5, interleaved_sections: true}
    after: [{sections: 2+5+1}, {interleaved_sections: false}]

  # With longrope, the one position that is long enough is in the last row.
  - name: scaled_sections
    shapes: *small
    params: {context: 8193, scaling: *scalings, sections: 7+4+5, interleaved_sections: [false, true]}

  - name: gemma3
    tags: models
    shapes: {tokens: 40, dim: 256}
    params: {base: 1e6, context: 131072, scaling: linear}

  - name: llama3_models
    tags: models
    shapes: {tokens: 40, dim: [64, 128]} # Llama 3.2 1B, Llama 3.1
    params: {base: 500000, context: 131072, scaling: llama3, factor: [none, 32]}

  - name: gpt_oss
    tags: models
    shapes: {tokens: 40, dim: 64}
    params: {base: 150000, context: 131072, scaling: yarn, factor: 32, original_context: 4096, untruncated: true}

  - name: deepseek
    tags: models
    shapes: {tokens: 40, dim: 64}
    params: &deepseek
      {context: 163840, scaling: yarn, factor: 40, original_context: 4096, mscale: 1, mscale_all_dim: 1}

  - name: kimi
    tags: models
    shapes: {tokens: 40, dim: 64}
    params: {<<: *deepseek, base: 50000, context: 131072, factor: 32, beta_fast: 1}

  - name: qwen3
    tags: models
    shapes: {tokens: 40, dim: 128}
    params: {base: 1e6, context: 131072, scaling: yarn, factor: 4, original_context: 32768}

  - name: phi3
    tags: models
    shapes: {tokens: 40, dim: 96}
    params: {context: [4096, 131072], scaling: longrope, factor: 32, original_context: 4096}

  # Llama 4 Scout's band of blended pairs is empty, which divides by zero if it is computed.
  - name: llama4
    tags: models
    shapes: {tokens: 40, dim: 128}
    params: {base: 500000, context: 1048576, scaling: llama3, factor: 16, high_freq_factor: 1}

  - name: qwen2_vl
    tags: models
    shapes: {tokens: 40, dim: [64, 128]} # GLM-4V has the same proportions
    params: {base: 1e6, context: 32768, sections: 16+24+24}

  - name: qwen3_vl
    tags: models
    shapes: {tokens: 40, dim: 128}
    params: {base: 5e6, context: 262144, sections: 24+20+20, interleaved_sections: true}

  - name: qwen3_5
    tags: models
    shapes: {tokens: 40, dim: 64}
    params: {base: 1e7, context: 262144, sections: 11+11+10, interleaved_sections: true}

  - name: spread
    tags: spread
    shapes: &spread {tokens: 19, dim: 32}
    params:
      base: [10000, 500000, 1e6]
      context: [4096, 131072, 32768]
      scaling: [none, linear, llama3, yarn, longrope]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: models_full
    level: full
    tags: models
    shapes: {tokens: 131072, dim: 128} # Llama 3.1
    params: {base: 500000, context: 131072}
    seeds: [1, 2]

  - name: scaled_full
    level: full
    shapes: {tokens: 300, dim: 128}
    params:
      base: [10000, 1e6]
      context: [4096, 1048576]
      scaling: *scalings
      factor: [none, 40]
      sections: [none, 7+4+5]
    sweep: [edges, odd, long, layouts, calls]

  - name: sections_full
    level: full
    shapes: {tokens: 300, dim: 128}
    params: {context: [4096, 262144], sections: [7+4+5, 1+2+5], interleaved_sections: [false, true]}
    sweep: [edges, odd, long, layouts, calls]
