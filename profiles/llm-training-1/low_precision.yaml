# These ops have no backward: a trainer calls them for the gradients' products too. So sums over tokens are long.
op: quantize
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: fp8, params: {to: float8_e4m3fn}}
cases:
  - {name: sizes, shapes: {batch: 1, seq: [5, 67], hidden: [128, 4112]}, values: [normal, outliers]}
  - {name: calls, shapes: {batch: 2, seq: 9, hidden: 256}, values: [huge, zero_rows], after: {}}
---
op: scaled_linear
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: fp8, params: {format: float8_e4m3fn}}
cases:
  - {name: sizes, shapes: {tokens: [32, 144], in_features: [128, 4112], out_features: [32, 144]}, values: [normal, positive]}
  - {name: calls, shapes: {tokens: 32, in_features: 256, out_features: 64}, values: [tiny, huge], after: {}}
---
op: block_quantize
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {tokens: [33, 128], hidden: [128, 384]}}
cases:
  - {name: blocks, tags: fp8_block, params: {format: fp8, blocks: [uneven, ties, edges]}}
  - {name: squares, tags: fp8_block, shapes: {tokens: 256, hidden: 384}, params: {format: fp8, square: true}, after: {}}
  - {name: blocks, tags: mxfp8, params: {format: mxfp8, blocks: [uneven, ties, edges]}}
---
op: block_scaled_linear
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {tokens: [32, 132], in_features: [128, 2176], out_features: [128, 256]}, values: [normal, positive]}
cases:
  - {name: sizes, tags: fp8_block, params: {format: fp8}}
  - {name: sizes, tags: mxfp8, params: {format: mxfp8}}
