# An entry without tags is in the core. Any other is required once all of its tags are claimed.
op: embedding
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {d0: 21, vocab: 300, hidden: 128}}
cases:
  - {name: tokens, shapes: {d0: [1, 2, 17, 64, 257, 1025], vocab: 1000, hidden: [64, 136]}}
  - {name: widths, shapes: {d0: [1, 9], vocab: 40, hidden: [128, 896, 2880, 4096, 5120, 16384]}}
  # Ids that 16 bits cannot hold, and more tokens than a launch grid's outer axes.
  - {name: vocabularies, shapes: {d0: 70, vocab: [32000, 151936, 262208], hidden: 8}}
  - {name: many_tokens, shapes: {d0: [8200, 66001], vocab: 5000, hidden: 8}}
  - {name: batches, shapes: {d0: 3, d1: 33, vocab: 120, hidden: 256}, params: {picks: [random, sorted, skewed, first, last]}}
  - {name: values, shapes: {d0: 21, vocab: 100, hidden: 128}, params: {extremes: [false, true]}, values: [tiny, huge]}
  - {name: slices, shapes: {d0: 3, d1: 7, vocab: 29, hidden: 128}, layouts: [padded]}
  - {name: calls, shapes: {d0: [1, 21], vocab: 300, hidden: 128}, after: {}}
  - {name: layouts, tags: any_layout, shapes: {d0: 3, d1: 7, vocab: 29, hidden: 64}, layouts: [transposed, stepped, padded, offset, expanded, far]}
  - {name: odd, tags: odd_sizes, shapes: {d0: 9, vocab: 11, hidden: [1, 7, 129, 4099]}}
  - {name: empty, tags: empty_inputs, shapes: {d0: 0, vocab: 11, hidden: 64}}
  - {name: precision, tags: float32, dtypes: float32, params: {extremes: [false, true]}}
---
op: rms_norm
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {batch: 3, seq: 5, hidden: 256}}
cases:
  - {name: models, shapes: {batch: 1, seq: [1, 7], hidden: [576, 896, 1024, 2048, 2304, 2880, 3584, 4096, 5120, 7168, 8192, 16384]}, params: {rank: [2, 3]}}
  - {name: rows, shapes: {batch: 1, seq: [2, 3, 16, 33, 127, 260, 1025], hidden: [128, 1032]}, params: {rank: 2}}
  - {name: heads, shapes: {batch: [1, 5, 67], seq: [1, 8, 28], hidden: [64, 128, 256]}, layouts: {x: [contiguous, padded]}}
  # A lost or doubled end of a row must show.
  - {name: tails, shapes: {batch: 1, seq: 3, hidden: [8, 72, 520, 1160, 4104, 12296]}, values: [heavy_end, positive]}
  # Over many short rows, an error of a percent or two shows.
  - {name: short_rows, shapes: {batch: 1, seq: 130, hidden: [32, 40, 72]}}
  # Kernels switch paths by size, so a size in each band meets each kind of data and each layout.
  - {name: bands, shapes: {batch: [1, 2], seq: [1, 2, 4, 9, 20], hidden: [24, 56, 104, 200, 392, 768, 1544, 3072, 6152]}, params: {eps: [1e-6, 1e-5], rank: [2, 3]}, values: [small, huge, offset, heavy_end, uneven_rows], layouts: {x: [contiguous, padded]}}
  - {name: tiles, shapes: {batch: 1, seq: [50, 257, 700], hidden: [328, 2048]}, values: [uneven_rows, heavy_end], after: {}}
  - {name: values, shapes: {batch: 2, seq: 5, hidden: [128, 4096]}, values: [small, tiny, large, huge, offset, negative, outliers, uneven_rows, zero_rows, flat_rows, nan_rows]}
  - {name: eps, params: {eps: [1e-8, 1e-5, 0.1], rank: [2, 3]}, values: [normal, small, tiny]}
  - {name: prefill, shapes: {batch: 1, seq: 7, hidden: [2048, 4096]}, copies: 150}
  - {name: long_prefill, shapes: {batch: 1, seq: 17, hidden: 4096}, params: {rank: 2}, copies: 482}
  - {name: many_rows, shapes: {batch: 1, seq: 66000, hidden: 8}, params: {rank: 2}}
  - {name: many_heads, shapes: {batch: 9, seq: 32, hidden: 128}, copies: 230}
  - {name: slices, shapes: {batch: [1, 3], seq: [1, 5], hidden: [512, 1536]}, params: {rank: [2, 3]}, layouts: {x: padded}}
  - {name: calls, shapes: {batch: 2, seq: [1, 9], hidden: 1024}, after: [{}, {eps: 0.1}]}
  - {name: offset, tags: norm_offset, shapes: {batch: 1, seq: [1, 5], hidden: [256, 1152, 5376, 8200]}, params: {weight_offset: 1, eps: [1e-6, 0.1]}, layouts: {x: [contiguous, padded]}}
  - {name: offset_values, tags: norm_offset, shapes: {batch: 2, seq: 520, hidden: 64}, params: {weight_offset: 1}, values: [small, huge], after: {weight_offset: 0}}
  - {name: layouts, tags: any_layout, layouts: [transposed, permuted, stepped, padded, offset, expanded, far]}
  - {name: odd, tags: odd_sizes, shapes: {batch: 1, seq: [1, 5], hidden: [1, 3, 17, 36, 385, 4097, 33001]}, values: [normal, heavy_end]}
  - {name: empty, tags: empty_inputs, shapes: {batch: 1, seq: 0, hidden: 256}, params: {rank: [2, 3]}}
  - {name: precision, tags: float32, dtypes: float32, shapes: {batch: 2, seq: 5, hidden: [128, 4104]}, values: [normal, small, huge, offset]}
