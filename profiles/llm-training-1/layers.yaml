# An entry without tags is in the core. Any other is required once all of its tags are claimed.
op: embedding
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {d0: 3, d1: 7, vocab: 29, hidden: 128}}
cases:
  - {name: tokens, shapes: {d0: [1, 2], d1: [2, 33, 257, 1025], vocab: 2500, hidden: [64, 136]}}
  - {name: widths, shapes: {d0: 9, vocab: 11, hidden: [896, 2880, 4096, 16384]}}
  - {name: vocabularies, shapes: {d0: 70, vocab: [32000, 151936], hidden: 8}}
  # A backward often changes from atomic sums to sorting past some thousands of ids.
  - {name: many_tokens, shapes: [{d0: [3100, 8200], vocab: 9000, hidden: 16}, {d0: 66001, vocab: 100000, hidden: 8}]}
  - {name: patterns, params: {picks: [random, sorted, skewed], padding_idx: [none, 0]}}
  - {name: padding, shapes: [{d0: [1100, 8200], vocab: 2500, hidden: 8}, {d0: 9, vocab: 11, hidden: 1032}], params: {padding_idx: 0}}
  - {name: values, values: [tiny, huge, tiny_grad, huge_grad]}
  - {name: slices, layouts: {ids: [contiguous, padded, transposed], weight: [contiguous, padded], grad: [contiguous, padded, permuted]}}
  - {name: calls, after: [{}, {padding_idx: 0}]}
  - {name: repeats, tags: long_sums, shapes: {d0: [70, 5000], vocab: 10, hidden: 64}, params: {picks: [skewed, first]}, layouts: {grad: [contiguous, expanded_all]}}
  - {name: layouts, tags: any_layout, layouts: [transposed, stepped, padded, offset, expanded, far]}
  - {name: odd, tags: odd_sizes, shapes: {d0: 9, vocab: 11, hidden: [1, 7, 129, 4099]}}
  - {name: empty, tags: empty_inputs, shapes: {d0: 0, vocab: 11, hidden: 64}}
  - {name: precision, tags: float32, dtypes: float32, shapes: {d0: [21, 5000], vocab: 10, hidden: 64}, params: {picks: skewed}}
---
op: rms_norm
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {batch: 3, seq: 5, hidden: 256}}
cases:
  - {name: models, shapes: {batch: [1, 2], seq: 5, hidden: [576, 896, 2048, 2880, 4096, 5120, 7168, 8192, 16384]}, params: {rank: [2, 3]}}
  # The weight's gradient is a sum over the rows, in tiles.
  - {name: rows, shapes: {batch: 1, seq: [1, 2, 33, 127, 260, 1025, 4099], hidden: [32, 136]}, values: [normal, heavy_end]}
  - {name: heads, shapes: {batch: [5, 67], seq: [8, 28], hidden: [64, 128]}, layouts: {x: [contiguous, padded]}}
  - {name: tails, shapes: {batch: 1, seq: 3, hidden: [8, 72, 520, 1160, 4104, 12296]}, values: [heavy_end, positive]}
  # Kernels switch paths by size, so a size in each band meets each kind of data and each layout.
  - {name: bands, shapes: {batch: [1, 2], seq: [1, 4, 9, 20, 70], hidden: [24, 104, 200, 392, 768, 1544, 3072, 6152]}, params: {rank: [2, 3]}, values: [small, huge, heavy_end, uneven_rows, tiny_grad], layouts: {x: [contiguous, padded], grad: [contiguous, padded]}}
  - {name: tiles, shapes: {batch: 1, seq: [257, 700], hidden: [328, 2048]}, values: heavy_end, after: {}}
  - {name: long_sums, shapes: {batch: 1, seq: [6000, 66000], hidden: 8}, values: positive, layouts: {grad: [contiguous, expanded]}}
  - {name: values, shapes: {batch: 2, seq: 5, hidden: [128, 2048]}, values: [small, tiny, large, huge, offset, outliers, uneven_rows, zero_rows, tiny_grad, huge_grad]}
  - {name: eps, params: {eps: [1e-8, 1e-5, 0.1], rank: [2, 3]}, values: [normal, small, tiny]}
  - {name: microbatch, shapes: {batch: 1, seq: 7, hidden: 2048}, copies: 150}
  - {name: slices, layouts: {x: [contiguous, padded], grad: [padded, permuted]}}
  - {name: calls, after: [{}, {eps: 0.1}], backward: [true, false]}
  - {name: offset, tags: norm_offset, shapes: {batch: 1, seq: [5, 67], hidden: [256, 1152]}, params: {weight_offset: 1, eps: [1e-6, 0.1]}, after: [{}, {weight_offset: 0}]}
  - {name: layouts, tags: any_layout, layouts: [transposed, permuted, stepped, padded, offset, expanded, far]}
  - {name: odd, tags: odd_sizes, shapes: {batch: 1, seq: 5, hidden: [3, 17, 385, 4097, 33001]}}
  - {name: empty, tags: empty_inputs, shapes: {batch: 1, seq: 0, hidden: 256}}
  - {name: precision, tags: float32, dtypes: float32, shapes: {batch: 2, seq: [5, 67], hidden: [128, 1032]}, values: [normal, small, huge, tiny_grad]}
