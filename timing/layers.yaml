# Norms, activations, products and rotary embedding.
op: rms_norm
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, seq: [1, 256], hidden: 896}}
  - {name: timing, shapes: {batch: 1, seq: 16, hidden: 4096}}
  - &largest {name: timing, shapes: {batch: 1, seq: 128, hidden: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: add_rms_norm
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, seq: [1, 256], hidden: 896}}
  - {name: timing, shapes: {batch: 1, seq: 16, hidden: 4096}}
  - &largest {name: timing, shapes: {batch: 1, seq: 128, hidden: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: layer_norm
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, seq: [1, 256], hidden: 896}}
  - {name: timing, shapes: {batch: 1, seq: 16, hidden: 4096}}
  - &largest {name: timing, shapes: {batch: 1, seq: 128, hidden: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: activation
defaults: {tags: models, dtypes: bfloat16, params: {kind: silu, gated: true}}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, seq: [1, 64], hidden: 4864}}
  - {name: timing, shapes: {batch: 1, seq: 16, hidden: 14336}}
  - &largest {name: timing, shapes: {batch: 1, seq: 32, hidden: 14336}, copies: 128}
  - {<<: *largest, level: full, dtypes: float16}
---
op: linear
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, seq: [1, 64], in_features: 896, out_features: 1152}}
  - {name: timing, shapes: {batch: 1, seq: 16, in_features: 4096, out_features: 4096}}
  - &largest {name: timing, shapes: {batch: 1, seq: 128, in_features: 4096, out_features: 4096}, copies: 32}
  - {<<: *largest, level: full, dtypes: float16}
---
op: ffn
defaults: {tags: models, dtypes: bfloat16, params: {activation: silu, gated: true}}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, seq: [1, 32], hidden: 896, inter: 608}}
  - {name: timing, shapes: {batch: 1, seq: 16, hidden: 4096, inter: 1792}}
  - &largest {name: timing, shapes: {batch: 1, seq: 128, hidden: 4096, inter: 1792}, copies: 32}
  - {<<: *largest, level: full, dtypes: float16}
---
op: rope
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, seq: [1, 256], heads: 14, head_dim: 64}}
  - {name: timing, shapes: {batch: 1, seq: 16, heads: 32, head_dim: 128}}
  - &largest {name: timing, shapes: {batch: 1, seq: 128, heads: 32, head_dim: 128}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: rope_table
defaults: {tags: models, dtypes: bfloat16, params: {base: 500000, context: 32768}}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [16, 4096], dim: 64}}
  - &largest {name: timing, shapes: {tokens: [1024, 32768], dim: 128}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: qk_norm_rope
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [1, 256], heads: 14, kv_heads: 2, head_dim: 64}}
  - {name: timing, shapes: {tokens: 16, heads: 32, kv_heads: 8, head_dim: 128}}
  - &largest {name: timing, shapes: {tokens: 128, heads: 32, kv_heads: 8, head_dim: 128}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: adamw
defaults: {tags: models, dtypes: bfloat16, params: {step: 2000}}
cases:
  - {name: timing, level: smoke, shapes: {rows: [1, 256], columns: 896}}
  - {name: timing, shapes: {rows: 16, columns: 4096}}
  - &largest {name: timing, shapes: {rows: 128, columns: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: dropout
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {d0: [16, 128], d1: 896}}
  - &largest {name: timing, shapes: {d0: [256, 1024], d1: 4096}}
  - {<<: *largest, level: full, dtypes: float16}