---
op: add_rms_norm
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {batch: 3, seq: 5, hidden: 256}}
cases:
  - {name: models, shapes: {batch: 1, seq: [1, 7], hidden: [576, 896, 1024, 2048, 2304, 2880, 3584, 4096, 5120, 7168, 8192, 16384]}, params: {rank: [2, 3]}}
  - {name: rows, shapes: {batch: 1, seq: [2, 3, 16, 33, 127, 260, 1025], hidden: [128, 1032]}, params: {rank: 2}}
  - {name: tails, shapes: {batch: 1, seq: 3, hidden: [8, 72, 520, 1160, 4104, 12296]}, values: [heavy_end, positive]}
  - {name: short_rows, shapes: {batch: 1, seq: 130, hidden: [32, 40, 72]}}
  - {name: bands, shapes: {batch: [1, 2], seq: [1, 2, 4, 9, 20], hidden: [24, 56, 104, 200, 392, 768, 1544, 3072, 6152]}, params: {eps: [1e-6, 1e-5], rank: [2, 3]}, values: [small, huge, offset, heavy_end, uneven_rows], layouts: {x: [contiguous, padded]}}
  - {name: tiles, shapes: {batch: 1, seq: [50, 257, 700], hidden: [328, 2048]}, values: [uneven_rows, heavy_end], after: {}}
  - {name: values, shapes: {batch: 2, seq: 5, hidden: [128, 4096]}, values: [small, tiny, large, huge, offset, negative, outliers, uneven_rows, zero_rows, flat_rows, nan_rows]}
  - {name: eps, params: {eps: [1e-8, 1e-5, 0.1], rank: [2, 3]}, values: [normal, small, tiny]}
  - {name: prefill, shapes: {batch: 1, seq: 7, hidden: [2048, 4096]}, copies: 150}
  - {name: many_rows, shapes: {batch: 1, seq: 66000, hidden: 8}, params: {rank: 2}}
  - {name: slices, shapes: {batch: [1, 3], seq: [1, 5], hidden: [512, 1536]}, params: {rank: [2, 3]}, layouts: {x: [contiguous, padded], residual: [contiguous, padded]}}
  - {name: calls, shapes: {batch: 2, seq: [1, 9], hidden: 1024}, after: [{}, {eps: 0.1}]}
  - {name: offset, tags: norm_offset, shapes: {batch: 1, seq: [1, 5], hidden: [256, 1152, 5376, 8200]}, params: {weight_offset: 1, eps: [1e-6, 0.1]}, layouts: {x: [contiguous, padded]}}
  - {name: offset_values, tags: norm_offset, shapes: {batch: 2, seq: 520, hidden: 64}, params: {weight_offset: 1}, values: [small, huge], after: {weight_offset: 0}}
  - {name: layouts, tags: any_layout, layouts: [transposed, permuted, stepped, padded, offset, expanded, far]}
  - {name: odd, tags: odd_sizes, shapes: {batch: 1, seq: [1, 5], hidden: [1, 3, 17, 36, 385, 4097, 33001]}, values: [normal, heavy_end]}
  - {name: empty, tags: empty_inputs, shapes: {batch: 1, seq: 0, hidden: 256}, params: {rank: [2, 3]}}
  - {name: precision, tags: float32, dtypes: float32, shapes: {batch: 2, seq: 5, hidden: [128, 4104]}, values: [normal, small, huge, offset]}