---
op: linear
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {batch: 3, seq: 5, in_features: 120, out_features: 72}}
cases:
  - {name: tokens, shapes: {batch: 1, seq: [1, 2, 8, 17, 64, 129, 520, 1025], in_features: [64, 136], out_features: [40, 128]}, params: {bias: [false, true], rank: [2, 3]}}
  - {name: tiles, shapes: {batch: 2, seq: [9, 33], in_features: [8, 96, 192, 320, 896], out_features: [8, 136, 264]}, params: {bias: [false, true]}}
  - {name: bands, shapes: {batch: 1, seq: [5, 24, 48, 96, 200, 385], in_features: [24, 104, 200, 392, 768, 1544], out_features: [16, 56, 200, 776]}, params: {bias: [false, true]}, values: [normal, sparse, heavy_end], layouts: {grad: [contiguous, padded]}}
  - {name: squares, shapes: {batch: 1, seq: [5, 128], in_features: 128, out_features: 128}}
  - {name: models, shapes: [{batch: 1, seq: 8, in_features: 4096, out_features: 1024}, {batch: 2, seq: 130, in_features: 896, out_features: 1152}]}
  - {name: heads, shapes: {batch: 1, seq: 4, in_features: 8, out_features: [1160, 50264, 151936]}}
  # Each of the three products has a long sum of its own. The first cases are exact.
  - {name: exact_sums, shapes: &long [{batch: 1, seq: 8, in_features: [4104, 14336], out_features: 8}, {batch: 1, seq: [4100, 16400], in_features: 8, out_features: 8}, {batch: 1, seq: 8, in_features: 8, out_features: [4104, 14336]}], values: sparse}
  - {name: long_sums, shapes: *long, params: {bias: true}, values: [positive, heavy_end]}
  - {name: values, params: {bias: [false, true]}, values: [tiny, large, huge, offset, outliers, uneven_rows, zero_rows, tiny_grad, huge_grad]}
  - {name: microbatch, shapes: {batch: 1, seq: 13, in_features: 256, out_features: 192}, copies: 160}
  - {name: slices, layouts: {x: [contiguous, padded, permuted], weight: [contiguous, transposed], grad: [contiguous, padded, permuted]}}
  - {name: calls, params: {bias: [false, true]}, after: {}, backward: [true, false]}
  - {name: layouts, tags: any_layout, params: {bias: true}, layouts: [transposed, stepped, padded, offset, expanded, far]}
  - {name: odd, tags: odd_sizes, shapes: {batch: 1, seq: [1, 19], in_features: [1, 17, 1031], out_features: [1, 67]}, params: {bias: [false, true]}}
  - {name: empty, tags: empty_inputs, shapes: {batch: 1, seq: 0, in_features: 64, out_features: 64}, params: {bias: [false, true]}}
  - {name: precision, tags: float32, dtypes: float32, shapes: {batch: 1, seq: [5, 70], in_features: [128, 1032], out_features: 72}, params: {bias: [false, true]}, values: [normal, huge, tiny_grad]}
