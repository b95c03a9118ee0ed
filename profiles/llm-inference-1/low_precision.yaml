op: quantize
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {batch: 3, seq: 5, hidden: 256}}
cases:
  - {name: sizes, tags: int8, shapes: {batch: 1, seq: [1, 67], hidden: [64, 1160, 4096, 14336]}, params: {to: int8}}
  - {name: values, tags: int8, params: {to: int8}, values: [huge, negative, outliers, heavy_end, zero_rows]}
  - {name: calls, tags: int8, params: {to: int8}, layouts: {x: padded}, after: {}}
  - {name: layouts, tags: [int8, any_layout], params: {to: int8}, layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: [int8, empty_inputs], shapes: {batch: 1, seq: 0, hidden: 256}, params: {to: int8}}
  - {name: sizes, tags: fp8, shapes: {batch: 1, seq: [1, 67], hidden: [64, 1160, 4096, 14336]}, params: {to: float8_e4m3fn}}
  - {name: values, tags: fp8, params: {to: float8_e4m3fn}, values: [huge, negative, outliers, heavy_end, zero_rows]}
  - {name: calls, tags: fp8, params: {to: float8_e4m3fn}, layouts: {x: padded}, after: {}}
  - {name: layouts, tags: [fp8, any_layout], params: {to: float8_e4m3fn}, layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: [fp8, empty_inputs], shapes: {batch: 1, seq: 0, hidden: 256}, params: {to: float8_e4m3fn}}
---
op: scaled_linear
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {tokens: 19, in_features: 256, out_features: 64}}
cases:
  - {name: sizes, tags: int8, shapes: {tokens: [1, 4, 17, 65, 260], in_features: [128, 1040], out_features: [64, 144]}, params: {format: int8, bias: [false, true]}}
  - {name: long_sums, tags: int8, shapes: {tokens: 17, in_features: [4112, 14336], out_features: 16}, params: {format: int8, bias: true}, values: [positive, heavy_end]}
  - {name: calls, tags: int8, params: {format: int8}, values: [tiny, huge, uneven_rows], after: {}}
  - {name: layouts, tags: [int8, any_layout], params: {format: int8}, layouts: [transposed, padded, offset, far]}
  - {name: empty, tags: [int8, empty_inputs], shapes: {tokens: 0, in_features: 256, out_features: 64}, params: {format: int8}}
  - {name: sizes, tags: fp8, shapes: {tokens: [1, 4, 17, 65, 260], in_features: [128, 1040], out_features: [64, 144]}, params: {format: float8_e4m3fn, bias: [false, true]}}
  - {name: long_sums, tags: fp8, shapes: {tokens: 17, in_features: [4112, 14336], out_features: 16}, params: {format: float8_e4m3fn, bias: true}, values: [positive, heavy_end]}
  - {name: calls, tags: fp8, params: {format: float8_e4m3fn}, values: [tiny, huge, uneven_rows], after: {}}
  - {name: layouts, tags: [fp8, any_layout], params: {format: float8_e4m3fn}, layouts: [transposed, padded, offset, far]}
  - {name: empty, tags: [fp8, empty_inputs], shapes: {tokens: 0, in_features: 256, out_features: 64}, params: {format: float8_e4m3fn}}
---
op: scaled_grouped_linear
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {tokens: 29, experts: 6, in_features: 128, out_features: 32}}
cases:
  - {name: groups, tags: [experts, int8], shapes: {tokens: [1, 29, 300], experts: [4, 64], in_features: [128, 272], out_features: 64}, params: {format: int8, groups: [ragged, some_empty, one]}}
  - {name: calls, tags: [experts, int8], params: {format: int8, codes: [normal, every]}, values: [huge, uneven_rows], after: {}}
  - {name: groups, tags: [experts, fp8], shapes: {tokens: [1, 29, 300], experts: [4, 64], in_features: [128, 272], out_features: 64}, params: {format: float8_e4m3fn, groups: [ragged, some_empty, one]}}
  - {name: calls, tags: [experts, fp8], params: {format: float8_e4m3fn, codes: [normal, every]}, values: [huge, uneven_rows], after: {}}
---
op: add_rms_norm_quantize
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {batch: 3, seq: 5, hidden: 128}}
cases:
  - {name: sizes, tags: fused_quantization, shapes: {batch: 1, seq: [1, 33], hidden: [136, 2880, 8192]}, params: {to: int8}}
  - {name: values, tags: fused_quantization, params: {to: int8}, values: [large, huge, negative, outliers, zero_rows]}
  - {name: calls, tags: fused_quantization, params: {to: int8}, layouts: {x: padded}, after: {}}
  - {name: sizes, tags: [fused_quantization, fp8], shapes: {batch: 1, seq: [1, 33], hidden: [136, 2880, 8192]}, params: {to: float8_e4m3fn}}
  - {name: values, tags: [fused_quantization, fp8], params: {to: float8_e4m3fn}, values: [large, huge, negative, outliers, zero_rows]}
  - {name: calls, tags: [fused_quantization, fp8], params: {to: float8_e4m3fn}, layouts: {x: padded}, after: {}}