---
op: linear
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {batch: 3, seq: 5, in_features: 128, out_features: 72}}
cases:
  # Libraries choose another kernel for each band of token counts.
  - {name: tokens, shapes: {batch: 1, seq: [1, 2, 3, 4, 7, 8, 16, 17, 33, 64, 65, 129, 257, 520, 1025], in_features: [128, 328], out_features: [64, 136]}, params: {bias: [false, true], rank: 2}}
  - {name: tiles, shapes: {batch: 1, seq: [1, 19, 130], in_features: [8, 40, 64, 96, 192, 320, 896, 1536], out_features: [8, 40, 128, 264]}, params: {bias: [false, true]}}
  - {name: bands, shapes: {batch: 1, seq: [1, 2, 5, 12, 24, 48, 96, 200], in_features: [24, 56, 104, 200, 392, 768, 1544, 3080, 6144], out_features: [16, 56, 200]}, params: {bias: [false, true]}, values: [normal, sparse, heavy_end, huge], layouts: {x: [contiguous, padded]}}
  - {name: wide_bands, shapes: {batch: 1, seq: [1, 6, 40], in_features: [32, 136], out_features: [392, 776, 1536, 3080, 6144, 12296]}, params: {bias: [false, true]}}
  - {name: batches, shapes: {batch: [2, 5], seq: [1, 9], in_features: 256, out_features: 128}, params: {bias: [false, true]}}
  - {name: squares, shapes: [{batch: 1, seq: [1, 128], in_features: 128, out_features: 128}, {batch: 1, seq: 5, in_features: 1024, out_features: 1024}]}
  # Llama 3 8B's key, output and down projections, Qwen2.5 0.5B's gate, and a prompt's share of a layer
  - {name: models, shapes: [{batch: 1, seq: [1, 16, 70], in_features: 4096, out_features: 1024}, {batch: 1, seq: [1, 8], in_features: 4096, out_features: 4096}, {batch: 1, seq: 2, in_features: 14336, out_features: 1024}, {batch: 1, seq: [4, 130], in_features: 896, out_features: 4864}, {batch: 1, seq: 520, in_features: 1024, out_features: 1536}]}
  - {name: heads, shapes: {batch: 1, seq: [1, 4], in_features: 16, out_features: [32000, 151936]}}
  # The first are exact, so one lost term shows. In the others nothing cancels, so a 16-bit sum stalls.
  - {name: exact_sums, shapes: {batch: 1, seq: [1, 9], in_features: [1032, 4104, 8192, 14336, 28672], out_features: 16}, values: sparse}
  - {name: long_sums, shapes: {batch: 1, seq: [1, 9], in_features: [2056, 18944], out_features: 16}, params: {bias: [false, true]}, values: [positive, heavy_end]}
  - {name: values, shapes: {batch: 2, seq: [1, 19], in_features: 120, out_features: 72}, params: {bias: [false, true]}, values: [small, tiny, large, huge, offset, negative, outliers, uneven_rows, zero_rows]}
  - {name: nan_rows, shapes: {batch: 1, seq: [4, 19], in_features: [72, 256], out_features: 72}, values: nan_rows}
  - {name: prefill, shapes: {batch: 1, seq: 13, in_features: 512, out_features: 384}, params: {bias: true}, copies: 160}
  - {name: many_rows, shapes: {batch: 301, seq: 1, in_features: 16, out_features: 16}, copies: 220}
  - {name: slices, shapes: {batch: 1, seq: [1, 19], in_features: 256, out_features: 72}, params: {rank: [2, 3]}, layouts: {x: [contiguous, padded], weight: [transposed, padded]}}
  - {name: calls, shapes: {batch: 1, seq: [1, 33], in_features: 256, out_features: 128}, params: {bias: [false, true]}, after: {}}
  - {name: layouts, tags: any_layout, params: {bias: true}, layouts: [transposed, permuted, stepped, padded, offset, expanded, transposed_padded, far]}
  - {name: odd, tags: odd_sizes, shapes: {batch: 1, seq: [1, 19], in_features: [1, 17, 100, 1031], out_features: [1, 3, 67]}, params: {bias: [false, true]}}
  - {name: odd_sums, tags: odd_sizes, shapes: {batch: 1, seq: 3, in_features: [4099, 32771], out_features: 3}, values: sparse}
  - {name: empty, tags: empty_inputs, shapes: {batch: 1, seq: 0, in_features: 64, out_features: 64}, params: {bias: [false, true]}}
  - {name: precision, tags: float32, dtypes: float32, shapes: {batch: 1, seq: [1, 70], in_features: [128, 4104], out_features: 72}, params: {bias: [false, true]}, values: [normal, huge, positive]}