---
op: activation
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {batch: 3, seq: 5, hidden: 56}, params: {kind: [silu, gelu_tanh], gated: true}}
cases:
  - {name: models, shapes: {batch: 1, seq: 3, hidden: [768, 4864, 11008, 14336, 28672, 53248]}, params: {kind: [silu, gelu_tanh], gated: true, rank: [2, 3]}}
  - {name: rows, shapes: {batch: 1, seq: [1, 33, 260, 1025], hidden: [64, 136]}}
  - {name: tails, shapes: {batch: 2, seq: 3, hidden: [8, 72, 1032, 1160, 4104]}}
  - {name: bands, shapes: {batch: [1, 2], seq: [1, 4, 20], hidden: [40, 104, 200, 392, 1544, 2560, 6152]}, values: [small, large, huge, negative], layouts: {x: [contiguous, padded], grad: [contiguous, padded]}}
  - {name: values, params: {kind: [silu, gelu, gelu_tanh], gated: true}, values: [normal, small, tiny, large, huge, negative, outliers, zero_rows, tiny_grad, huge_grad]}
  - {name: microbatch, shapes: {batch: 1, seq: 7, hidden: 2048}, copies: 150}
  - {name: many_rows, shapes: {batch: 1, seq: 66000, hidden: 8}, params: {kind: silu, gated: true}}
  - {name: slices, layouts: {x: [contiguous, padded], grad: [padded, permuted]}}
  - {name: calls, params: {kind: silu, gated: true}, after: [{}, {kind: gelu_tanh}], backward: [true, false]}
  - {name: ungated, tags: layer_norm, shapes: {batch: 1, seq: 9, hidden: [136, 3072]}, params: {kind: [gelu, gelu_tanh]}, values: [normal, tiny, large, huge, negative]}
  - {name: layouts, tags: any_layout, layouts: [transposed, stepped, padded, offset, expanded, far]}
  - {name: odd, tags: odd_sizes, shapes: {batch: 1, seq: 5, hidden: [1, 17, 385, 4097]}}
  - {name: empty, tags: empty_inputs, shapes: {batch: 1, seq: 0, hidden: 256}}
  - {name: precision, tags: float32, dtypes: float32, params: {kind: [silu, gelu, gelu_tanh], gated: true}, values: [normal, large]}
---
op: rope
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {batch: 2, seq: 7, heads: 3, head_dim: 64}, params: {interleaved: [false, true]}}
cases:
  - {name: sizes, shapes: {batch: [1, 2], seq: [1, 17, 67], heads: [1, 7, 28, 32], head_dim: [64, 128]}}
  # Packed documents start their positions anew.
  - {name: positions, shapes: {batch: [2, 5], seq: [1, 33], heads: 4, head_dim: [64, 128]}, params: {batched_tables: true}}
  - {name: head_sizes, shapes: {batch: 1, seq: 5, heads: [8, 64, 136], head_dim: [80, 96, 192, 256]}, expand: product}
  - {name: partial, shapes: {batch: 2, seq: 9, heads: 4, head_dim: [96, 128], rotary_dim: [32, 64]}}
  - {name: values, values: [tiny, huge, outliers, tiny_grad, huge_grad]}
  - {name: long, shapes: [{batch: 1, seq: 4100, heads: 1, head_dim: 64}, {batch: 1, seq: 66000, heads: 1, head_dim: 8}], params: {}}
  - {name: slices, layouts: {x: [contiguous, padded, permuted], grad: [contiguous, padded, permuted]}}
  - {name: table_slices, layouts: {cos: padded, sin: padded}}
  - {name: calls, params: {}, after: [{}, {interleaved: true}], backward: [true, false]}
  - {name: layouts, tags: any_layout, params: {batched_tables: true}, layouts: [transposed, stepped, padded, offset, expanded, far]}
  - {name: odd, tags: odd_sizes, shapes: {batch: 2, seq: 3, heads: 3, head_dim: [2, 18, 130]}}
  - {name: empty, tags: empty_inputs, shapes: {batch: 1, seq: 0, heads: 4, head_dim: 64}}
  - {name: precision, tags: float32, dtypes: float32}
  - {name: precise_tables, tags: float32, params: {interleaved: [false, true], float32_tables: true}}
