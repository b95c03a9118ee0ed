op: moe_topk
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: experts, shapes: {tokens: 13, experts: 64, k: 4}, params: {renormalize: [false, true]}}
cases:
  - {name: models, shapes: {tokens: [1, 40, 1030], experts: [8, 60, 128, 512], k: [1, 2, 8]}}
  - {name: values, values: [small, large, huge, negative, flat_rows, nan_rows]}
  - {name: calls, params: {shift: [0, -200]}, after: {renormalize: true}}
  - {name: layouts, tags: [experts, any_layout], layouts: [transposed, stepped, padded, offset, far]}
  - {name: empty, tags: [experts, empty_inputs], shapes: {tokens: 0, experts: 8, k: 2}}
  - {name: precision, tags: [experts, float32], dtypes: float32}
---
op: moe_route
x-sigmoid: &sigmoid {score: sigmoid, bias: balancing, renormalize: true, factor: 2.5}
x-grouped: &grouped {<<: *sigmoid, groups: 8, top_groups: 4}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: experts, shapes: {tokens: 37, experts: 256, k: 8}, params: *grouped}
cases:
  - {name: models, shapes: {tokens: [1, 21, 300], experts: [64, 128, 160, 384], k: [1, 6, 8]}, params: *sigmoid}
  - {name: groups, params: {<<: *grouped, bias: [balancing, zero, negative, raised, wide], logits: [spread, tied]}}
  - {name: values, values: [large, negative, flat_rows]}
  - {name: calls, after: [{}, {top_groups: 3}]}
  - {name: padding, tags: [experts, padded_batches], params: {<<: *grouped, nan_rows: true}}
  - {name: layouts, tags: [experts, any_layout], layouts: [transposed, stepped, padded, offset, far]}
  - {name: empty, tags: [experts, empty_inputs], shapes: {tokens: 0, experts: 256, k: 8}}
  - {name: precision, tags: [experts, float32], dtypes: float32, params: {<<: *grouped, logits: [spread, faint]}}
---
op: moe_permute
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: experts, shapes: {tokens: 13, hidden: 64, experts: 8, k: 2}}
cases:
  - {name: loads, shapes: {tokens: [1, 65, 513], hidden: 64, experts: [8, 60, 257], k: [1, 8]}, params: {load: [random, crowded, same, some_idle]}}
  - {name: models, shapes: [{tokens: 2, hidden: [2880, 7168], experts: 384, k: 8}, {tokens: 8300, hidden: 8, experts: 256, k: 8}]}
  - {name: calls, values: [tiny, huge], after: {}}
  - {name: padding, tags: [experts, padded_batches], params: {dropped: [some, last_tokens, all], nan_padding: true}}
  - {name: layouts, tags: [experts, any_layout], layouts: [transposed, stepped, padded, offset, far]}
  - {name: empty, tags: [experts, empty_inputs], shapes: {tokens: 0, hidden: 64, experts: 8, k: 2}}
  - {name: precision, tags: [experts, float32], dtypes: float32}
---
op: moe_unpermute
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: experts, shapes: {tokens: 13, hidden: 64, k: 4}}
cases:
  - {name: models, shapes: [{tokens: [1, 3], hidden: [72, 2880, 7168], k: [1, 2, 8, 10]}, {tokens: 8300, hidden: 8, k: 8}]}
  - {name: values, params: {weights: [scores, normalized]}, values: [tiny, huge, positive, outliers]}
  - {name: calls, after: {}}
  - {name: padding, tags: [experts, padded_batches], params: {dropped: [some, last_tokens, all], nan_padding: true}}
  - {name: layouts, tags: [experts, any_layout], layouts: [transposed, stepped, padded, offset, far]}
  - {name: empty, tags: [experts, empty_inputs], shapes: {tokens: 0, hidden: 64, k: 2}}
  - {name: precision, tags: [experts, float32], dtypes: float32}
---
op: grouped_linear
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: experts, shapes: {tokens: 29, experts: 6, in_features: 64, out_features: 32}}
cases:
  - {name: groups, shapes: {tokens: [1, 29, 256, 700], experts: [4, 64], in_features: [64, 136], out_features: [32, 136]}, params: {groups: [ragged, even, some_empty, one]}}
  - {name: exact_sums, shapes: {tokens: 5, experts: 3, in_features: [1032, 7168], out_features: 16}, values: sparse}
  - {name: models, shapes: {tokens: 6, experts: 2, in_features: 2048, out_features: 768}}
  - {name: values, values: [tiny, huge, positive, outliers]}
  - {name: calls, after: {groups: some_empty}}
  - {name: layouts, tags: [experts, any_layout], layouts: [transposed, stepped, padded, offset, far]}
  - {name: empty, tags: [experts, empty_inputs], shapes: {tokens: 0, experts: 6, in_features: 64, out_features: 32}}
  - {name: precision, tags: [experts, float32], dtypes: float32}
---
op: fused_moe
x-silu: &silu {activation: silu, weights: normalized}
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: experts, shapes: &small {tokens: 13, hidden: 64, inter: 32, experts: 8, k: 2}, params: *silu}
cases:
  - {name: loads, shapes: {tokens: [1, 4, 33, 129, 520], hidden: 64, inter: 32, experts: [8, 60], k: [1, 6]}, params: {<<: *silu, load: [random, same, some_idle]}}
  - {name: models, shapes: [{tokens: 3, hidden: [2880, 7168], inter: 32, experts: 2, k: 2}, {tokens: 3, hidden: 32, inter: [768, 1408], experts: 2, k: 2}, {tokens: 8, hidden: 32, inter: 32, experts: 384, k: 8}]}
  - {name: values, params: {activation: silu, weights: scores}, values: [small, large, huge, outliers, nan_rows]}
  - {name: calls, after: {}}
  - {name: clamped, tags: [experts, clamped_swiglu], shapes: {<<: *small, tokens: [1, 70]}, params: {<<: *silu, gate_up_bias: true, down_bias: true, limit: 7, alpha: 1.702, offset: 1}, values: [normal, large]}
  - {name: padding, tags: [experts, padded_batches], params: {<<: *silu, dropped: [some, last_tokens, all], nan_padding: true}}
  - {name: layouts, tags: [experts, any_layout], layouts: [transposed, padded, offset, far]}
  - {name: empty, tags: [experts, empty_inputs], shapes: {<<: *small, tokens: 0}}
  - {name: precision, tags: [experts, float32], dtypes: float32}
