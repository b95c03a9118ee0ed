op: gated_delta_rule
x-layer: &layer {initial_state: true, normalize_qk: true}
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: hybrids, shapes: &small {sequences: 2, seq: 11, heads: 2, key_heads: 1, key_dim: 128}, params: *layer}
cases:
  - {name: chunks, shapes: {sequences: [1, 3], seq: [1, 63, 64, 65, 150], heads: 2, key_heads: [1, 2], key_dim: 128}, params: {initial_state: [false, true], normalize_qk: [false, true]}}
  - {name: decay, shapes: {seq: 150, heads: 1, key_dim: 128}, params: {<<: *layer, decay: [none, weak, strong, resets]}}
  - {name: repeated_keys, shapes: {seq: 66, heads: 1, key_dim: 128}, params: {<<: *layer, repeated_keys: true, strength: full, decay: weak}}
  - {name: long, shapes: {seq: 600, heads: 1, key_dim: 128}, params: {<<: *layer, decay: weak, strength: faint}}
  - {name: values, values: [small, huge, zero_rows]}
  - {name: calls, layouts: {q: padded, k: padded, v: padded}, after: {}}
  - {name: layouts, tags: [hybrids, any_layout], layouts: [stepped, padded, offset, far]}
  - {name: empty, tags: [hybrids, empty_inputs], shapes: {<<: *small, sequences: 5}, params: {<<: *layer, lengths: [empty, padded]}}
  - {name: precision, tags: [hybrids, float32], dtypes: float32}
---
op: gated_delta_step
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: hybrids, shapes: &small {batch: 4, heads: 2, key_heads: 1, key_dim: 128}, params: {normalize_qk: true}}
cases:
  - {name: sizes, shapes: {batch: [1, 3, 17], heads: [2, 6], key_heads: [1, 2], key_dim: [64, 128]}, params: {normalize_qk: [false, true]}}
  - {name: gates, params: {normalize_qk: true, decay: [none, strong, resets], strength: [faint, full]}}
  - {name: values, values: [small, huge, zero_rows]}
  - {name: calls, layouts: {q: padded, k: padded, v: padded}, after: {}}
  - {name: padding, tags: [hybrids, padded_batches], params: {normalize_qk: true, padding: [scattered, tail, all], unused_nan: true}}
  - {name: layouts, tags: [hybrids, any_layout], layouts: [stepped, padded, offset, far]}
  - {name: empty, tags: [hybrids, empty_inputs], shapes: {<<: *small, batch: 0}}
  - {name: precision, tags: [hybrids, float32], dtypes: float32}
---
op: ssm_scan
x-layer: &layer {d: true, dt_bias: true, softplus: true, initial_state: true}
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: hybrids, shapes: &small {sequences: 2, seq: 11, heads: 4, groups: 2, head_dim: 64, state_dim: 64}, params: *layer}
cases:
  - {name: chunks, shapes: {sequences: [1, 3], seq: [1, 64, 129, 257], heads: 2, groups: [1, 2], head_dim: 64, state_dim: [64, 128]}, params: {<<: *layer, initial_state: [false, true]}}
  - {name: decay, shapes: {seq: 270, heads: 1, head_dim: 64, state_dim: 64}, params: {<<: *layer, decay: [none, strong], steps: [small, extreme]}}
  - {name: packed, shapes: {sequences: 7, seq: 130, heads: 1, head_dim: 64, state_dim: 64}, params: {<<: *layer, lengths: [edges, short]}}
  - {name: values, values: [tiny, huge, outliers]}
  - {name: calls, layouts: {x: padded, b: padded, c: padded}, after: {}}
  - {name: layouts, tags: [hybrids, any_layout], layouts: [stepped, padded, offset, far]}
  - {name: empty, tags: [hybrids, empty_inputs], shapes: {<<: *small, sequences: 5}, params: {<<: *layer, lengths: [empty, padded]}}
  - {name: precision, tags: [hybrids, float32], dtypes: float32}