---
op: cross_entropy
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {tokens: 11, vocab: 1003}, params: {ignored: [none, some]}}
cases:
  - {name: models, shapes: {tokens: 3, vocab: [32000, 50257, 128256, 151936]}, params: {ignored: some}}
  - {name: sizes, shapes: {tokens: [1, 33, 130], vocab: [64, 257, 1024, 4100]}}
  - {name: bands, shapes: {tokens: [2, 9], vocab: [27, 99, 385, 1544, 6147, 12288]}, params: {ignored: [none, some], ignore_index: [-100, 0]}, values: [small, large, negative, heavy_end], layouts: {logits: [contiguous, padded]}}
  - {name: tails, shapes: {tokens: 2, vocab: [8200, 33001, 70000]}, params: {}, values: [small, heavy_end]}
  - {name: many_tokens, shapes: {tokens: [4100, 66000], vocab: 8}, params: {ignored: some}}
  - {name: ignored, params: {ignored: [some, all], ignore_index: [-100, 0, 5]}}
  - {name: values, shapes: {tokens: 11, vocab: [120, 4100]}, values: [tiny, large, huge, offset, negative, outliers, flat_rows, tiny_grad, huge_grad]}
  - {name: shifted, params: {shift: [-200, 200]}}
  # A padded vocabulary is cut off by a view, or masked with -inf.
  - {name: masked, params: {infinities: scattered}}
  - {name: slices, layouts: {logits: [contiguous, padded], grad: [contiguous, expanded]}}
  - {name: calls, params: {ignored: some, ignore_index: 0}, after: [{}, {ignore_index: -100}], backward: [true, false]}
  - {name: smoothing, tags: label_smoothing, shapes: {tokens: 5, vocab: [48, 4100, 50257]}, params: {ignored: [none, some], label_smoothing: [0.1, 0.3]}}
  - {name: smoothing_values, tags: label_smoothing, params: {label_smoothing: 0.1}, values: [large, offset], after: {label_smoothing: 0.3}}
  - {name: layouts, tags: any_layout, layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: empty_inputs, shapes: {tokens: 0, vocab: 64}}
  - {name: precision, tags: float32, dtypes: float32, shapes: {tokens: 5, vocab: [1003, 50257]}, values: [normal, large]}
---
op: adamw
x-fast: &fast {lr: 0.1, weight_decay: 0.3}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {rows: 5, columns: 72}, params: *fast}
cases:
  - {name: first_step, params: {step: 1, fresh: true}}
  - {name: settings, params: &settings {step: [1, 2, 10, 1000, 100000], lr: [0, 1e-5, 0.02, 1], beta1: [0.9, 0.3], beta2: [0.999, 0.95], eps: [1e-8, 1e-15, 1e-3], weight_decay: [0, 0.1]}}
  - {name: late_steps, params: {lr: 0.1, beta2: 0.9999, step: [257, 2049, 65537]}}
  - {name: vectors, shapes: {rows: 1, columns: [1, 3, 8, 17, 127, 1024, 4099, 65536, 65539]}, params: {<<: *fast, rank: 1}}
  - {name: matrices, shapes: {rows: [2, 33], columns: [136, 4096]}, params: {<<: *fast, rank: [2, 3]}}
  - {name: many_chunks, shapes: {rows: 7, columns: 1031}, copies: 151}
  - {name: values, values: [small, tiny, large, huge, outliers, zero_rows]}
  # Parameters lie end to end in one flat buffer.
  - {name: slices, layouts: {all: offset}}
  - {name: calls, after: [{}, {step: 2}, {lr: 0.05}, {beta1: 0.8, beta2: 0.95}, {weight_decay: 0, eps: 0.1}]}
  - {name: layouts, tags: any_layout, layouts: [transposed, stepped, padded, offset]}
  - {name: empty, tags: empty_inputs, shapes: {rows: 0, columns: 64}}
  - {name: precision, tags: float32, dtypes: float32, params: *settings}
