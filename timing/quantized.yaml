# Quantisers, and products of quantised matrices.
op: quantize
defaults: {tags: models, dtypes: bfloat16, params: {to: int8}}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, seq: [1, 256], hidden: 896}}
  - {name: timing, shapes: {batch: 1, seq: 16, hidden: 4096}}
  - &largest {name: timing, shapes: {batch: 1, seq: 128, hidden: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: activation_quantize
defaults: {tags: models, dtypes: bfloat16, params: {kind: silu, to: int8}}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, seq: [1, 64], hidden: 4864}}
  - {name: timing, shapes: {batch: 1, seq: 16, hidden: 14336}}
  - &largest {name: timing, shapes: {batch: 1, seq: 32, hidden: 14336}, copies: 128}
  - {<<: *largest, level: full, dtypes: float16}
---
op: add_rms_norm_quantize
defaults: {tags: models, dtypes: bfloat16, params: {to: int8}}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, seq: [1, 256], hidden: 896}}
  - {name: timing, shapes: {batch: 1, seq: 16, hidden: 4096}}
  - &largest {name: timing, shapes: {batch: 1, seq: 128, hidden: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: block_quantize
defaults: {tags: models, dtypes: bfloat16, params: {format: fp8}}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [1, 256], hidden: 896}}
  - {name: timing, shapes: {tokens: 16, hidden: 4096}}
  - &largest {name: timing, shapes: {tokens: 128, hidden: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: scaled_linear
defaults: {tags: models, dtypes: bfloat16, params: {format: int8}}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [1, 64], in_features: 896, out_features: 1152}}
  - {name: timing, shapes: {tokens: 16, in_features: 4096, out_features: 4096}}
  - &largest {name: timing, shapes: {tokens: 128, in_features: 4096, out_features: 4096}, copies: 32}
  - {<<: *largest, level: full, dtypes: float16}
---
op: block_scaled_linear
defaults: {tags: models, dtypes: bfloat16, params: {format: fp8}}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [1, 64], in_features: 896, out_features: 1152}}
  - {name: timing, shapes: {tokens: 16, in_features: 4096, out_features: 4096}}
  - &largest {name: timing, shapes: {tokens: 128, in_features: 4096, out_features: 4096}, copies: 32}
  - {<<: *largest, level: full, dtypes: float16}
---
op: weight_only_linear
defaults: {tags: models, dtypes: bfloat16, params: {format: int4}}
cases:
  - name: timing
    level: smoke
    shapes: {tokens: [1, 64], in_features: 896, out_features: 1152, group_size: 128}
  - {name: timing, shapes: {tokens: 16, in_features: 4096, out_features: 4096, group_size: 128}}
  - &largest {name: timing, shapes: {tokens: 128, in_features: 4096, out_features: 4096, group_size: 128}, copies: 32}
  - {<<: *largest, level: full, dtypes: float16}
---
op: scaled_grouped_linear
defaults: {tags: models, dtypes: bfloat16, params: {format: float8_e4m3fn}}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [8, 128], experts: 8, in_features: 512, out_features: 256}}
  - &largest {name: timing, shapes: {tokens: [64, 2048], experts: 16, in_features: 2048, out_features: 768}}
  - {<<: *largest, level: full, dtypes: float16}
