op: reduce
x-all: &all [sum, mean, amax, amin, var, logsumexp, argmax]
x-several: &several [sum, mean, amax, var, logsumexp]
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {d0: 11, d1: 67}, params: {fn: *all, dims: [d1, d0]}}
cases:
  - {name: one_axis, shapes: {d0: 5, d1: 7, d2: 37}, params: {fn: *all, dims: [d0, d1, d2], keepdim: [false, true], spelling: [ascending, negative]}}
  - {name: several_axes, shapes: {d0: 5, d1: 7, d2: 37}, params: {fn: *several, dims: [d0_d1, d0_d2, d1_d2, all], keepdim: [false, true], spelling: [ascending, descending, mixed]}}
  - {name: equal_axes, shapes: {d0: 6, d1: 6, d2: 6, d3: 6}, params: {fn: [sum, amax], dims: [d1, d0_d2, d0_d2_d3], spelling: descending}}
  - {name: unit_axes, shapes: {d0: 6, d2: 9}, params: {fn: [sum, amax, argmax], dims: [d0, d1], keepdim: [false, true]}}
  - {name: numbers, params: {fn: *all, numbers: [ties, peaks, close], dims: [d1, d0]}}
  - {name: values, values: [tiny, huge, offset, negative, uneven_rows]}
  - {name: widths, shapes: {d0: 4, d1: [2, 16, 33, 127, 256, 1025, 4097, 16385]}, params: {fn: [sum, var, amax, logsumexp, argmax], numbers: peaks}}
  - {name: heights, shapes: {d0: [2, 101, 1025, 4100], d1: 5}, params: {fn: [sum, amin, argmax], dims: d0, numbers: peaks}}
  - {name: bands, shapes: {d0: [2, 9, 70], d1: [3, 27, 56, 99, 200, 385, 776, 1161, 3072, 6147]}, params: {fn: [sum, mean, amax, var, argmax], dims: [d0, d1], numbers: peaks}, layouts: {x: [contiguous, transposed, padded]}}
  - {name: long_ties, shapes: {d0: 7, d1: [300, 4099]}, params: {fn: argmax, numbers: ties}}
  - {name: long_sums, shapes: {d0: 3, d1: 5000}, params: {fn: [sum, mean, var, logsumexp], dims: [d1, all]}, values: positive, layouts: {x: [contiguous, transposed]}}
  - {name: vectors, shapes: {d0: 70001}, params: {fn: [sum, mean, amax, argmax], numbers: peaks}}
  - {name: many_rows, shapes: {d0: 66001, d1: 3}, params: {fn: [sum, argmax]}}
  - {name: views, shapes: {d0: 3, d1: 8, d2: 40}, params: {fn: *all, dims: [d0, d1, d2]}, layouts: {x: [transposed, permuted, padded]}}
  - {name: calls, shapes: {d0: 7, d1: 7}, params: {fn: var}, after: [{}, {fn: sum}, {dims: d0}]}
  - {name: gradients, tags: backward, backward: true, params: {fn: *several, dims: [d1, d0, all], keepdim: [false, true], numbers: [data, ties]}, after: {}}
  - {name: special, tags: special_values, shapes: {d0: 11, d1: [67, 1100]}, params: {fn: *all, numbers: [lowest, infinities]}}
  - {name: layouts, tags: any_layout, params: {fn: [sum, argmax], dims: [d1, d0]}, layouts: [stepped, offset, expanded, far]}
  - {name: ranks, tags: any_rank, shapes: {d0: 2, d1: 3, d2: 4, d3: 2, d4: 3, d5: 5}, params: {fn: [sum, amax], dims: [d0_d2_d4, d1_d5, d3], spelling: mixed}}
  - {name: scalar, tags: any_rank, shapes: {}, params: {fn: [sum, amax], rank: 0}}
  - {name: empty, tags: empty_inputs, shapes: [{d0: 0, d1: 5}, {d0: 3, d1: 0}], params: {fn: sum}}
  - {name: whole, tags: integers, dtypes: [int64, int32, int8, uint8], shapes: {d0: 5, d1: 700}, params: {fn: [sum, amax, argmax], numbers: [close, lowest]}}
  - {name: booleans, tags: integers, dtypes: bool, shapes: {d0: 5, d1: 5000}, params: {fn: [sum, amax, amin]}}
  - {name: precision, tags: float32, dtypes: float32, shapes: {d0: 5, d1: [67, 3000]}, values: [normal, offset]}
  - {name: precision, tags: float64, dtypes: float64}
