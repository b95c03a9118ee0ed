op: self_attention

x-small: &small {seq: 13, batch: 3, hidden: 32, heads: 4, kv_heads: 2, head_dim: 8}

cases:
  - name: megatron
    level: smoke
    tags: upstream
    shapes: {seq: 32, batch: 2, hidden: 12, heads: 4, head_dim: 3}
    params: {recompute: [false, true], mask: [none, shared]}

  - name: basic
    level: smoke
    shapes: *small
    params: {causal: true}

  - name: plain
    shapes: *small
    params: {causal: [false, true], recompute: [false, true]}
    sweep: all

  - name: mask
    shapes: [*small, {seq: 140, batch: 2, hidden: 32, heads: 2, head_dim: 16}]
    params: {causal: [false, true], mask: [full, per_batch, shared, keys], empty_rows: [false, true], recompute: [false, true]}
    layouts: {mask: [contiguous, transposed, padded, expanded]}
    expand: pairwise

  - name: models
    tags: models
    shapes: {seq: 5, batch: 1, hidden: 896, heads: 14, kv_heads: 2, head_dim: 64} # Qwen2.5 0.5B
    params: {causal: true}

  - name: spread
    tags: spread
    shapes: &spread {seq: 13, batch: 3, hidden: 32, heads: 4, kv_heads: 2, head_dim: 8}
    params:
      causal: [false, true]
      mask: [none, full, per_batch, shared, keys]
      empty_rows: [false, true]
      recompute: [false, true]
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
    shapes:
      - {seq: 1024, batch: 2, hidden: 768, heads: 12, head_dim: 64} # GPT-2
      - {seq: 512, batch: 1, hidden: 4096, heads: 32, kv_heads: 8, head_dim: 128} # Llama 3 8B
    dtypes: [float16, bfloat16]
    params: {causal: true, recompute: [false, true]}
    seeds: [1, 2]
    expand: pairwise
