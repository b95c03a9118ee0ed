op: embedding
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {d0: 3, d1: 7, vocab: 29, hidden: 24}}
cases:
  - {name: widths, shapes: {d0: [1, 9], vocab: 11, hidden: [1, 7, 33, 128, 257, 1030, 4100, 12289]}}
  - {name: tokens, shapes: {d0: [2, 33, 257, 8200, 66001], vocab: [300, 70001], hidden: 3}}
  - {name: patterns, params: {picks: [sorted, skewed, first, last], padding_idx: [none, 0]}}
  - {name: values, params: {extremes: [false, true]}, values: [tiny, huge]}
  - {name: views, layouts: [transposed, padded]}
  - {name: calls, after: {}}
  - {name: gradients, tags: backward, backward: true, params: {padding_idx: [none, 0, -1]}, layouts: {grad: [contiguous, padded]}, after: {}}
  - {name: repeats, tags: [backward, long_sums], backward: true, shapes: {d0: [70, 5000], vocab: 10, hidden: 5}, params: {picks: skewed}}
  - {name: layouts, tags: any_layout, layouts: [stepped, offset, expanded, far]}
  - {name: scalar, tags: any_rank, shapes: {vocab: 5, hidden: 8}, params: {rank: 0}}
  - {name: empty, tags: empty_inputs, shapes: {d0: 0, vocab: 5, hidden: 8}}
  - {name: whole, tags: integers, dtypes: [int64, int8, bool], params: {extremes: true}}
  - {name: precision, tags: float32, dtypes: float32, params: {extremes: true}}
  - {name: precision, tags: float64, dtypes: float64, params: {extremes: true}}
---
op: gather
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {d0: 5, d1: 7, d2: 18, count: 6}, params: {dim: [0, 1, -1]}}
cases:
  - {name: axes, shapes: {d0: 5, d1: 7, d2: 18, count: [1, 6, 40]}, params: {dim: [0, 1, -2, -1], picks: [random, sorted, last]}}
  - {name: shorter, params: {dim: [0, 1, -1], shorter: [first, last, all, to_one]}}
  - {name: squares, shapes: {d0: 8, d1: 8, count: 8}, params: {dim: [0, 1]}}
  - {name: columns, shapes: {d0: 9, d1: 40, count: [1, 6]}, params: {dim: [0, 1], shorter: [none, to_one]}}
  - {name: whole_rows, shapes: {d0: 3, d1: 9, d2: 40, count: [1, 4]}, params: {dim: 1}, layouts: {index: expanded_last}}
  - {name: counts, shapes: {d0: 2, d1: [300, 2051, 70001], count: [17, 257, 8200]}, params: {}}
  - {name: long, shapes: [{d0: 300, count: 66001}, {d0: 66001, d1: 3, count: 2}], params: {}}
  - {name: wide, shapes: {d0: 5, d1: [129, 4100], count: 3}, params: {dim: 0}}
  - {name: values, params: {extremes: [false, true]}, values: [tiny, huge]}
  - {name: views, layouts: {x: [contiguous, transposed, permuted, padded], index: [contiguous, transposed, padded, expanded_last]}}
  - {name: calls, shapes: {d0: 8, d1: 8, count: 8}, params: {}, after: [{}, {dim: 0}]}
  - {name: gradients, tags: backward, backward: true, params: {dim: [0, 1, -1], picks: [random, distinct]}, after: {}}
  - {name: repeats, tags: [backward, long_sums], backward: true, shapes: {d0: 2, d1: 10, count: [70, 3000]}, params: {picks: skewed}}
  - {name: layouts, tags: any_layout, params: {dim: [0, -1]}, layouts: [stepped, offset, expanded, far]}
  - {name: ranks, tags: any_rank, shapes: {d0: 2, d1: 3, d2: 4, d3: 2, d4: 3, d5: 5, count: 4}}
  - {name: empty, tags: empty_inputs, shapes: {d0: 5, d1: 7, count: 0}, params: {dim: [0, 1]}}
  - {name: whole, tags: integers, dtypes: [int64, int32, int8, bool], params: {extremes: true}}
  - {name: precision, tags: float32, dtypes: float32, params: {dim: [0, -1], extremes: true}}
  - {name: precision, tags: float64, dtypes: float64, params: {extremes: true}}
---
op: index_add
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {d0: 9, d1: 7, d2: 18, count: 6}, params: {dim: [0, 1, -1]}}
cases:
  - {name: axes, shapes: {d0: 9, d1: 7, d2: 18, count: [1, 6]}, params: {dim: [0, 1, -2, -1], picks: [random, distinct, sorted, last]}}
  - {name: squares, shapes: {d0: 8, d1: 8, count: 8}, params: {dim: [0, 1]}}
  - {name: counts, shapes: [{d0: [300, 2051], d1: 5, count: [17, 257]}, {d0: 70001, d1: 2, count: [3100, 8200, 66001]}], params: {dim: 0}}
  - {name: wide, shapes: {d0: 5, d1: [33, 128, 1030, 4100, 12289], count: 4}, params: {dim: 0}}
  - {name: values, values: [tiny, huge]}
  - {name: views, layouts: {x: &views [contiguous, transposed, permuted, padded], source: *views}}
  - {name: calls, shapes: {d0: 8, d1: 8, count: 8}, params: {}, after: [{}, {dim: 0}]}
  - {name: gradients, tags: backward, backward: true, layouts: {grad: [contiguous, padded]}, after: {}}
  - {name: repeats, tags: long_sums, shapes: {d0: 10, d1: 18, count: [70, 5000]}, params: {dim: 0, picks: [skewed, first]}, values: [normal, positive]}
  - {name: layouts, tags: any_layout, params: {dim: [0, -1]}, layouts: [stepped, offset, expanded, far]}
  - {name: ranks, tags: any_rank, shapes: {d0: 2, d1: 3, d2: 4, d3: 2, d4: 3, d5: 5, count: 2}}
  - {name: empty, tags: empty_inputs, shapes: {d0: 5, d1: 7, count: 0}, params: {dim: [0, 1]}}
  - {name: whole, tags: integers, dtypes: [int64, int32, int8], params: {dim: [0, -1], picks: skewed}}
  - {name: precision, tags: float32, dtypes: float32, shapes: {d0: 10, d1: 18, count: [6, 5000]}, params: {dim: [0, 1], picks: skewed}}
  - {name: precision, tags: float64, dtypes: float64}