---
op: ssm_step
x-layer: &layer {d: true, dt_bias: true, softplus: true}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: hybrids, shapes: &small {batch: 5, heads: 4, groups: 2, head_dim: 64, state_dim: 64}, params: *layer}
cases:
  - {name: sizes, shapes: {batch: [1, 3, 17], heads: [2, 6], groups: [1, 2], head_dim: [64, 128], state_dim: [64, 128]}}
  - {name: steps, params: {<<: *layer, decay: [none, strong], steps: [small, extreme]}}
  - {name: values, values: [tiny, huge, outliers]}
  - {name: calls, layouts: {x: padded, b: padded, c: padded}, after: {}}
  - {name: padding, tags: [hybrids, padded_batches], params: {<<: *layer, padding: [scattered, tail, all], unused_nan: true}}
  - {name: layouts, tags: [hybrids, any_layout], layouts: [stepped, padded, offset, far]}
  - {name: empty, tags: [hybrids, empty_inputs], shapes: {<<: *small, batch: 0}}
  - {name: precision, tags: [hybrids, float32], dtypes: float32}
---
op: causal_conv1d
x-layer: &layer {bias: true, silu: true, initial_state: true}
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: hybrids, shapes: &small {sequences: 5, seq: 21, channels: 64}, params: *layer}
cases:
  - {name: sizes, shapes: [{sequences: [1, 3], seq: [1, 3, 70, 260], channels: [64, 264]}, {sequences: 2, seq: 5, channels: 8192}, {seq: 4100, channels: 64}], params: {bias: [false, true], silu: true, initial_state: [false, true]}}
  - {name: packed, shapes: {sequences: 7, seq: 130, channels: 64}, params: {<<: *layer, lengths: [edges, short]}}
  - {name: values, values: [tiny, large, huge, outliers]}
  - {name: calls, layouts: {x: padded}, after: {}}
  - {name: layouts, tags: [hybrids, any_layout], layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: [hybrids, empty_inputs], params: {<<: *layer, lengths: [empty, padded]}}
  - {name: precision, tags: [hybrids, float32], dtypes: float32}
---
op: causal_conv1d_step
x-layer: &layer {bias: true, silu: true}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: hybrids, shapes: {batch: 7, channels: 64}, params: *layer}
cases:
  - {name: sizes, shapes: [{batch: [1, 3, 129], channels: [64, 264]}, {batch: 2, channels: 10240}], params: {bias: [false, true], silu: true}}
  - {name: values, values: [tiny, large, huge]}
  - {name: calls, layouts: {x: padded, states: [contiguous, transposed]}, after: {}}
  - {name: padding, tags: [hybrids, padded_batches], params: {<<: *layer, padding: [scattered, tail, all], unused_nan: true}}
  - {name: layouts, tags: [hybrids, any_layout], layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: [hybrids, empty_inputs], shapes: {batch: 0, channels: 64}}
  - {name: precision, tags: [hybrids, float32], dtypes: float32}
---
op: gated_rms_norm
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: hybrids, shapes: {batch: 3, seq: 5, hidden: 128}, params: {gate_first: [false, true]}}
cases:
  - {name: sizes, shapes: {batch: 1, seq: [1, 67], hidden: [128, 1160, 4096]}}
  - {name: groups, shapes: {batch: 1, seq: 5, hidden: 3072}, params: {gate_first: true, group_size: [96, 384, 1024]}}
  - {name: values, values: [small, large, huge, zero_rows, nan_rows]}
  - {name: calls, layouts: {gate: padded}, after: {eps: 0.1}}
  - {name: layouts, tags: [hybrids, any_layout], layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: [hybrids, empty_inputs], shapes: {batch: 1, seq: 0, hidden: 128}}
  - {name: precision, tags: [hybrids, float32], dtypes: float32}
