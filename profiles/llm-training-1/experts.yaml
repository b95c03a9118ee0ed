op: moe_permute
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: experts, shapes: {tokens: 13, hidden: 64, experts: 8, k: 2}}
cases:
  - {name: microbatches, shapes: {tokens: [65, 1030], hidden: [64, 136], experts: [8, 160], k: [2, 8]}, params: {load: [random, crowded, some_idle]}}
  - {name: calls, after: {}}
---
op: moe_unpermute
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: experts, shapes: {tokens: 13, hidden: 64, k: 4}}
cases:
  - {name: sizes, shapes: [{tokens: [1, 33], hidden: [72, 2880], k: [1, 2, 8]}, {tokens: 4100, hidden: 8, k: 4}]}
  - {name: values, values: [tiny, huge, positive, tiny_grad, huge_grad]}
  - {name: calls, layouts: {grad: [contiguous, padded]}, after: {}}
  - {name: layouts, tags: [experts, any_layout], layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: [experts, empty_inputs], shapes: {tokens: 0, hidden: 64, k: 2}}
  - {name: precision, tags: [experts, float32], dtypes: float32}
---
op: grouped_linear
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: experts, shapes: {tokens: 29, experts: 6, in_features: 64, out_features: 32}}
cases:
  - {name: groups, shapes: {tokens: [29, 256, 700], experts: [4, 33], in_features: [64, 136], out_features: [32, 72]}, params: {groups: [ragged, some_empty, one]}}
  - {name: exact_sums, shapes: [{tokens: 5, experts: 3, in_features: 4104, out_features: 16}, {tokens: 4100, experts: 2, in_features: 16, out_features: 16}], values: sparse}
  - {name: values, values: [huge, positive, tiny_grad, huge_grad]}
  - {name: calls, after: {groups: some_empty}}
  - {name: layouts, tags: [experts, any_layout], layouts: [transposed, padded, offset, far]}
  - {name: empty, tags: [experts, empty_inputs], shapes: {tokens: 0, experts: 6, in_features: 64, out_features: 32}}
  - {name: precision, tags: [experts, float32], dtypes: float32}
---
op: fused_moe
x-silu: &silu {activation: silu, weights: normalized}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: experts, shapes: {tokens: 13, hidden: 64, inter: 32, experts: 8, k: 2}, params: *silu}
cases:
  - {name: loads, shapes: {tokens: [4, 33, 260], hidden: [64, 136], inter: 32, experts: [8, 20], k: [1, 4]}, params: {<<: *silu, load: [random, same, some_idle]}}
  - {name: values, values: [small, large, tiny_grad, huge_grad]}
  - {name: calls, after: {}}
  - {name: layouts, tags: [experts, any_layout], layouts: [transposed, offset]}
  - {name: precision, tags: [experts, float32], dtypes: float32}
