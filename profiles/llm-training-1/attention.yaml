op: attention
x-small: &small {batch: 2, heads: 4, kv_heads: 2, seq_q: 21, head_dim: 64}
x-tiled: &tiled {batch: 1, heads: 2, kv_heads: 1, seq_q: 150, head_dim: 128}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: *small, params: {causal: true}}
cases:
  - {name: lengths, shapes: {batch: [1, 2], heads: 2, kv_heads: [1, 2], seq_q: [2, 3, 16, 33, 64, 65, 128, 129, 257], head_dim: [64, 128]}}
  - {name: groups, shapes: [{batch: 1, heads: [3, 7, 8], kv_heads: 1, seq_q: 29, head_dim: 64}, {batch: 2, heads: 12, kv_heads: 3, seq_q: 29, head_dim: 128}]}
  # Llama 3 8B and 405B, Qwen2.5 7B
  - {name: models, shapes: [{batch: 1, heads: [32, 128], kv_heads: 8, seq_q: 11, head_dim: 128}, {batch: 1, heads: 28, kv_heads: 4, seq_q: 11, head_dim: 128}]}
  - {name: long, shapes: [{batch: 2, heads: 4, kv_heads: 2, seq_q: 530, head_dim: 128}, {batch: 1, heads: 1, seq_q: [1030, 2048], head_dim: 128}, {batch: 1, heads: 1, seq_q: 4100, head_dim: 64}]}
  - {name: bands, shapes: {batch: [1, 2], heads: [2, 4], kv_heads: [1, 2], seq_q: [7, 24, 48, 96, 200, 385], head_dim: [64, 128]}, params: {causal: true, sharpness: [1, 8], scale: [auto, 0.2]}, values: [positive, heavy_end, tiny_grad], layouts: {all: [contiguous, permuted]}}
  # One rank's queries of a long sequence, which line up with the last keys.
  - {name: context_parallel, shapes: {batch: 2, heads: 4, kv_heads: 2, seq_q: [1, 9, 70], seq_k: [141, 1101], head_dim: [64, 128]}}
  - {name: long_context, shapes: {batch: 1, heads: 1, seq_q: 9, seq_k: [4097, 8209], head_dim: 64}, values: [positive, heavy_end]}
  - {name: many_sequences, shapes: {batch: [33, 1030], heads: 1, seq_q: 3, head_dim: 64}}
  - {name: values, values: [tiny, large, huge, offset, positive, outliers, heavy_end, zero_rows, tiny_grad, huge_grad]}
  - {name: peaked, shapes: [*small, *tiled], params: {causal: true, sharpness: [0.01, 8, 60]}}
  - {name: shifted, shapes: [*small, *tiled], params: {causal: true, shift: [-120, 120]}, values: positive}
  - {name: scale, params: {causal: true, scale: [0.05, 1]}}
  # Views of a fused projection, whose tokens come before its heads.
  - {name: slices, layouts: {q: &views [contiguous, permuted, padded], k: *views, v: *views, grad: *views}}
  - {name: permuted, shapes: [*small, *tiled], layouts: {all: permuted}}
  - {name: calls, after: [{}, {scale: 0.05}], backward: [true, false]}
  - {name: window, tags: sliding_window, shapes: [*small, *tiled], params: {causal: true, window_left: [0, 15, 127]}}
  - {name: long_window, tags: sliding_window, shapes: {batch: 1, heads: 2, kv_heads: 1, seq_q: 9, seq_k: 1300, head_dim: 64}, params: {causal: true, window_left: [127, 1023], sharpness: 8}}
  - {name: window_calls, tags: sliding_window, params: {causal: true, window_left: 7}, after: {window_left: 3}}
  - {name: alibi, tags: alibi, shapes: [*tiled, {batch: 2, heads: [5, 12], seq_q: 23, head_dim: 64}], params: {causal: true, alibi: true}}
  - {name: softcap, tags: softcap, shapes: [*small, *tiled], params: {causal: true, softcap: [1.5, 50], sharpness: [1, 12]}}
  - {name: capped_window, tags: [softcap, sliding_window], shapes: *tiled, params: {causal: true, softcap: 1.5, window_left: 63}}
  - {name: softcap_calls, tags: softcap, params: {causal: true, softcap: 2, sharpness: 100}, after: {softcap: 5}}
  - {name: sinks, tags: sinks, shapes: [*small, *tiled], params: {causal: true, sinks: [near, far]}}
  - {name: sink_calls, tags: sinks, shapes: {batch: 1, heads: 40, kv_heads: 8, seq_q: 9, head_dim: 64}, params: {causal: true, sinks: near}, after: {}}
  - {name: sinks_window, tags: [sinks, sliding_window], shapes: *tiled, params: {causal: true, sinks: near, window_left: 127}}
  - {name: latent, tags: mla, shapes: {batch: 1, heads: 2, seq_q: [21, 140], head_dim: 192}, params: {causal: true, v_dim: 128, scale: 0.135}}
  - {name: masks, tags: attention_masks, shapes: [*small, *tiled], params: {causal: false, mask: [none, per_batch, shared, keys]}}
  - {name: mask_calls, tags: attention_masks, shapes: [*small, {batch: 2, heads: 2, seq_q: 9, seq_k: 1100, head_dim: 64}], params: {causal: [false, true], mask: [full, keys]}, after: {}}
  - {name: biases, tags: attention_masks, shapes: [*small, *tiled], params: {causal: [false, true], bias: [full, per_head]}}
  - {name: head_sizes, tags: other_head_sizes, shapes: {batch: 1, heads: 2, kv_heads: 1, seq_q: [9, 140], head_dim: [32, 80, 96, 256]}}
  - {name: no_keys, tags: rows_without_keys, shapes: {batch: 2, heads: 2, seq_q: [21, 140], seq_k: 9, head_dim: 64}}
  - {name: hidden_rows, tags: [attention_masks, rows_without_keys], params: {mask: per_batch, empty_rows: true}}
  - {name: layouts, tags: any_layout, layouts: [transposed, stepped, offset, expanded, far]}
  - {name: odd, tags: odd_sizes, shapes: {batch: 1, heads: 2, seq_q: 21, head_dim: [17, 100]}}
  - {name: empty, tags: empty_inputs, shapes: {batch: 0, heads: 2, seq_q: 9, head_dim: 64}}
  - {name: precision, tags: float32, dtypes: float32, shapes: [*small, *tiled]}