---
op: activation
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {batch: 3, seq: 5, hidden: 56}, params: {kind: [silu, gelu_tanh], gated: true}}
cases:
  - {name: models, shapes: {batch: 1, seq: [1, 3], hidden: [768, 1408, 3072, 4864, 8192, 11008, 14336, 18944, 28672, 53248]}, params: {kind: [silu, gelu_tanh], gated: true, rank: [2, 3]}}
  - {name: rows, shapes: {batch: 1, seq: [2, 16, 33, 127, 260, 1025], hidden: [128, 520]}, params: {kind: [silu, gelu_tanh], gated: true, rank: 2}}
  - {name: tails, shapes: {batch: 2, seq: [1, 3], hidden: [8, 24, 72, 1032, 1160, 4104]}}
  - {name: bands, shapes: {batch: [1, 2], seq: [1, 2, 4, 9, 20], hidden: [40, 104, 200, 392, 768, 1544, 2560, 6152]}, params: {kind: [silu, gelu, gelu_tanh], gated: true, rank: [2, 3]}, values: [small, large, huge, negative, outliers], layouts: {x: [contiguous, padded]}}
  - {name: values, params: {kind: [silu, gelu, gelu_tanh], gated: true}, values: [normal, small, tiny, large, huge, offset, negative, outliers, zero_rows, nan_rows]}
  - {name: prefill, shapes: {batch: 1, seq: 7, hidden: 3584}, copies: 150}
  - {name: many_rows, shapes: {batch: 1, seq: 66000, hidden: 8}, params: {kind: silu, gated: true, rank: 2}}
  - {name: slices, shapes: {batch: [1, 3], seq: [1, 5], hidden: 512}, layouts: {x: padded}}
  - {name: calls, shapes: {batch: 1, seq: [1, 9], hidden: 1024}, params: {kind: silu, gated: true}, after: [{}, {kind: gelu_tanh}]}
  - {name: ungated, tags: layer_norm, shapes: {batch: 1, seq: [1, 33], hidden: [136, 3072]}, params: {kind: [gelu, gelu_tanh]}, values: [normal, tiny, large, huge, negative]}
  - {name: clamped, tags: clamped_swiglu, shapes: {batch: 1, seq: [1, 5, 1030], hidden: 72}, params: &clamped {kind: silu, gated: true, limit: 7, alpha: 1.702, offset: 1}, values: [normal, large, huge, negative]}
  - {name: clamped_constants, tags: clamped_swiglu, params: {kind: silu, gated: true, limit: 7, alpha: 1.702, offset: 1}, values: large, after: {limit: 3, alpha: 1, offset: 0}}
  - {name: clamped_models, tags: clamped_swiglu, shapes: {batch: 1, seq: 3, hidden: [2880, 8200]}, params: *clamped, layouts: {x: [contiguous, padded]}, after: {}}
  - {name: squared, tags: squared_relu, shapes: {batch: 1, seq: [1, 5, 1030], hidden: 72}, params: {kind: relu, squared: true}, values: [normal, tiny, huge]}
  - {name: squared_models, tags: squared_relu, shapes: {batch: 1, seq: 2, hidden: 21504}, params: {kind: relu, squared: true}, layouts: {x: [contiguous, padded]}, after: {squared: false}}
  - {name: layouts, tags: any_layout, layouts: [transposed, permuted, stepped, padded, offset, expanded, far]}
  - {name: odd, tags: odd_sizes, shapes: {batch: 1, seq: [1, 5], hidden: [1, 3, 17, 385, 3420, 4097]}}
  - {name: empty, tags: empty_inputs, shapes: {batch: 1, seq: 0, hidden: 256}}
  - {name: precision, tags: float32, dtypes: float32, params: {kind: [silu, gelu, gelu_tanh], gated: true}, values: [normal, small, large, huge]}
