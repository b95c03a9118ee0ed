op: all_reduce
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: collectives, shapes: {ranks: 2, rows: 5, hidden: 64}, params: {reduce: [sum, avg, max]}}
cases:
  - {name: buckets, shapes: {ranks: 2, rows: [1, 1160, 70001]}, params: {reduce: [sum, avg, max], dims: 1, steps: 2}}
  - {name: calls, values: [tiny, huge], after: {}}
  - {name: four, tags: four_ranks, shapes: {ranks: 4, rows: 7, hidden: 1024}}
  - {name: precision, tags: [collectives, float32], dtypes: float32}
---
op: all_gather
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: collectives, shapes: {ranks: 2, rows: 5, hidden: 64}}
cases:
  - {name: shards, shapes: {ranks: 2, rows: [1, 1160, 70001]}, params: {dims: 1, steps: 2}}
  - {name: calls, params: {steady: [false, true]}, after: {}}
  - {name: four, tags: four_ranks, shapes: {ranks: 4, rows: 7, hidden: 1024}}
  - {name: precision, tags: [collectives, float32], dtypes: float32}
---
op: reduce_scatter
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: collectives, shapes: {ranks: 2, rows: 5, hidden: 64}, params: {reduce: [sum, avg]}}
cases:
  - {name: shards, shapes: {ranks: 2, rows: [1, 1160, 33001]}, params: {reduce: [sum, avg], dims: 1, steps: 2}}
  - {name: calls, values: [tiny, huge], after: {}}
  - {name: four, tags: four_ranks, shapes: {ranks: 4, rows: 7, hidden: 1024}}
  - {name: precision, tags: [collectives, float32], dtypes: float32}
---
op: all_to_all
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: collectives, shapes: {ranks: 2, rows: 33, hidden: 136}, params: {splits: [ragged, even, some_empty]}}
cases:
  - {name: calls, after: {splits: shuffled}}
  - {name: four, tags: four_ranks, shapes: {ranks: 4, rows: 9, hidden: 1024}}
---
op: linear_reduce_scatter
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: fused_collectives}
cases:
  - {name: sizes, shapes: {ranks: 2, rows: [8, 65], in_features: [256, 1032], out_features: [64, 136]}, params: {steps: 2}, values: [normal, positive]}
  - {name: calls, shapes: {ranks: 2, rows: 8, in_features: 256, out_features: 64}, after: {}}
---
op: pipeline_exchange
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: pipeline, shapes: {ranks: 2, seq: 9, batch: 2, hidden: 64}}
cases:
  - {name: stages, params: {direction: [both, forward, backward, mixed], lengths: [varied, fixed]}}
  - {name: long, shapes: {ranks: 2, seq: 2051, batch: 1, hidden: 16}, values: [tiny, huge]}
  - {name: four, tags: [pipeline, four_ranks], shapes: {ranks: 4, seq: 9, batch: 2, hidden: 64}, params: {direction: [both, mixed], ring: [false, true], lengths: [varied, fixed]}}
  - {name: empty, tags: [pipeline, empty_inputs], params: {lengths: some_empty}}
  - {name: precision, tags: [pipeline, float32], dtypes: float32}
