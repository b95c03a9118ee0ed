op: rms_norm
defaults: &half {dtypes: [bfloat16, float16], backward: false}
cases:
  - {name: widths, shapes: {batch: 1, seq: [1, 33], hidden: [128, 4096]}}
  - {name: layouts, tags: any_layout, shapes: {batch: 2, seq: 5, hidden: 64}, layouts: [stepped]}
---
op: linear
defaults: *half
cases:
  - {name: widths, shapes: {batch: 1, seq: [1, 33], in_features: 256, out_features: 128}}
---
op: sample
defaults: *half
cases:
  - {name: rows, shapes: {batch: 4, vocab: 512}}
---
op: moe_topk
defaults: *half
cases:
  - {name: router, tags: experts, shapes: {tokens: [1, 33], experts: 8, k: 2}}
---
op: all_reduce
defaults: *half
cases:
  - {name: sums, tags: collectives, shapes: {ranks: 2, rows: 3, hidden: 64}}
