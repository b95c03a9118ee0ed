op: gated_delta_rule
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: hybrids, shapes: {sequences: 2, seq: 11, heads: 2, key_heads: 1, key_dim: 64}}
cases:
  - {name: chunks, shapes: {sequences: [1, 2], seq: [5, 64, 65, 130], heads: 2, key_heads: [1, 2], key_dim: 64}, params: {normalize_qk: [false, true]}}
  - {name: decay, shapes: {seq: 130, heads: 1, key_dim: 64}, params: {decay: [none, strong, resets]}}
  - {name: models, shapes: {seq: 66, heads: 1, key_dim: 128}, params: {initial_state: true, final_state_grad: true}}
  - {name: values, params: {normalize_qk: true}, values: [small, huge, tiny_grad]}
  - {name: calls, layouts: {q: padded, k: padded, v: padded}, after: {}}
  - {name: layouts, tags: [hybrids, any_layout], layouts: {all: [stepped, padded, offset]}}
  - {name: precision, tags: [hybrids, float32], dtypes: float32}
---
op: ssm_scan
x-layer: &layer {d: true, dt_bias: true, softplus: true}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: hybrids, shapes: {sequences: 2, seq: 11, heads: 4, groups: 2, head_dim: 32, state_dim: 16}, params: *layer}
cases:
  - {name: chunks, shapes: {sequences: [1, 2], seq: [5, 64, 129, 257], heads: 2, groups: [1, 2], head_dim: 32, state_dim: 16}}
  - {name: decay, shapes: {seq: 130, heads: 1, head_dim: 32, state_dim: 16}, params: {<<: *layer, decay: [none, strong], steps: [small, extreme]}}
  - {name: models, shapes: {seq: 66, heads: 2, head_dim: 64, state_dim: 128}, params: {<<: *layer, initial_state: true, final_state_grad: true}}
  - {name: values, values: [tiny, huge, tiny_grad]}
  - {name: calls, layouts: {x: padded, b: padded, c: padded}, after: {}}
  - {name: layouts, tags: [hybrids, any_layout], layouts: {all: [stepped, padded, offset]}}
  - {name: precision, tags: [hybrids, float32], dtypes: float32}
---
op: causal_conv1d
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: hybrids, shapes: {sequences: 5, seq: 21, channels: 64}, params: {bias: true, silu: true}}
cases:
  - {name: sizes, shapes: [{sequences: [1, 3], seq: [3, 70, 260], channels: [64, 136]}, {seq: 2100, channels: 64}], params: {bias: [false, true], silu: true}}
  - {name: values, values: [large, huge, tiny_grad, huge_grad]}
  - {name: calls, layouts: {x: padded}, after: {}}
  - {name: layouts, tags: [hybrids, any_layout], layouts: [transposed, stepped, offset]}
  - {name: precision, tags: [hybrids, float32], dtypes: float32}
---
op: gated_rms_norm
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: hybrids, shapes: {batch: 3, seq: 5, hidden: 128}, params: {gate_first: [false, true]}}
cases:
  - {name: sizes, shapes: {batch: 1, seq: [3, 67], hidden: [128, 1160]}}
  - {name: groups, shapes: {batch: 1, seq: 5, hidden: 768}, params: {gate_first: true, group_size: [96, 384]}}
  - {name: values, values: [small, huge, tiny_grad]}
  - {name: calls, layouts: {gate: padded}, after: {}}
  - {name: precision, tags: [hybrids, float32], dtypes: float32}
