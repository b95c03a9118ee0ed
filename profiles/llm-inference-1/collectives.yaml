op: all_reduce
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: collectives, shapes: {ranks: 2, rows: 5, hidden: 64}}
cases:
  - {name: sizes, shapes: {ranks: 2, rows: [1, 7, 33], hidden: [64, 4096]}, params: {steady: [false, true]}}
  - {name: values, values: [tiny, huge, outliers]}
  - {name: calls, after: {}}
  - {name: four, tags: four_ranks, shapes: {ranks: 4, rows: [1, 7], hidden: [64, 4096]}, values: [normal, positive]}
  - {name: layouts, tags: [collectives, any_layout], layouts: {x: [transposed, padded, offset]}}
  - {name: odd, tags: [collectives, odd_sizes], shapes: {ranks: 2, rows: [1, 4099], hidden: 5}}
  - {name: empty, tags: [collectives, empty_inputs], shapes: {ranks: 2, rows: 0, hidden: 64}}
  - {name: precision, tags: [collectives, float32], dtypes: float32}
---
op: all_gather
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: collectives, shapes: {ranks: 2, rows: 5, hidden: 64}}
cases:
  - {name: sizes, shapes: {ranks: 2, rows: [1, 33], hidden: [64, 4096]}, params: {steady: [false, true]}}
  - {name: calls, values: [tiny, huge], after: {}}
  - {name: four, tags: four_ranks, shapes: {ranks: 4, rows: [1, 7], hidden: 1024}}
  - {name: layouts, tags: [collectives, any_layout], layouts: {x: [transposed, padded, offset]}}
  - {name: empty, tags: [collectives, empty_inputs], shapes: {ranks: 2, rows: 0, hidden: 64}}
  - {name: precision, tags: [collectives, float32], dtypes: float32}
---
op: reduce_scatter
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: collectives, shapes: {ranks: 2, rows: 5, hidden: 64}}
cases:
  - {name: sizes, shapes: {ranks: 2, rows: [1, 17], hidden: [64, 4096]}, params: {steady: [false, true]}}
  - {name: calls, values: [tiny, huge], after: {}}
  - {name: four, tags: four_ranks, shapes: {ranks: 4, rows: [1, 7], hidden: 1024}}
  - {name: layouts, tags: [collectives, any_layout], layouts: {x: [transposed, padded, offset]}}
  - {name: empty, tags: [collectives, empty_inputs], shapes: {ranks: 2, rows: 0, hidden: 64}}
  - {name: precision, tags: [collectives, float32], dtypes: float32}
---
op: all_to_all
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: collectives, shapes: {ranks: 2, rows: 9, hidden: 64}}
cases:
  - {name: splits, shapes: {ranks: 2, rows: [2, 33], hidden: [64, 2048]}, params: {splits: [ragged, even, some_empty, one]}}
  - {name: calls, params: {splits: shuffled}, after: {splits: even}}
  - {name: four, tags: four_ranks, shapes: {ranks: 4, rows: 9, hidden: 1024}, params: {splits: [ragged, some_empty]}}
  - {name: layouts, tags: [collectives, any_layout], layouts: {x: [transposed, padded, offset]}}
  - {name: precision, tags: [collectives, float32], dtypes: float32}
---
op: all_reduce_rms_norm
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: fused_collectives, shapes: {ranks: 2, rows: 5, hidden: 128}}
cases:
  - {name: sizes, shapes: {ranks: 2, rows: [1, 9], hidden: [136, 2880, 7168]}, params: {steps: 2}, values: [normal, heavy_end]}
  - {name: values, params: {steps: 1}, values: [small, huge, zero_rows]}
  - {name: calls, params: {steady: true}, after: {eps: 0.5}}
  - {name: four, tags: [fused_collectives, four_ranks], shapes: {ranks: 4, rows: [3, 33], hidden: 128}}
---
op: linear_reduce_scatter
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: fused_collectives, shapes: {ranks: 2, rows: 5, in_features: 256, out_features: 64}}
cases:
  - {name: sizes, shapes: {ranks: 2, rows: [1, 33], in_features: [256, 2056], out_features: [64, 136]}, params: {steps: 2}, values: [normal, positive]}
  - {name: calls, params: {steady: true}, values: [tiny, huge], after: {}}
  - {name: four, tags: [fused_collectives, four_ranks], shapes: {ranks: 4, rows: [1, 9], in_features: 256, out_features: 64}}