---
# Documents that are packed into one batch must not see each other.
op: attention_varlen
x-small: &small {sequences: 4, heads: 4, kv_heads: 2, seq_q: 21, head_dim: 64}
x-tiled: &tiled {sequences: 2, heads: 2, kv_heads: 1, seq_q: 150, head_dim: 128}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: *small, params: {causal: true}}
cases:
  - {name: lengths, shapes: {sequences: [1, 3], heads: 2, kv_heads: [1, 2], seq_q: [1, 16, 65, 129, 257], head_dim: [64, 128]}, params: {causal: true, lengths: [ragged, equal]}}
  - {name: models, shapes: [{sequences: 2, heads: 40, kv_heads: 8, seq_q: 11, head_dim: 128}, {sequences: 2, heads: 28, kv_heads: 4, seq_q: 11, head_dim: 128}]}
  - {name: long, shapes: [{sequences: 3, heads: 4, kv_heads: 1, seq_q: 600, head_dim: 128}, {sequences: 2, heads: 1, seq_q: 2056, head_dim: 64}]}
  - {name: bands, shapes: {sequences: [2, 5], heads: [2, 4], kv_heads: [1, 2], seq_q: [7, 33, 96, 200], head_dim: [64, 128]}, params: {causal: true, sharpness: [1, 8]}, values: [positive, heavy_end], layouts: {all: [contiguous, padded]}}
  - {name: context_parallel, shapes: {sequences: 2, heads: 2, kv_heads: 1, seq_q: 9, seq_k: [141, 2300], head_dim: 64}}
  - {name: many_documents, shapes: {sequences: 130, heads: 1, seq_q: 9, head_dim: 64}}
  - {name: values, values: [tiny, huge, offset, outliers, heavy_end, tiny_grad, huge_grad]}
  - {name: peaked, params: {causal: true, sharpness: [8, 60], scale: [auto, 0.37]}}
  - {name: shifted, shapes: [*small, *tiled], params: {causal: true, shift: [-120, 120]}, values: positive}
  - {name: slices, layouts: {q: &views [contiguous, padded], k: *views, v: *views, grad: *views}}
  - {name: calls, after: [{}, {lengths: equal}, {scale: 0.05}], backward: [true, false]}
  - {name: slice_calls, layouts: {all: padded}, after: {}}
  - {name: window, tags: sliding_window, shapes: [*small, *tiled], params: {causal: true, window_left: [7, 127]}}
  - {name: alibi, tags: alibi, shapes: [*small, *tiled], params: {causal: true, alibi: true}}
  - {name: softcap, tags: softcap, shapes: [*small, *tiled], params: {causal: true, softcap: 1.5}}
  - {name: sinks, tags: sinks, shapes: [*small, *tiled], params: {causal: true, sinks: near}}
  - {name: latent, tags: mla, shapes: {sequences: 2, heads: 2, seq_q: [21, 140], head_dim: 192}, params: {causal: true, v_dim: 128}}
  - {name: both_ways, tags: attention_masks, shapes: [*small, *tiled], params: {lengths: unrelated}}
  - {name: head_sizes, tags: other_head_sizes, shapes: {sequences: 2, heads: 2, kv_heads: 1, seq_q: 37, head_dim: [32, 80, 96, 256]}}
  - {name: no_keys, tags: rows_without_keys, shapes: {sequences: 5, heads: 4, kv_heads: 2, seq_q: 13, seq_k: 9, head_dim: 64}, params: {causal: true, lengths: [unrelated, no_keys]}}
  - {name: layouts, tags: any_layout, layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: empty_inputs, params: {causal: true, lengths: [no_queries, empty]}}
  - {name: precision, tags: float32, dtypes: float32}