---
op: softmax
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {batch: 3, seq: 5, hidden: 67}}
cases:
  - {name: widths, shapes: {batch: 1, seq: [1, 5], hidden: [1, 2, 17, 64, 127, 385, 1024, 1025, 4097, 12289, 50257]}, params: {rank: [2, 3]}, values: [normal, heavy_end]}
  - {name: rows, shapes: {batch: 1, seq: [67, 1025, 66000], hidden: 8}}
  - {name: bands, shapes: {batch: [1, 2], seq: [1, 9, 70], hidden: [3, 27, 56, 99, 200, 385, 776, 1161, 3072, 6147]}, values: [large, negative, heavy_end], layouts: {x: [contiguous, transposed, padded]}}
  - {name: values, shapes: {batch: 2, seq: 3, hidden: [67, 2500]}, values: [small, large, huge, offset, negative, outliers, flat_rows]}
  - {name: shifted, params: {shift: [-200, 200, -3e4]}}
  - {name: masked, shapes: {batch: 2, seq: 3, hidden: [33, 1031, 9000]}, params: {infinities: [scattered, leading]}}
  - {name: views, params: {rank: [3, 4]}, layouts: {x: [transposed, permuted, padded]}}
  - {name: calls, after: {}}
  - {name: gradients, tags: backward, backward: true, shapes: {batch: 2, seq: 3, hidden: [67, 4097]}, values: [normal, large], layouts: {grad: [contiguous, padded]}, after: {}}
  - {name: layouts, tags: any_layout, layouts: [stepped, offset, expanded, far]}
  - {name: empty, tags: empty_inputs, shapes: {batch: 1, seq: 0, hidden: 67}}
  - {name: precision, tags: float32, dtypes: float32, values: [normal, large]}
  - {name: precision, tags: float64, dtypes: float64}
---
op: layer_norm
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {batch: 2, seq: 4, hidden: 67}}
cases:
  - {name: widths, shapes: {batch: 1, seq: [1, 5], hidden: [3, 17, 64, 385, 768, 1024, 4097, 12289, 32000]}, params: {rank: [2, 3]}, values: [normal, heavy_end]}
  - {name: rows, shapes: {batch: 1, seq: [67, 1025, 66000], hidden: 8}}
  # Over many short rows, an error of a percent or two shows.
  - {name: short_rows, shapes: {batch: 1, seq: 130, hidden: [32, 40]}, params: {eps: [1e-8, 1e-5]}, values: [normal, tiny]}
  - {name: bands, shapes: {batch: [1, 2], seq: [1, 9, 70], hidden: [3, 27, 56, 99, 200, 385, 776, 1161, 3072, 6147]}, values: [small, offset, heavy_end], layouts: {x: [contiguous, transposed, padded]}}
  - {name: values, shapes: {batch: 2, seq: 3, hidden: [67, 2048]}, params: {eps: [1e-5, 0.1]}, values: [small, tiny, huge, offset, positive, outliers, uneven_rows, flat_rows]}
  - {name: views, params: {rank: [3, 4]}, layouts: {x: [transposed, permuted, padded]}}
  - {name: calls, after: [{}, {eps: 0.1}]}
  - {name: gradients, tags: backward, backward: true, shapes: {batch: 2, seq: 4, hidden: [67, 4097]}, values: [normal, small], after: {}}
  - {name: gradient_sums, tags: [backward, long_sums], backward: true, shapes: {batch: 1, seq: [260, 4100], hidden: 64}}
  - {name: layouts, tags: any_layout, layouts: [stepped, offset, expanded, far]}
  - {name: empty, tags: empty_inputs, shapes: {batch: 1, seq: 0, hidden: 67}}
  - {name: precision, tags: float32, dtypes: float32, values: [normal, offset]}
  - {name: precision, tags: float64, dtypes: float64}
---
op: cumsum
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: long_sums, shapes: {d0: 5, d1: 7, d2: 37}, params: {dim: [0, 1, -1]}}
cases:
  - {name: axes, layouts: {x: [contiguous, transposed, padded]}}
  - {name: widths, shapes: {d0: 3, d1: [2, 33, 256, 1025, 4097, 16385]}, params: {}, values: [normal, positive]}
  - {name: calls, shapes: {d0: 7, d1: 7}, params: {}, after: {dim: 0}}
  - {name: gradients, tags: [long_sums, backward], backward: true}
  - {name: whole, tags: integers, dtypes: [int64, int32, bool], shapes: {d0: 3, d1: [67, 5000]}, params: {dim: [0, 1], numbers: close}}
  - {name: precision, tags: float32, dtypes: float32, shapes: {d0: 3, d1: [67, 5000]}, params: {dim: [0, 1]}, values: [normal, positive]}