---
op: activation_quantize
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {batch: 3, seq: 5, hidden: 128}}
cases:
  - {name: sizes, tags: fused_quantization, shapes: {batch: 1, seq: [1, 33], hidden: [136, 2880, 8192]}, params: {kind: silu, to: int8}}
  - {name: values, tags: fused_quantization, params: {kind: silu, to: int8}, values: [large, huge, negative, outliers, zero_rows]}
  - {name: calls, tags: fused_quantization, params: {kind: silu, to: int8}, layouts: {x: padded}, after: {}}
  - {name: sizes, tags: [fused_quantization, fp8], shapes: {batch: 1, seq: [1, 33], hidden: [136, 2880, 8192]}, params: {kind: silu, to: float8_e4m3fn}}
  - {name: values, tags: [fused_quantization, fp8], params: {kind: silu, to: float8_e4m3fn}, values: [large, huge, negative, outliers, zero_rows]}
  - {name: calls, tags: [fused_quantization, fp8], params: {kind: silu, to: float8_e4m3fn}, layouts: {x: padded}, after: {}}
---
op: block_quantize
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {tokens: 19, hidden: 256}}
cases:
  - {name: sizes, tags: fp8_block, shapes: {tokens: [1, 33, 129], hidden: [128, 1152]}, params: {format: fp8}}
  - {name: blocks, tags: fp8_block, params: {format: fp8, blocks: [plain, ties, edges]}}
  - {name: calls, tags: fp8_block, params: {format: fp8}, values: [huge, outliers, zero_rows], after: {}}
  - {name: layouts, tags: [fp8_block, any_layout], params: {format: fp8}, layouts: [transposed, padded, offset, far]}
  - {name: sizes, tags: mxfp8, shapes: {tokens: [1, 33, 129], hidden: [128, 1152]}, params: {format: mxfp8}}
  - {name: blocks, tags: mxfp8, params: {format: mxfp8, blocks: [plain, ties, edges]}}
  - {name: calls, tags: mxfp8, params: {format: mxfp8}, values: [huge, outliers, zero_rows], after: {}}
  - {name: layouts, tags: [mxfp8, any_layout], params: {format: mxfp8}, layouts: [transposed, padded, offset, far]}
  - {name: sizes, tags: mxfp4, shapes: {tokens: [1, 33, 129], hidden: [128, 1152]}, params: {format: mxfp4}}
  - {name: blocks, tags: mxfp4, params: {format: mxfp4, blocks: [plain, ties, edges]}}
  - {name: calls, tags: mxfp4, params: {format: mxfp4}, values: [huge, outliers, zero_rows], after: {}}
  - {name: layouts, tags: [mxfp4, any_layout], params: {format: mxfp4}, layouts: [transposed, padded, offset, far]}
  - {name: sizes, tags: nvfp4, shapes: {tokens: [1, 33, 129], hidden: [128, 1152]}, params: {format: nvfp4, global_scale: 0.002}}
  - {name: blocks, tags: nvfp4, params: {format: nvfp4, global_scale: 0.002, blocks: [plain, ties, edges]}}
  - {name: calls, tags: nvfp4, params: {format: nvfp4, global_scale: 0.002}, values: [huge, outliers, zero_rows], after: {}}
  - {name: layouts, tags: [nvfp4, any_layout], params: {format: nvfp4, global_scale: 0.002}, layouts: [transposed, padded, offset, far]}
