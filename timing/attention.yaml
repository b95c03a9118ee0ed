# Dense, packed, paged and sparse attention.
op: attention
defaults: {tags: models, dtypes: bfloat16, params: {causal: true}}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, seq_q: [32, 128], heads: 14, kv_heads: 2, head_dim: 64}}
  - {name: timing, shapes: {batch: 1, seq_q: 512, heads: 32, kv_heads: 8, head_dim: 128}}
  - &largest {name: timing, shapes: {batch: 1, seq_q: 2048, heads: 4, kv_heads: 1, head_dim: 128}, copies: 32}
  - {<<: *largest, level: full, dtypes: float16}
---
op: attention_varlen
defaults: {tags: models, dtypes: bfloat16, params: {causal: true}}
cases:
  - name: timing
    level: smoke
    shapes: {sequences: 4, seq_q: [16, 64], heads: 14, kv_heads: 2, head_dim: 64}
  - {name: timing, shapes: {sequences: 4, seq_q: 128, heads: 32, kv_heads: 8, head_dim: 128}}
  - &largest {name: timing, shapes: {sequences: 4, seq_q: 1024, heads: 4, kv_heads: 1, head_dim: 128}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: self_attention
defaults: {tags: models, dtypes: bfloat16, params: {causal: true}}
cases:
  - name: timing
    level: smoke
    shapes: {batch: 1, seq: [8, 32], hidden: 896, heads: 14, kv_heads: 2, head_dim: 64}
  - &largest {name: timing, shapes: {batch: 1, seq: [128, 1024], hidden: 4096, heads: 8, kv_heads: 2, head_dim: 128}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: paged_attention
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {batch: [1, 8], seq: 256, heads: 14, kv_heads: 2, head_dim: 64}}
  - {name: timing, shapes: {batch: 2, seq: 2048, heads: 32, kv_heads: 8, head_dim: 128}}
  - &largest {name: timing, shapes: {batch: 32, seq: 2048, heads: 4, kv_heads: 1, head_dim: 128, block: [16, 256]}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: paged_prefill
defaults: {tags: models, dtypes: bfloat16, params: {lengths: equal}}
cases:
  - name: timing
    level: smoke
    shapes: {sequences: 2, seq_q: [8, 64], context: 128, heads: 14, kv_heads: 2, head_dim: 64}
  - &largest
    name: timing
    shapes: {sequences: 4, seq_q: [64, 512], context: 1536, heads: 4, kv_heads: 1, head_dim: 128, block: 256}
  - {<<: *largest, level: full, dtypes: float16}
---
op: kv_cache_write
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [1, 256], kv_heads: 2, head_dim: 64}}
  - &largest {name: timing, shapes: {tokens: [16, 2048], kv_heads: 8, head_dim: 128}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: merge_attention
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [1, 256], heads: 14, head_dim: 64}}
  - {name: timing, shapes: {tokens: 16, heads: 32, head_dim: 128}}
  - &largest {name: timing, shapes: {tokens: 128, heads: 32, head_dim: 128}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: mla_decode
defaults: {tags: models, dtypes: bfloat16, params: {lengths: equal}}
cases:
  - name: timing
    level: smoke
    shapes: {batch: [1, 4], seq: 256, heads: 16, v_dim: 512, rope_dim: 64, block: 64}
  - &largest {name: timing, shapes: {batch: [2, 16], seq: 2048, heads: 16, v_dim: 512, rope_dim: 64, block: 64}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: sparse_attention
defaults: {tags: models, dtypes: bfloat16, params: {padding: none}}
cases:
  - name: timing
    level: smoke
    shapes: {tokens: [1, 4], kv_rows: 1024, top: 256, heads: 16, v_dim: 512, rope_dim: 64}
  - {name: timing, shapes: {tokens: 1, kv_rows: 16384, top: 2048, heads: 128, v_dim: 512, rope_dim: 64}}
  - &largest
    name: timing
    shapes: {tokens: 8, kv_rows: 16384, top: 2048, heads: 128, v_dim: 512, rope_dim: 64}
    copies: 32
  - {<<: *largest, level: full, dtypes: float16}
---
op: sparse_indexer
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [1, 8], keys: 1024, heads: 32, head_dim: 128, top: 256}}
  - &largest {name: timing, shapes: {tokens: [1, 32], keys: 8192, heads: 64, head_dim: 128, top: 2048}}
  - {<<: *largest, level: full, dtypes: float16}
