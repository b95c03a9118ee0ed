op: kv_cache_write

x-small: &small {tokens: 21, kv_heads: 3, head_dim: 32}
# 8-bit caches. At these scales some keys and some values saturate.
x-fp8: &fp8 {k_scale: 0.005, v_scale: 0.006}

cases:
  - name: basic
    level: smoke
    shapes: {tokens: 21, kv_heads: 3, head_dim: 64}
    params: {skipped: [false, true]}

  - name: general
    shapes: {tokens: 21, kv_heads: 3, head_dim: 32}
    params: {skipped: [false, true]}
    sweep: all

  - name: large_pages
    shapes: {tokens: 700, kv_heads: 2, head_dim: 8, block: [512, 528, 1024]}

  # Page numbers beyond 16 bits.
  - name: many_pages
    shapes: {tokens: 66000, kv_heads: 1, head_dim: 2, block: 1}

  - name: models
    tags: models
    shapes: {tokens: [1, 70], kv_heads: 8, head_dim: 128} # Llama 3 8B

  - name: spread
    tags: spread
    shapes: &spread {tokens: 21, kv_heads: 3, head_dim: 32}
    params: {skipped: [false, true], k_scale: [none, 0.005, 0.011], v_scale: [none, 0.006, 0.017]}
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: models_full
    level: full
    tags: models
    shapes: {tokens: 8192, kv_heads: 8, head_dim: 128, block: [16, 256]} # Llama 3 8B
    params: {skipped: true}
    seeds: [1, 2]

  - name: fp8_basic
    level: smoke
    shapes: {tokens: 21, kv_heads: 3, head_dim: 64}
    params: {k_scale: 0.011, v_scale: 0.017}

  # A code is one byte, so vector stores differ from those of 16 bits at every head size.
  - name: fp8_sizes
    shapes:
      - {tokens: [0, 1, 4200], kv_heads: 2, head_dim: 8}
      - {tokens: 5, kv_heads: 1, head_dim: [1, 17, 36, 80, 256, 576]}
      - {tokens: 5, kv_heads: 36, head_dim: 128}
      - {tokens: 70, kv_heads: 2, head_dim: 16, block: [1, 48, 256]}
    params: {<<: *fp8, skipped: true}

  # At 0.0001 nearly all values saturate, and at 70 most codes are subnormal. A scale of 1 is often skipped.
  - name: fp8_scales
    shapes: *small
    params: {k_scale: [0.0001, 1, 70], v_scale: [0.0001, 1, 70]}
    exclude: [{k_scale: 0.0001, v_scale: 70}, {k_scale: 70, v_scale: [0.0001, 1]}, {k_scale: 1, v_scale: 70}]

  # Scales grow with the values, and these become 1. A kernel that skips them must still saturate.
  - name: fp8_unscaled
    shapes: *small
    params: {k_scale: 0.0009765625, v_scale: 0.0009765625}
    values: outliers

  - name: fp8_values
    shapes: *small
    params: *fp8
    values: [tiny, huge, zero_rows]

  - name: fp8_views
    shapes: *small
    params: *fp8
    layouts: {all: [permuted, padded, offset, stepped]}

  # As when the keys are fresh from the rotary, and the values still lie in the fused projection.
  - name: fp8_unlike_views
    shapes: *small
    params: *fp8
    layouts: {v: padded, k_cache: padded}

  - name: fp8_calls
    shapes: *small
    params: *fp8
    after: {k_scale: 0.03, v_scale: 0.011}

  - name: fp8_models
    tags: models
    shapes: {tokens: 70, kv_heads: 8, head_dim: 128} # Llama 3 8B
    params: {k_scale: 0.03, v_scale: 0.008}

  - name: fp8_full
    level: full
    shapes: *small
    params: {skipped: [false, true], k_scale: [0.003, 0.011], v_scale: [0.017, 0.004]}
    sweep: all
