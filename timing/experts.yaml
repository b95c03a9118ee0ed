# Routing to experts, and their products.
op: moe_topk
defaults: {tags: models, dtypes: bfloat16, params: {renormalize: true}}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [1, 256], experts: 128, k: 8}}
  - &largest {name: timing, shapes: {tokens: 256, experts: 128, k: 8}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: moe_route
defaults: {tags: models, dtypes: bfloat16, params: {score: sigmoid, bias: balancing, groups: 8, top_groups: 4, renormalize: true}}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [1, 256], experts: 256, k: 8}}
  - &largest {name: timing, shapes: {tokens: 256, experts: 256, k: 8}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: moe_permute
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [1, 64], hidden: 2048, experts: 128, k: 8}}
  - &largest {name: timing, shapes: {tokens: 1024, hidden: 2048, experts: 128, k: 8}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: moe_unpermute
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [1, 32], hidden: 2048, k: 8}}
  - &largest {name: timing, shapes: {tokens: 512, hidden: 2048, k: 8}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: grouped_linear
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [8, 128], experts: 8, in_features: 512, out_features: 256}}
  - &largest {name: timing, shapes: {tokens: [64, 2048], experts: 16, in_features: 2048, out_features: 768}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: fused_moe
defaults: {tags: models, dtypes: bfloat16, params: {activation: silu}}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [1, 32], hidden: 512, inter: 128, experts: 8, k: 2}}
  - {name: timing, shapes: {tokens: 16, hidden: 2048, inter: 768, experts: 8, k: 2}}
  - &largest {name: timing, shapes: {tokens: 128, hidden: 2048, inter: 768, experts: 8, k: 2}, copies: 32}
  - {<<: *largest, level: full, dtypes: float16}
