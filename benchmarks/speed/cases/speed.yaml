op: rms_norm
cases:
  - {name: small, tags: small, shapes: {batch: 2, seq: [1, 17, 64], hidden: [64, 100, 256]}}
  - {name: medium, tags: medium, shapes: {batch: 2, seq: 256, hidden: [768, 2048]}}
  - {name: model, tags: model, shapes: {batch: 1, seq: 2048, hidden: 4096}}
---
op: rope
cases:
  - {name: small, tags: small, shapes: {batch: 1, seq: [1, 17, 128], heads: 4, head_dim: [32, 64, 128]}}
  - {name: medium, tags: medium, shapes: {batch: 2, seq: 512, heads: 12, head_dim: 64}}
  - {name: model, tags: model, shapes: {batch: 1, seq: 2048, heads: 32, head_dim: 128}}
---
op: attention
defaults: {params: {causal: true}}
cases:
  - {name: small, tags: small, shapes: {batch: 2, heads: 4, seq_q: [5, 32, 70], head_dim: [8, 32, 64]}}
  - {name: medium, tags: medium, shapes: {batch: 2, heads: 12, seq_q: 256, head_dim: 64}}
  - {name: model, tags: model, shapes: {batch: 1, heads: 32, seq_q: 1024, head_dim: 128}, dtypes: [float16, bfloat16]}
---
op: linear
cases:
  - {name: small, tags: small, shapes: {batch: 1, seq: [1, 17, 64], in_features: [16, 64, 100], out_features: 48}}
  - {name: medium, tags: medium, shapes: {batch: 1, seq: 256, in_features: 768, out_features: 2304}}
  - {name: model, tags: model, shapes: {batch: 1, seq: 512, in_features: 4096, out_features: 4096}}
---
op: ffn
defaults: {params: {activation: silu, gated: true}}
cases:
  - {name: small, tags: small, shapes: {batch: 1, seq: [1, 64, 1024], hidden: [16, 24, 64], inter: 32}}
  - {name: medium, tags: medium, shapes: {batch: 1, seq: 128, hidden: 768, inter: 2048}}
  - {name: model, tags: model, shapes: {batch: 1, seq: 128, hidden: 4096, inter: 11008}, dtypes: bfloat16}