---
op: self_attention
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: fused_layers, shapes: {seq: 13, batch: 2, hidden: 64, heads: 4, kv_heads: 2, head_dim: 16}, params: {causal: true, recompute: [false, true]}}
cases:
  - {name: sizes, shapes: {seq: [5, 70], batch: [1, 2], hidden: [128, 264], heads: 2, kv_heads: [1, 2], head_dim: 64}}
  - {name: values, values: [small, large, tiny_grad]}
  - {name: calls, after: {}}
  - {name: masks, tags: [fused_layers, attention_masks], params: {mask: [none, per_batch], recompute: [false, true]}}
  - {name: precision, tags: [fused_layers, float32], dtypes: float32}
---
op: softmax
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: unfused_attention, shapes: {batch: 2, seq: 32, hidden: 64}, params: &scores {scale: 0.125, mask: [none, scattered], rank: 4}}
cases:
  - {name: sizes, shapes: {batch: 1, seq: 32, hidden: [32, 160, 1056]}}
  - {name: values, values: [small, large, negative, tiny_grad, huge_grad]}
  - {name: calls, after: {scale: 0.37}}
  - {name: layouts, tags: [unfused_attention, any_layout], params: {scale: 0.125, mask: scattered}, layouts: [transposed, padded, offset]}
  - {name: precision, tags: [unfused_attention, float32], dtypes: float32}
---
op: batched_matmul
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: unfused_attention, shapes: {batch: 3, rows: 21, inner: 64, columns: 21}}
cases:
  - {name: sizes, shapes: {batch: [1, 4], rows: [9, 70], inner: [64, 136], columns: [33, 128]}, layouts: {a: [contiguous, permuted], b: [contiguous, transposed]}}
  - {name: exact_sums, shapes: {batch: 2, rows: 8, inner: 4100, columns: 8}, values: sparse}
  - {name: calls, values: [huge, tiny_grad], after: {}}
  - {name: precision, tags: [unfused_attention, float32], dtypes: float32}