---
op: block_scaled_linear
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {tokens: 19, in_features: 256, out_features: 128}}
cases:
  - {name: sizes, tags: fp8_block, shapes: {tokens: [1, 4, 33, 129], in_features: [128, 640], out_features: [128, 384]}, params: {format: fp8}}
  - {name: long_sums, tags: fp8_block, shapes: {tokens: 4, in_features: 7168, out_features: 128}, params: {format: fp8}, values: positive}
  - {name: calls, tags: fp8_block, params: {format: fp8, scales: [uneven, zero_blocks]}, after: {}}
  - {name: layouts, tags: [fp8_block, any_layout], params: {format: fp8}, layouts: {all: [transposed, padded, offset]}}
  - {name: sizes, tags: mxfp8, shapes: {tokens: [1, 4, 33, 129], in_features: [128, 640], out_features: [128, 384]}, params: {format: mxfp8}}
  - {name: long_sums, tags: mxfp8, shapes: {tokens: 4, in_features: 7168, out_features: 128}, params: {format: mxfp8}, values: positive}
  - {name: calls, tags: mxfp8, params: {format: mxfp8, scales: [uneven, zero_blocks]}, after: {}}
  - {name: layouts, tags: [mxfp8, any_layout], params: {format: mxfp8}, layouts: {all: [transposed, padded, offset]}}
  - {name: sizes, tags: mxfp4, shapes: {tokens: [1, 4, 33, 129], in_features: [128, 640], out_features: [128, 384]}, params: {format: mxfp4}}
  - {name: long_sums, tags: mxfp4, shapes: {tokens: 4, in_features: 7168, out_features: 128}, params: {format: mxfp4}, values: positive}
  - {name: calls, tags: mxfp4, params: {format: mxfp4, scales: [uneven, zero_blocks]}, after: {}}
  - {name: layouts, tags: [mxfp4, any_layout], params: {format: mxfp4}, layouts: {all: [transposed, padded, offset]}}
  - {name: sizes, tags: nvfp4, shapes: {tokens: [1, 4, 33, 129], in_features: [128, 640], out_features: [128, 384]}, params: {format: nvfp4, global_scale: true}}
  - {name: long_sums, tags: nvfp4, shapes: {tokens: 4, in_features: 7168, out_features: 128}, params: {format: nvfp4, global_scale: true}, values: positive}
  - {name: calls, tags: nvfp4, params: {format: nvfp4, global_scale: true, scales: [uneven, zero_blocks]}, after: {}}
  - {name: layouts, tags: [nvfp4, any_layout], params: {format: nvfp4, global_scale: true}, layouts: {all: [transposed, padded, offset]}}
---
op: weight_only_linear
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {tokens: 19, in_features: 256, out_features: 64}}
cases:
  - {name: sizes, tags: int4_weights, shapes: {tokens: [1, 4, 17, 65, 260], in_features: [256, 640], out_features: [64, 192], group_size: 128}, params: {format: int4, bias: [false, true]}}
  - {name: long_sums, tags: int4_weights, shapes: {tokens: [1, 8], in_features: 11008, out_features: 64, group_size: 128}, params: {format: int4}, values: [positive, heavy_end]}
  - {name: calls, tags: int4_weights, shapes: {tokens: 19, in_features: 256, out_features: 64, group_size: 128}, params: {format: int4, scales: [uneven, zero_blocks]}, after: {}}
  - {name: zeros, tags: int4_weights, shapes: {tokens: [1, 33], in_features: 384, out_features: 64, group_size: [64, 128]}, params: {format: int4, zeros: true}}
  - {name: layouts, tags: [int4_weights, any_layout], shapes: {tokens: 19, in_features: 256, out_features: 64, group_size: 128}, params: {format: int4}, layouts: {all: [transposed, padded, offset]}}
  - {name: sizes, tags: int8_weights, shapes: {tokens: [1, 4, 17, 65, 260], in_features: [256, 640], out_features: [64, 192]}, params: {format: int8, bias: [false, true]}}
  - {name: long_sums, tags: int8_weights, shapes: {tokens: [1, 8], in_features: 11008, out_features: 64}, params: {format: int8}, values: [positive, heavy_end]}
  - {name: calls, tags: int8_weights, shapes: {tokens: 19, in_features: 256, out_features: 64}, params: {format: int8, scales: [uneven, zero_blocks]}, after: {}}
  - {name: layouts, tags: [int8_weights, any_layout], shapes: {tokens: 19, in_features: 256, out_features: 64}, params: {format: int8}, layouts: {all: [transposed, padded, offset]}}
  - {name: sizes, tags: mxfp4_weights, shapes: {tokens: [1, 4, 17, 65, 260], in_features: [256, 640], out_features: [64, 192], group_size: 32}, params: {format: mxfp4, bias: [false, true]}}
  - {name: long_sums, tags: mxfp4_weights, shapes: {tokens: [1, 8], in_features: 11008, out_features: 64, group_size: 32}, params: {format: mxfp4}, values: [positive, heavy_end]}
  - {name: calls, tags: mxfp4_weights, shapes: {tokens: 19, in_features: 256, out_features: 64, group_size: 32}, params: {format: mxfp4, scales: [uneven, zero_blocks]}, after: {}}
  - {name: layouts, tags: [mxfp4_weights, any_layout], shapes: {tokens: 19, in_features: 256, out_features: 64, group_size: 32}, params: {format: mxfp4}, layouts: {all: [transposed, padded, offset]}}