---
op: layer_norm
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: layer_norm, shapes: {batch: 2, seq: 4, hidden: 256}}
cases:
  - {name: models, shapes: {batch: 1, seq: 5, hidden: [72, 768, 1600, 4104, 12288]}, params: {rank: [2, 3]}, values: [normal, heavy_end]}
  - {name: rows, shapes: {batch: 1, seq: [67, 1025, 6000], hidden: 64}}
  - {name: values, params: {eps: [1e-5, 0.1]}, values: [small, huge, offset, outliers, tiny_grad, huge_grad]}
  - {name: calls, layouts: {x: [contiguous, padded], grad: [contiguous, padded]}, after: {eps: 0.1}}
  - {name: layouts, tags: [layer_norm, any_layout], layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: [layer_norm, empty_inputs], shapes: {batch: 1, seq: 0, hidden: 256}}
  - {name: precision, tags: [layer_norm, float32], dtypes: float32, values: [normal, small, offset]}
---
op: add_rms_norm
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: fused_norm, shapes: {batch: 3, seq: 5, hidden: 256}}
cases:
  - {name: models, shapes: {batch: 1, seq: 5, hidden: [72, 2880, 4104, 5120, 12288]}, values: [normal, heavy_end]}
  - {name: rows, shapes: {batch: 1, seq: [1, 67, 1025], hidden: 64}}
  - {name: values, params: {eps: [1e-6, 0.1]}, values: [small, huge, outliers, tiny_grad, huge_grad]}
  - {name: calls, layouts: {x: [contiguous, padded], grad: [contiguous, padded]}, after: {eps: 0.1}}
  - {name: offset, tags: [fused_norm, norm_offset], params: {weight_offset: 1}}
  - {name: layouts, tags: [fused_norm, any_layout], layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: [fused_norm, empty_inputs], shapes: {batch: 1, seq: 0, hidden: 256}}
  - {name: precision, tags: [fused_norm, float32], dtypes: float32}
---
op: ffn
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: fused_layers, shapes: {batch: 2, seq: 7, hidden: 64, inter: 96}, params: {activation: silu, gated: true}}
cases:
  - {name: sizes, shapes: {batch: 1, seq: [1, 33, 130], hidden: [64, 264], inter: [72, 520]}}
  - {name: options, params: {activation: [silu, gelu], gated: [false, true], up_bias: [false, true], down_bias: [false, true]}}
  - {name: values, values: [small, large, huge, tiny_grad]}
  - {name: calls, after: {}}
  - {name: layouts, tags: [fused_layers, any_layout], layouts: [transposed, stepped, offset]}
  - {name: precision, tags: [fused_layers, float32], dtypes: float32}
---
op: linear_cross_entropy
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: fused_loss, shapes: {tokens: 11, hidden: 64, vocab: 259}, params: {ignored: [none, some]}}
cases:
  - {name: sizes, shapes: {tokens: [1, 33, 130], hidden: [64, 136], vocab: [128, 1031]}}
  - {name: models, shapes: [{tokens: 3, hidden: 8, vocab: [50257, 151936]}, {tokens: 3, hidden: 4096, vocab: 128}], params: {ignored: some}}
  - {name: ignored, shapes: {tokens: 261, hidden: 16, vocab: 131}, params: {ignored: [leading, runs, all_but_one], ignore_index: [-100, 0]}}
  - {name: values, params: {spread: [0.1, 8], shift: [0, -120]}, values: [normal, tiny_grad]}
  - {name: calls, after: {}, backward: [true, false]}
  - {name: softcap, tags: [fused_loss, softcap], params: {softcap: [3, 30], spread: [2, 24]}}
  - {name: layouts, tags: [fused_loss, any_layout], params: {ignored: some}, layouts: [transposed, stepped, offset]}
  - {name: precision, tags: [fused_loss, float32], dtypes: float32}
---
op: dropout
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: dropout, shapes: {d0: 9, d1: 104}, params: {p: 0.3}}
cases:
  - {name: rates, shapes: {d0: 65, d1: [128, 1030]}, params: {p: [0, 0.01, 0.1, 0.9]}}
  - {name: long, shapes: {d0: 70, d1: 4099}, params: {p: 0.02}}
  - {name: values, values: [tiny, huge, tiny_grad]}
  - {name: calls, after: [{}, {p: 0.1}]}
  - {name: layouts, tags: [dropout, any_layout], layouts: [transposed, stepped, padded, offset]}
  - {name: empty, tags: [dropout, empty_inputs], shapes: {d0: 0, d1: 64}}
  - {name: precision, tags: [dropout, float32], dtypes: float32}
