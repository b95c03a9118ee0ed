# One kernel that waits for memory, one that computes, and one whose time is nearly all overhead.
op: rms_norm
cases:
  - {name: memory, shapes: {batch: 1, seq: 32, hidden: 4096}, copies: 8, dtypes: bfloat16, backward: false}
---
op: linear
cases:
  - {name: compute, shapes: {batch: 1, seq: 384, in_features: 384, out_features: 384}, dtypes: float32, backward: false}
---
op: softmax
cases:
  - {name: overhead, shapes: {batch: 1, seq: 4, hidden: 4096}, dtypes: float32, backward: false}