---
op: topk
x-ways: &ways {largest: [true, false]}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {d0: 13, d1: 40, k: 6}, params: *ways}
cases:
  - {name: each_k, shapes: {d0: 13, d1: 300, k: [1, 2, 3, 8, 17, 32, 33, 64, 128, 257]}}
  - {name: lengths, shapes: {d0: 13, d1: [2, 16, 33, 129, 1024, 1025, 4099], k: [1, 2]}}
  - {name: whole_lines, shapes: {d0: 13, d1: [8, 129], k: [0, 1]}, params: {all_but: true}}
  - {name: long, shapes: {d0: [33001, 66001], k: [40, 1024]}, params: {keys: [close, blend]}}
  - {name: many_lines, shapes: [{d0: 66001, d1: 2, k: 1}, {d0: 1030, d1: 16, k: 4}], params: {}}
  - {name: axes, shapes: {d0: 7, d1: 130, d2: 5, k: 3}, params: {<<: *ways, dim: [0, 1, -2, -1]}, layouts: {x: [contiguous, transposed, permuted, padded]}}
  - {name: long_axes, shapes: [{d0: 2, d1: 2051, d2: 3, k: 6}, {d0: 2, d1: 33001, d2: 2, k: 3}], params: {dim: 1, keys: plain}, layouts: {x: [contiguous, padded]}}
  - {name: large_k, shapes: {d0: 13, d1: 8200, k: [1500, 2048, 5000]}}
  - {name: one_line, shapes: [{d0: [1, 131075], k: 1}, {d0: 131075, k: 50}], params: {<<: *ways, keys: [plain, ascending, descending]}}
  - {name: values, params: {<<: *ways, keys: plain}, values: [tiny, huge, negative]}
  - {name: calls, shapes: {d0: 13, d1: 13, k: 4}, params: {}, after: [{largest: false}, {dim: 0}]}
  - {name: layouts, tags: any_layout, layouts: [stepped, offset, expanded, far]}
  - {name: line_layouts, tags: any_layout, shapes: {d0: 100, k: 3}, layouts: [stepped, offset]}
  - {name: ranks, tags: any_rank, shapes: {d0: 5, d1: 3, d2: 2, d3: 4, d4: 3, d5: 2, k: 2}, params: {dim: [0, 3, -1]}}
  - {name: empty, tags: empty_inputs, shapes: [{d0: 0, d1: 5, k: 2}, {d0: 5, d1: 6, k: 0}]}
  - {name: whole, tags: integers, dtypes: [int64, int32, int8, uint8]}
  - {name: precision, tags: float32, dtypes: float32, shapes: {d0: 13, d1: [40, 4099], k: [1, 20]}}
  - {name: precision, tags: float64, dtypes: float64}
---
op: sort
x-ways: &ways {descending: [false, true], stable: [false, true]}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {d0: 26, d1: 37}, params: *ways}
cases:
  - {name: lengths, shapes: {d0: 13, d1: [2, 3, 8, 17, 32, 33, 100, 128, 129, 513, 1024, 1025, 2049, 4097]}}
  - {name: long, shapes: {d0: 66001}, params: {descending: [false, true], stable: true, keys: blend}}
  - {name: many_lines, shapes: [{d0: 66001, d1: 2}, {d0: 300, d1: 70}], params: {stable: true}}
  - {name: axes, shapes: {d0: 7, d1: 130, d2: 5}, params: {<<: *ways, dim: [0, 1, -2, -1]}, layouts: {x: [contiguous, transposed, permuted, padded]}}
  - {name: long_axes, shapes: [{d0: 2, d1: 2051, d2: 3}, {d0: 2, d1: 33001, d2: 2}], params: {dim: 1, stable: true}, layouts: {x: [contiguous, padded]}}
  - {name: one_line, shapes: {d0: [1, 131075]}, params: {descending: [false, true], keys: plain}}
  - {name: values, params: {keys: plain}, values: [tiny, huge, negative]}
  - {name: calls, shapes: {d0: 13, d1: 13}, params: {}, after: [{descending: true}, {dim: 0}]}
  - {name: layouts, tags: any_layout, params: {stable: true}, layouts: [stepped, offset, expanded, far]}
  - {name: line_layouts, tags: any_layout, shapes: {d0: 100}, params: {keys: ties}, layouts: [stepped, offset]}
  - {name: ranks, tags: any_rank, shapes: {d0: 5, d1: 3, d2: 2, d3: 4, d4: 3, d5: 2}, params: {dim: [0, 3, -1]}}
  - {name: empty, tags: empty_inputs, shapes: [{d0: 0, d1: 5}, {d0: 5, d1: 0}], params: {}}
  - {name: whole, tags: integers, dtypes: [int64, int32, int8, uint8]}
  - {name: precision, tags: float32, dtypes: float32, shapes: {d0: 13, d1: [37, 4097]}}
  - {name: precision, tags: float64, dtypes: float64}
