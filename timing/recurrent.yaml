# The layers of Mamba-2 and Qwen3-Next.
op: gated_rms_norm
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, seq: [1, 256], hidden: 896}}
  - {name: timing, shapes: {batch: 1, seq: 16, hidden: 4096}}
  - &largest {name: timing, shapes: {batch: 1, seq: 128, hidden: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: causal_conv1d
defaults: {tags: models, dtypes: bfloat16, params: {bias: true, silu: true, lengths: equal}}
cases:
  - {name: timing, level: smoke, shapes: {sequences: 1, seq: [16, 128], channels: 1792}}
  - &largest {name: timing, shapes: {sequences: 2, seq: [64, 512], channels: 4096}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: causal_conv1d_step
defaults: {tags: models, dtypes: bfloat16, params: {bias: true, silu: true}}
cases:
  - {name: timing, level: smoke, shapes: {batch: [1, 32], channels: 1792}}
  - &largest {name: timing, shapes: {batch: [8, 128], channels: 8192}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: ssm_scan
defaults: {tags: models, dtypes: bfloat16, params: {d: true, dt_bias: true, softplus: true}}
cases:
  - {name: timing, level: smoke, shapes: {seq: [16, 128], heads: 4, head_dim: 64, state_dim: 128}}
  - &largest {name: timing, shapes: {seq: [256, 1024], heads: 24, head_dim: 64, state_dim: 128}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: ssm_step
defaults: {tags: models, dtypes: bfloat16, params: {d: true, dt_bias: true, softplus: true}}
cases:
  - {name: timing, level: smoke, shapes: {batch: [1, 4], heads: 24, head_dim: 64, state_dim: 128}}
  - &largest {name: timing, shapes: {batch: 32, heads: 24, head_dim: 64, state_dim: 128}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: gated_delta_rule
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {seq: [8, 32], heads: 2, key_heads: 1, key_dim: 128}}
  - &largest {name: timing, shapes: {seq: [64, 256], heads: 4, key_heads: 2, key_dim: 128}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: gated_delta_step
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {batch: [1, 8], heads: 4, key_heads: 2, key_dim: 128}}
  - &largest {name: timing, shapes: {batch: [4, 16], heads: 32, key_heads: 16, key_dim: 128}}
  - {<<: *largest, level: full, dtypes: float16}
