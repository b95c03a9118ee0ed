op: batched_matmul
x-broadcasts: &broadcasts [none, a, b]
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {batch: 3, rows: 5, inner: 24, columns: 10}}
cases:
  - {name: tails, shapes: {batch: [1, 2, 5], rows: [1, 3, 17, 65], inner: [1, 3, 36, 129], columns: [1, 8, 17, 65]}, values: [normal, heavy_end], layouts: {a: [contiguous, transposed], b: [contiguous, transposed, padded]}}
  - {name: whole_tiles, shapes: {batch: 2, rows: [16, 128, 264], inner: [32, 192, 320], columns: [16, 128]}, layouts: {a: [contiguous, transposed], b: [contiguous, transposed]}}
  - {name: bands, shapes: {batch: [1, 3], rows: [2, 9, 48, 200], inner: [27, 99, 200, 385, 776, 3072], columns: [2, 56, 385]}, values: [normal, sparse], layouts: {a: [contiguous, transposed], b: [contiguous, transposed]}}
  - {name: large, shapes: {batch: 2, rows: 520, inner: 1024, columns: 776}, layouts: {b: [contiguous, transposed]}}
  - {name: ranks, shapes: {middle: 3, batch: 3, rows: 5, inner: 24, columns: 10}, params: {a_rank: [1, 2, 3, 4], b_rank: [1, 2, 3, 4]}}
  - {name: broadcasts, shapes: {middle: 2, batch: 3, rows: [1, 5], inner: 24, columns: 10}, params: {a_rank: 4, b_rank: 4, broadcast_middle: *broadcasts, broadcast_batch: *broadcasts}}
  - {name: cubes, shapes: {batch: 16, rows: 16, inner: 16, columns: 16}, layouts: {a: [contiguous, transposed, permuted], b: [contiguous, transposed, permuted]}}
  - {name: long_sums, shapes: {batch: 2, rows: [1, 4], inner: [1160, 4097, 12289], columns: 3}, values: [sparse, positive, heavy_end]}
  - {name: past_a_grid, shapes: [{batch: 65539, rows: 1, inner: 2, columns: 1}, {batch: 1, rows: 65539, inner: 2, columns: 2}, {batch: 1, rows: 2, inner: 2, columns: 65539}]}
  - {name: values, values: [tiny, huge, offset, outliers, uneven_rows]}
  - {name: views, layouts: {a: [contiguous, padded, permuted], b: [padded, expanded]}}
  - {name: batch_views, shapes: {middle: 2, batch: 3, rows: [1, 5], inner: 24, columns: 10}, params: {a_rank: 4, b_rank: [2, 4]}, layouts: {a: [padded, expanded, transposed_padded]}}
  - {name: calls, params: {b_rank: [2, 3]}, after: {}}
  - {name: gradients, tags: backward, backward: true, shapes: {batch: 3, rows: [1, 33], inner: [24, 129], columns: [1, 17]}, params: {b_rank: [2, 3], broadcast_batch: [none, a]}, layouts: {grad: [contiguous, transposed]}, after: {}}
  - {name: layouts, tags: any_layout, layouts: [stepped, offset, transposed_padded, far]}
  - {name: rank_5, tags: any_rank, params: {a_rank: 5, b_rank: [3, 5], broadcast_outer: *broadcasts}}
  - {name: empty, tags: empty_inputs, shapes: [{batch: 0, rows: 5, inner: 24, columns: 10}, {batch: 3, rows: 5, inner: 0, columns: 10}]}
  - {name: precision, tags: float32, dtypes: float32, shapes: {batch: 2, rows: [1, 33], inner: [24, 1031], columns: 17}, params: {b_rank: [2, 3]}}
  - {name: precision, tags: float64, dtypes: float64}