---
op: rope
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {batch: 2, seq: 7, heads: 3, head_dim: 64}}
cases:
  - {name: prefill, shapes: {batch: 1, seq: [1, 2, 17, 64, 131], heads: [1, 4, 7, 28, 32], head_dim: [64, 128]}, params: {interleaved: [false, true]}}
  # Each request has a position of its own.
  - {name: decode, shapes: {batch: [2, 5, 33, 260], seq: [1, 3], heads: [1, 8, 12], head_dim: [64, 128]}, params: {batched_tables: true}}
  - {name: shared_tables, shapes: {batch: [2, 9], seq: [1, 5], heads: [2, 40], head_dim: 128}, params: {interleaved: [false, true]}}
  - {name: head_sizes, shapes: {batch: 1, seq: 5, heads: [8, 64, 136], head_dim: [80, 96, 128, 192, 256]}, params: {interleaved: [false, true]}, expand: product}
  - {name: partial, shapes: {batch: [1, 3], seq: [1, 9], heads: 4, head_dim: [96, 128], rotary_dim: [32, 64]}, params: {interleaved: [false, true]}}
  - {name: bands, shapes: {batch: 1, seq: [4, 9, 40, 200, 385, 1025], heads: [2, 5, 16], head_dim: [64, 128], rotary_dim: [64, 32]}, params: {interleaved: [false, true]}, values: [normal, huge], layouts: {x: [contiguous, padded]}}
  - {name: values, params: {interleaved: [false, true]}, values: [tiny, large, huge, offset, outliers, zero_rows, nan_rows]}
  - {name: long, shapes: [{batch: 1, seq: 4100, heads: 2, head_dim: 64}, {batch: 1, seq: 66000, heads: 1, head_dim: 16}]}
  - {name: wide_prefill, shapes: {batch: 1, seq: 130, heads: 32, head_dim: 128}, copies: 4}
  # As in a fused projection of q, k and v.
  - {name: slices, shapes: {batch: [1, 3], seq: [1, 19], heads: [1, 4], head_dim: [64, 128]}, params: {interleaved: [false, true]}, layouts: {x: [padded, permuted]}}
  # cos and sin are the halves of one table.
  - {name: table_slices, shapes: {batch: [1, 3], seq: 5, heads: 4, head_dim: 128}, params: {batched_tables: [false, true]}, layouts: {cos: padded, sin: padded}}
  - {name: calls, shapes: {batch: 1, seq: [1, 9], heads: 4, head_dim: 128}, after: [{}, {interleaved: true}]}
  - {name: layouts, tags: any_layout, params: {batched_tables: true}, layouts: [transposed, permuted, stepped, padded, offset, expanded, far]}
  - {name: odd, tags: odd_sizes, shapes: {batch: 2, seq: 3, heads: 3, head_dim: [2, 18, 36, 130]}, params: {interleaved: [false, true]}}
  - {name: empty, tags: empty_inputs, shapes: {batch: 1, seq: 0, heads: 4, head_dim: 64}}
  - {name: precision, tags: float32, dtypes: float32, params: {interleaved: [false, true]}, values: [normal, huge]}
  - {name: precise_tables, tags: float32, params: {interleaved: [false, true], float32_tables: true}}
