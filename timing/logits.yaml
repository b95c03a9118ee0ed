# Losses and sampling.
op: softmax
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, seq: [1, 256], hidden: 896}}
  - {name: timing, shapes: {batch: 1, seq: 16, hidden: 4096}}
  - &largest {name: timing, shapes: {batch: 1, seq: 128, hidden: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: cross_entropy
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [1, 8], vocab: 32000}}
  - {name: timing, shapes: {tokens: 4, vocab: 128256}}
  - &largest {name: timing, shapes: {tokens: 4, vocab: 128256}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: linear_cross_entropy
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {tokens: [4, 32], hidden: 256, vocab: 4000}}
  - &largest {name: timing, shapes: {tokens: [16, 256], hidden: 896, vocab: 16032}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: top_k_top_p
defaults: {tags: models, dtypes: float32, params: {top_k: 50, top_p: 0.9}}
cases:
  - {name: timing, level: smoke, shapes: {batch: [1, 8], vocab: 32000}}
  - {name: timing, shapes: {batch: 4, vocab: 128256}}
  - {name: timing, shapes: {batch: 4, vocab: 128256}, copies: 64}
---
op: sample
defaults: {tags: models, dtypes: float32, params: {temperature: 0.7}}
cases:
  - {name: timing, level: smoke, shapes: {batch: [1, 8], vocab: 32000}}
  - {name: timing, shapes: {batch: 4, vocab: 128256}}
  - {name: timing, shapes: {batch: 4, vocab: 128256}, copies: 64}
---
op: repetition_penalty
defaults: {tags: models, dtypes: float32}
cases:
  - {name: timing, level: smoke, shapes: {batch: [1, 8], vocab: 32000}}
  - {name: timing, shapes: {batch: 4, vocab: 128256}}
  - {name: timing, shapes: {batch: 4, vocab: 128256}, copies: 64}
---
op: token_bitmask
defaults: {tags: models, dtypes: float32}
cases:
  - {name: timing, level: smoke, shapes: {batch: [1, 8], vocab: 32000}}
  - {name: timing, shapes: {batch: 4, vocab: 128256}}
  - {name: timing, shapes: {batch: 4, vocab: 128256}, copies: 64}