---
op: conv
x-image: &image {batch: 2, in_per_group: 4, out_per_group: 6, height: 6, width: 7, kernel_h: 3, kernel_w: 3}
x-same: &same {padding_h: 1, padding_w: 1, bias: true}
x-formats: &formats {all: [contiguous, channels_last]}
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: vision, shapes: *image, params: *same}
cases:
  - {name: images, shapes: {batch: [1, 3], groups: [1, 2], in_per_group: [3, 16, 35], out_per_group: [1, 8, 33], height: [7, 14], width: [8, 13], kernel_h: [1, 3], kernel_w: [1, 3]}, params: {bias: [false, true], stride_h: [1, 2], stride_w: [1, 2], padding_h: [0, 1], padding_w: [0, 2], dilation_w: [1, 2]}, layouts: *formats}
  - {name: depthwise, shapes: {batch: 2, groups: [3, 32], in_per_group: 1, out_per_group: [1, 2], height: 9, width: 13, kernel_h: [3, 7], kernel_w: [3, 5]}, params: {stride_h: [1, 2], padding_h: 1, padding_w: 3}, layouts: *formats}
  - {name: patches, shapes: {batch: 1, in_per_group: 3, out_per_group: 72, height: 28, width: 42, kernel_h: 14, kernel_w: 14}, params: {stride_h: 14, stride_w: 14}}
  - {name: signals, shapes: {batch: 2, groups: [1, 8], in_per_group: [1, 16], out_per_group: 2, width: [41, 1030], kernel_w: [3, 4]}, params: {axes: 1, stride_w: [1, 2], padding_w: [0, 3]}}
  - {name: volumes, shapes: {<<: *image, depth: 5, kernel_d: [1, 2]}, params: {axes: 3, stride_d: [1, 2], padding_d: [0, 1]}}
  - {name: long_sums, shapes: {batch: 1, in_per_group: [320, 4097], out_per_group: 2, height: 2, width: 3, kernel_w: 3}, params: {padding_w: 1}, values: [heavy_end, positive]}
  - {name: calls, values: [tiny, huge], after: [{}, {stride_w: 2}]}
  - {name: gradients, tags: [vision, backward], backward: true, shapes: {<<: *image, groups: [1, 2]}, params: {<<: *same, stride_h: [1, 2], dilation_w: [1, 2]}, layouts: *formats, after: {}}
  - {name: layouts, tags: [vision, any_layout], layouts: [channels_last_padded, stepped, padded, offset, far]}
  - {name: empty, tags: [vision, empty_inputs], shapes: {<<: *image, batch: 0}}
  - {name: precision, tags: [vision, float32], dtypes: float32, layouts: *formats}
---
op: group_norm
x-formats: &formats {all: [contiguous, channels_last]}
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: vision, shapes: {batch: 2, groups: 3, per_group: 4, height: 5, width: 6}}
cases:
  - {name: sizes, shapes: {batch: [1, 3], groups: [1, 32], per_group: [2, 10], height: [1, 8], width: [17, 64]}, layouts: *formats}
  - {name: long, shapes: {batch: 1, groups: 2, per_group: 3, width: [1160, 4097]}, params: {axes: 1}, values: [heavy_end, positive]}
  - {name: values, params: {eps: [1e-6, 0.1]}, values: [small, huge, offset, outliers]}
  - {name: calls, after: {eps: 0.1}}
  - {name: gradients, tags: [vision, backward], backward: true, layouts: *formats, after: {}}
  - {name: layouts, tags: [vision, any_layout], layouts: [channels_last_padded, stepped, offset, far]}
  - {name: precision, tags: [vision, float32], dtypes: float32, values: [normal, offset]}
---
op: interpolate
x-modes: &modes [nearest, bilinear, bicubic]
x-smooth: &smooth {mode: [bilinear, bicubic], align_corners: [false, true]}
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: vision, shapes: {batch: 2, channels: 3, height: 5, width: 11, out_height: 8, out_width: 7}, params: {mode: *modes}}
cases:
  - {name: sizes, shapes: {batch: [1, 2], channels: [3, 17], height: [2, 6], width: [4, 27], out_height: [3, 12], out_width: [8, 40]}, layouts: {x: [contiguous, channels_last]}}
  - {name: corners, params: *smooth}
  - {name: long, shapes: {batch: 1, channels: 1, height: 2, width: 1031, out_width: [259, 4099]}}
  - {name: calls, params: {mode: bilinear}, values: [tiny, huge], after: [{mode: bicubic}, {align_corners: true}]}
  - {name: gradients, tags: [vision, backward], backward: true, after: {}}
  - {name: layouts, tags: [vision, any_layout], layouts: [transposed, stepped, padded, offset]}
  - {name: precision, tags: [vision, float32], dtypes: float32, params: {<<: *smooth, antialias: [false, true]}}