---
op: layer_norm
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: layer_norm, shapes: {batch: 3, seq: 5, hidden: 256}}
cases:
  - {name: models, shapes: {batch: 1, seq: [1, 7], hidden: [72, 768, 1152, 1600, 2560, 4104, 12288]}, params: {rank: [2, 3]}, values: [normal, heavy_end]}
  - {name: rows, shapes: {batch: 1, seq: [33, 1025, 66000], hidden: 8}}
  - {name: values, params: {eps: [1e-5, 0.1]}, values: [small, tiny, huge, offset, outliers, uneven_rows, flat_rows, nan_rows]}
  - {name: calls, layouts: {x: [contiguous, padded]}, after: {eps: 0.1}}
  - {name: layouts, tags: [layer_norm, any_layout], layouts: [transposed, stepped, offset, far]}
  - {name: odd, tags: [layer_norm, odd_sizes], shapes: {batch: 1, seq: 5, hidden: [3, 17, 385, 4097]}}
  - {name: empty, tags: [layer_norm, empty_inputs], shapes: {batch: 1, seq: 0, hidden: 256}}
  - {name: precision, tags: [layer_norm, float32], dtypes: float32, values: [normal, small, offset]}
---
op: ffn
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: fused_ffn, shapes: {batch: 2, seq: 7, hidden: 64, inter: 96}, params: {activation: silu, gated: true}}
cases:
  - {name: sizes, shapes: {batch: 1, seq: [1, 33, 260], hidden: [64, 520], inter: [72, 1032]}}
  - {name: options, params: {activation: [relu, silu, gelu], gated: [false, true], up_bias: [false, true], down_bias: [false, true]}}
  - {name: values, values: [small, large, huge, negative, nan_rows]}
  - {name: calls, after: [{}, {activation: gelu}]}
  - {name: layouts, tags: [fused_ffn, any_layout], layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: [fused_ffn, empty_inputs], shapes: {batch: 1, seq: 0, hidden: 64, inter: 96}}
  - {name: precision, tags: [fused_ffn, float32], dtypes: float32}
---
op: rope_table
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: rope_tables, shapes: {tokens: 40, dim: 128}}
cases:
  - {name: models, shapes: {tokens: [1, 70, 1160], dim: [64, 128]}, params: {base: [10000, 500000, 1e6], context: [4096, 131072]}}
  - {name: scaled, params: {base: [10000, 500000], context: [1000, 65536], scaling: [linear, llama3, yarn], factor: [none, 32]}}
  - {name: yarn, params: {context: 32768, scaling: yarn, original_context: [4096, 32768], untruncated: [false, true], beta_fast: [none, 10], attention_factor: [none, 0.8]}}
  - {name: sections, params: {sections: 24+20+20, interleaved_sections: [false, true]}}
  - {name: calls, after: [{}, {base: 500000}]}
  - {name: layouts, tags: [rope_tables, any_layout], layouts: [stepped, offset]}
  - {name: precision, tags: [rope_tables, float32], dtypes: float32, params: {context: [200, 65536], scaling: [none, llama3, yarn]}}
---
op: qk_norm_rope
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: qk_norm_rope, shapes: {tokens: 7, heads: 4, kv_heads: 2, head_dim: 128}}
cases:
  - {name: models, shapes: {tokens: [1, 3, 33, 130], heads: [8, 16, 28], kv_heads: [1, 4], head_dim: 128}}
  - {name: values, params: {eps: [1e-6, 0.1]}, values: [small, tiny, huge, outliers, zero_rows, nan_rows]}
  - {name: prefill, copies: 300}
  - {name: calls, layouts: {qkv: [contiguous, padded]}, after: {eps: 0.1}}
  - {name: layouts, tags: [qk_norm_rope, any_layout], layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: [qk_norm_rope, empty_inputs], shapes: {tokens: 0, heads: 4, kv_heads: 2, head_dim: 128}}
