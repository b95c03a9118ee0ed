# The core keeps to heads of 64 and 128 channels and to pages of 16 tokens, which all vendors' libraries take.
op: kv_cache_write
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {tokens: 21, kv_heads: 3, head_dim: 64}}
cases:
  - {name: sizes, shapes: {tokens: [1, 2, 7, 16, 33, 129], kv_heads: [1, 2, 5, 8, 40], head_dim: [64, 128]}}
  - {name: prefill, shapes: [{tokens: 1025, kv_heads: 8, head_dim: 128}, {tokens: 8200, kv_heads: 1, head_dim: 128}]}
  # Slots that 16 bits cannot hold.
  - {name: many_slots, shapes: {tokens: 66000, kv_heads: 1, head_dim: 64}}
  - {name: values, values: [tiny, huge, zero_rows]}
  # The keys are fresh from the rotary, or lie in the fused projection like the values.
  - {name: slices, shapes: {tokens: [1, 21], kv_heads: [1, 4], head_dim: [64, 128]}, layouts: {k: [contiguous, padded], v: [contiguous, padded]}}
  # Keys and values share one pool, so neither's pages lie back to back.
  - {name: pools, shapes: {tokens: [1, 37], kv_heads: 2, head_dim: [64, 128]}, layouts: {k_cache: padded, v_cache: padded}}
  - {name: calls, shapes: {tokens: [1, 21], kv_heads: 2, head_dim: 128}, after: {}}
  - {name: pages, tags: large_pages, shapes: {tokens: [1, 300], kv_heads: 2, head_dim: [64, 128], block: [128, 256]}}
  - {name: head_sizes, tags: other_head_sizes, shapes: {tokens: 21, kv_heads: 3, head_dim: [32, 80, 96, 256]}}
  - {name: padding, tags: padded_batches, shapes: {tokens: [2, 21, 260], kv_heads: 2, head_dim: [64, 128]}, params: {skipped: true}}
  - {name: codes, tags: fp8_cache, shapes: {tokens: [1, 70], kv_heads: [1, 8], head_dim: [64, 128]}, params: {k_scale: [0.005, 1], v_scale: [0.006, 70]}, layouts: {v: [contiguous, padded]}}
  - {name: code_values, tags: fp8_cache, params: &fp8 {k_scale: 0.005, v_scale: 0.006}, values: [tiny, huge, outliers], after: {k_scale: 0.03, v_scale: 0.011}}
  - {name: code_padding, tags: [fp8_cache, padded_batches], params: {<<: *fp8, skipped: true}}
  - {name: layouts, tags: any_layout, layouts: [transposed, permuted, stepped, padded, offset, far]}
  - {name: odd, tags: odd_sizes, shapes: {tokens: 21, kv_heads: 3, head_dim: [17, 36, 130], block: [1, 17]}}
  - {name: empty, tags: empty_inputs, shapes: {tokens: 0, kv_heads: 2, head_dim: 64}}
  - {name: precision, tags: float32, dtypes: float32}
---
op: attention_varlen
x-small: &small {sequences: 4, heads: 4, kv_heads: 2, seq_q: 21, head_dim: 64}
x-tiled: &tiled {sequences: 2, heads: 2, kv_heads: 1, seq_q: 150, head_dim: 128}
x-long: &long {sequences: 1, heads: 1, seq_q: 600, head_dim: 64}
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: *small, params: {causal: true}}
cases:
  - {name: lengths, shapes: {sequences: [1, 3], heads: 2, kv_heads: [1, 2], seq_q: [1, 2, 15, 16, 33, 64, 65, 128, 129, 257], head_dim: [64, 128]}, params: {causal: true, lengths: [ragged, equal]}}
  - {name: groups, shapes: [{sequences: 2, heads: [3, 5, 7, 16], kv_heads: 1, seq_q: 29, head_dim: 64}, {sequences: 2, heads: [6, 12], kv_heads: 3, seq_q: 29, head_dim: 128}]}
  # Llama 3 8B and 70B, Qwen2.5 7B, Llama 2 13B
  - {name: models, shapes: [{sequences: 2, heads: [32, 64], kv_heads: 8, seq_q: 19, head_dim: 128}, {sequences: 2, heads: 28, kv_heads: 4, seq_q: 19, head_dim: 128}, {sequences: 2, heads: 40, seq_q: 19, head_dim: 128}]}
  # A chunk of a prompt, whose queries line up with the last keys.
  - {name: chunks, shapes: {sequences: [1, 3], heads: 4, kv_heads: 2, seq_q: [1, 2, 5, 70], seq_k: [71, 128, 141, 600], head_dim: [64, 128]}, params: {causal: true, lengths: equal}}
  - {name: ragged_chunks, shapes: {sequences: 3, heads: 4, kv_heads: 2, seq_q: [1, 5], seq_k: [141, 600], head_dim: 64}}
  - {name: bands, shapes: {sequences: [1, 2], heads: [2, 6], kv_heads: [1, 2], seq_q: [7, 24, 48, 96, 200, 385], head_dim: [64, 128]}, params: {causal: true, sharpness: [1, 8], scale: [auto, 0.2]}, values: [positive, huge, heavy_end], layouts: {all: [contiguous, padded]}}
  - {name: long_context, shapes: {sequences: 1, heads: 2, kv_heads: 1, seq_q: [1, 9], seq_k: [2300, 8209], head_dim: 128}, values: [normal, positive]}
  - {name: long_prompts, shapes: [{sequences: 2, heads: 8, kv_heads: 2, seq_q: 530, head_dim: 128}, {sequences: 1, heads: 2, kv_heads: 1, seq_q: [1030, 2048], head_dim: 128}, {sequences: 1, heads: 1, seq_q: 4100, head_dim: 64}]}
  - {name: many_prompts, shapes: {sequences: [70, 520], heads: 2, kv_heads: 1, seq_q: 19, head_dim: 64}}
  - {name: values, values: [tiny, large, huge, offset, positive, negative, outliers, heavy_end, zero_rows]}
  - {name: peaked, shapes: [*small, *tiled], params: {causal: true, sharpness: [0.01, 8, 60]}}
  - {name: shifted, shapes: [*small, *tiled], params: {causal: true, shift: [-120, 120]}, values: positive}
  - {name: scale, params: {causal: true, scale: [0.05, 1]}}
  - {name: slices, shapes: {sequences: [1, 3], heads: 4, kv_heads: [1, 2], seq_q: [5, 70], head_dim: [64, 128]}, layouts: {q: [contiguous, padded], k: [contiguous, padded], v: [contiguous, padded]}}
  - {name: calls, after: [{}, {scale: 0.05}, {lengths: equal}]}
  - {name: slice_calls, layouts: {all: padded}, after: {}}
  - {name: window, tags: sliding_window, shapes: [*small, *tiled, *long], params: {causal: true, window_left: [0, 15, 127]}}
  - {name: window_calls, tags: sliding_window, params: {causal: true, window_left: 7}, after: {window_left: 3}}
  - {name: alibi, tags: alibi, shapes: [{sequences: 3, heads: [5, 12], seq_q: 23, head_dim: 64}, *tiled, *long], params: {causal: true, alibi: true}}
  - {name: softcap, tags: softcap, shapes: [*small, *tiled], params: {causal: true, softcap: [1.5, 50], sharpness: [1, 100]}}
  - {name: long_softcap, tags: softcap, shapes: *long, params: {causal: true, softcap: 1.5}}
  - {name: capped_window, tags: [softcap, sliding_window], shapes: *tiled, params: {causal: true, softcap: 1.5, window_left: 63}}
  - {name: sinks, tags: sinks, shapes: [*small, *tiled], params: {causal: true, sinks: [near, far]}}
  - {name: sink_calls, tags: sinks, shapes: [{sequences: 2, heads: 40, kv_heads: 8, seq_q: 5, head_dim: 64}, {sequences: 2, heads: 4, kv_heads: 2, seq_q: 1, seq_k: [21, 2100], head_dim: 64}], params: {causal: true, sinks: near}, after: {}}
  - {name: sinks_window, tags: [sinks, sliding_window], shapes: *tiled, params: {causal: true, sinks: near, window_left: 127}}
  - {name: both_ways, tags: dense_attention, shapes: [*small, *tiled, *long], params: {lengths: [ragged, unrelated, rotated]}}
  - {name: lse, tags: split_attention, shapes: [*small, *tiled], params: {causal: [false, true], return_lse: true, sharpness: [0.01, 8]}}
  - {name: latent, tags: mla, shapes: {sequences: 2, heads: [2, 16], seq_q: [1, 37, 140], head_dim: 192}, params: {causal: true, v_dim: 128, scale: 0.135}, layouts: {v: [contiguous, padded]}}
  - {name: head_sizes, tags: other_head_sizes, shapes: {sequences: 2, heads: 2, kv_heads: 1, seq_q: [9, 140], head_dim: [32, 80, 96, 256]}}
  - {name: no_keys, tags: rows_without_keys, shapes: {sequences: 5, heads: 4, kv_heads: 2, seq_q: [13, 140], seq_k: 9, head_dim: 64}, params: {causal: true, lengths: [unrelated, no_keys]}}
  - {name: extreme, tags: extreme_scores, params: {causal: true, sharpness: 2e5}}
  - {name: layouts, tags: any_layout, layouts: [transposed, permuted, stepped, padded, offset, expanded, far]}
  - {name: odd, tags: odd_sizes, shapes: {sequences: 2, heads: 2, seq_q: 21, head_dim: [17, 36, 100]}}
  - {name: empty, tags: empty_inputs, shapes: {sequences: 5, heads: 4, kv_heads: 2, seq_q: [0, 1, 21], seq_k: 21, head_dim: 64}, params: {causal: true, lengths: [no_queries, empty]}}
  - {name: precision, tags: float32, dtypes: float32, shapes: [*small, *tiled], params: {causal: true, sharpness: [1, 60]}}
---
op: paged_prefill
x-small: &small {sequences: 5, heads: 4, kv_heads: 2, seq_q: 9, context: 43, head_dim: 64}
x-tiled: &tiled {sequences: 2, heads: 2, kv_heads: 1, seq_q: 140, context: 200, head_dim: 128}
x-split: &split {sequences: 2, heads: 4, kv_heads: 1, seq_q: 3, context: 1100, head_dim: 64}
x-decodes: &decodes {sequences: 3, heads: 4, kv_heads: 1, seq_q: 1, context: 70, head_dim: 128}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: *small}
cases:
  - {name: chunks, shapes: {sequences: [1, 3], heads: 2, kv_heads: [1, 2], seq_q: [1, 2, 4, 17, 64, 130], context: [0, 16, 100, 256], head_dim: [64, 128]}, params: {lengths: [ragged, equal]}}
  - {name: bands, shapes: {sequences: [1, 2, 4], heads: [4, 8], kv_heads: [1, 2], seq_q: [3, 8, 33, 70], context: [7, 48, 200, 520, 1024, 2100], head_dim: [64, 128]}, params: {landmarks: true, pages: [shuffled, shared], lengths: [ragged, mixed]}, values: [normal, positive, huge], layouts: {q: [contiguous, padded]}}
  - {name: batches, shapes: {sequences: 7, heads: 3, kv_heads: 1, seq_q: [2, 4, 37], context: 90, head_dim: 64}, params: {lengths: [mixed, decodes_first, as_if_equal]}}
  - {name: edges, shapes: [{sequences: 16, heads: 1, seq_q: 34, context: 260, head_dim: 64}, {sequences: 10, heads: 1, seq_q: 130, context: 130, head_dim: 64}, {sequences: 22, heads: 1, seq_q: 2, context: 1030, head_dim: 64}], params: {lengths: edges, landmarks: true}}
  - {name: groups, shapes: [{sequences: 2, heads: [5, 7, 16, 48], kv_heads: 1, seq_q: 29, context: 20, head_dim: 64}, {sequences: 3, heads: 12, kv_heads: 2, seq_q: 8, context: 70, head_dim: 128}]}
  # Llama 3 8B and 405B, Qwen2.5 7B
  - {name: models, shapes: [{sequences: 2, heads: [32, 128], kv_heads: 8, seq_q: 9, context: 50, head_dim: 128}, {sequences: 2, heads: 28, kv_heads: 4, seq_q: 9, context: 50, head_dim: 128}]}
  - {name: prefixes, shapes: {sequences: 9, heads: 2, kv_heads: 1, seq_q: 9, context: 150, head_dim: 64}, params: {pages: [shuffled, shared, ordered], spare_pages: [0, 3, 600]}}
  # One key that is lost or counted twice must show among thousands.
  - {name: long_context, shapes: [{sequences: 2, heads: 2, kv_heads: 1, seq_q: 5, context: [4100, 8300], head_dim: 128}, {sequences: 1, heads: 1, seq_q: 140, context: 2200, head_dim: 64}, {sequences: 1, heads: 1, seq_q: 3, context: 33000, head_dim: 64}], params: {landmarks: true}}
  - {name: long_prompts, shapes: [{sequences: 1, heads: 1, seq_q: 1100, context: 30, head_dim: 64}, {sequences: 300, heads: 1, seq_q: 3, context: 20, head_dim: 64}], params: {landmarks: true}}
  - {name: long_sums, shapes: {sequences: 1, heads: 2, kv_heads: 1, seq_q: 4, context: [8200, 33000], head_dim: 64}, values: positive}
  - {name: serving, shapes: {sequences: 3, heads: 8, kv_heads: 2, seq_q: 260, context: 1500, head_dim: 128}, params: {lengths: mixed, pages: shared}}
  - {name: values, values: [tiny, large, huge, offset, positive, outliers, heavy_end, zero_rows]}
  - {name: peaked, shapes: [*small, *split], params: {sharpness: [8, 60]}}
  - {name: shifted, shapes: [*small, *split], params: {shift: [0, -120, 120]}, values: positive}
  - {name: slices, shapes: [*small, *decodes], layouts: {q: padded}}
  - {name: pools, shapes: [*small, *decodes], layouts: {k_cache: padded, v_cache: padded, block_table: [contiguous, padded]}}
  - {name: calls, params: {scale: [auto, 0.37]}, after: [{}, {scale: 0.05}, {lengths: mixed}]}
  - {name: step_calls, shapes: [*decodes, {sequences: 3, heads: 2, seq_q: 9, context: 90, head_dim: 64}], params: {lengths: [equal, as_if_equal]}, layouts: {q: [contiguous, padded]}, after: {}}
  - {name: window, tags: sliding_window, shapes: [*small, *tiled, *split, *decodes], params: {window_left: [0, 16, 127]}}
  - {name: long_window, tags: sliding_window, shapes: {sequences: 2, heads: 2, kv_heads: 1, seq_q: 4, context: 2300, head_dim: 64}, params: {window_left: [1023, 2047], landmarks: true}}
  - {name: freed_pages, tags: sliding_window, shapes: [*tiled, *split], params: {window_left: 20, freed_pages: true}, after: {window_left: 7}}
  - {name: alibi, tags: alibi, shapes: &paths [*small, *tiled, *split, *decodes], params: {alibi: true}}
  - {name: softcap, tags: softcap, shapes: *paths, params: {softcap: 1.5}}
  - {name: capped_window, tags: [softcap, sliding_window], params: {softcap: 1.5, window_left: 20}}
  - {name: sinks, tags: sinks, shapes: *paths, params: {sinks: [near, far]}}
  - {name: sinks_window, tags: [sinks, sliding_window], shapes: *split, params: {sinks: near, window_left: 127}}
  - {name: lse, tags: split_attention, shapes: *paths, params: {return_lse: true}}
  - {name: codes, tags: fp8_cache, shapes: *paths, params: {k_scale: 0.013, v_scale: 0.037}}
  - {name: code_window, tags: [fp8_cache, sliding_window], params: {k_scale: 0.013, v_scale: 0.037, window_left: 20}}
  - {name: code_scales, tags: fp8_cache, params: {k_scale: [0.005, 64], v_scale: [0.005, 64]}, after: {k_scale: 0.05, v_scale: 0.02}}
  - {name: pages, tags: large_pages, shapes: {sequences: 3, heads: 4, kv_heads: 2, seq_q: [1, 20, 140], context: [100, 600], head_dim: [64, 128], block: [128, 256]}, params: {landmarks: true}}
  - {name: head_sizes, tags: other_head_sizes, shapes: {sequences: 2, heads: 2, kv_heads: 1, seq_q: [3, 70], context: 130, head_dim: [32, 80, 96, 256]}}
  - {name: extreme, tags: extreme_scores, shapes: {sequences: 9, heads: 4, seq_q: 3, context: 4, head_dim: 64}, params: {sharpness: 2e5}}
  - {name: layouts, tags: any_layout, layouts: [transposed, permuted, stepped, padded, offset, far]}
  - {name: odd, tags: odd_sizes, shapes: {sequences: 2, heads: 2, seq_q: 9, context: 43, head_dim: [17, 100], block: [1, 17]}}
  - {name: empty, tags: empty_inputs, shapes: {sequences: 7, heads: 4, kv_heads: 2, seq_q: [0, 4], context: 43, head_dim: 64}, params: {lengths: empty}}
  - {name: precision, tags: float32, dtypes: float32, shapes: *paths}
---
op: paged_attention
x-small: &small {batch: 5, heads: 6, kv_heads: 2, seq: 43, head_dim: 64}
x-split: &split {batch: 2, heads: 4, kv_heads: 1, seq: 1300, head_dim: 128}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: *small}
cases:
  - {name: lengths, shapes: {batch: [1, 3, 10], heads: 4, kv_heads: [1, 2, 4], seq: [1, 2, 15, 16, 17, 64, 129, 256, 513], head_dim: [64, 128]}}
  - {name: bands, shapes: {batch: [1, 2, 4], heads: [2, 8, 12], kv_heads: [1, 2], seq: [7, 33, 96, 200, 385, 776, 1536, 3000], head_dim: [64, 128]}, params: {sharpness: [1, 8], scale: [auto, 0.2]}, values: [normal, positive, huge, heavy_end], layouts: {q: [contiguous, padded]}}
  - {name: groups, shapes: [{batch: 3, heads: [1, 3, 5, 7, 8, 16, 48], kv_heads: 1, seq: 70, head_dim: [64, 128]}]}
  # Llama 3 8B, 70B and 405B, Qwen2.5 7B, Llama 2 13B
  - {name: models, shapes: [{batch: 2, heads: [32, 64, 128], kv_heads: 8, seq: 70, head_dim: 128}, {batch: 2, heads: 28, kv_heads: 4, seq: 70, head_dim: 128}, {batch: 2, heads: 40, seq: 35, head_dim: 128}]}
  # Kernels split a long context, and merge the parts.
  - {name: long_context, shapes: [{batch: 2, heads: 8, kv_heads: 1, seq: [1025, 2300, 4097, 8209], head_dim: 128}, {batch: 1, heads: 2, kv_heads: 1, seq: 33000, head_dim: 64}], params: {sharpness: [1, 8]}}
  - {name: long_sums, shapes: {batch: 1, heads: 2, kv_heads: 1, seq: [2049, 8193], head_dim: 64}, values: [positive, heavy_end]}
  - {name: serving, shapes: [{batch: 4, heads: 32, kv_heads: 8, seq: 1100, head_dim: 128}, {batch: 1, heads: 4, kv_heads: 1, seq: 131072, head_dim: 64}]}
  - {name: many_requests, shapes: [{batch: [33, 130, 600], heads: 2, kv_heads: 1, seq: 20, head_dim: 64}, {batch: 33, heads: 2, kv_heads: 1, seq: 300, head_dim: 64}]}
  - {name: values, values: [tiny, large, huge, offset, positive, negative, outliers, heavy_end, zero_rows, nan_rows]}
  - {name: peaked, shapes: [*small, *split], params: {sharpness: [0.01, 60]}}
  - {name: shifted, shapes: [*small, *split], params: {shift: [-120, 120]}, values: positive}
  - {name: slices, shapes: {batch: [1, 5], heads: 4, kv_heads: [1, 2], seq: 43, head_dim: [64, 128]}, layouts: {q: padded, block_table: [contiguous, padded]}}
  - {name: pools, shapes: [*small, *split], layouts: {k_cache: padded, v_cache: padded}}
  - {name: calls, params: {scale: [auto, 0.37]}, after: [{}, {scale: 0.05}]}
  - {name: split_calls, shapes: *split, after: {}}
  - {name: window, tags: sliding_window, shapes: [*small, *split], params: {window_left: [0, 15, 20, 127, 1023]}}
  - {name: window_calls, tags: sliding_window, params: {window_left: 20}, after: {window_left: 7}}
  - {name: alibi, tags: alibi, shapes: [*small, *split, {batch: 2, heads: 12, seq: 300, head_dim: 64}], params: {alibi: true}}
  - {name: softcap, tags: softcap, shapes: [*small, *split], params: {softcap: [1.5, 50], sharpness: [1, 100]}}
  - {name: capped_window, tags: [softcap, sliding_window], shapes: *split, params: {softcap: 1.5, window_left: 63}}
  - {name: sinks, tags: sinks, shapes: [*small, *split], params: {sinks: [near, far]}, after: {}}
  - {name: sinks_window, tags: [sinks, sliding_window], shapes: [*split, {batch: 2, heads: 64, kv_heads: 8, seq: 140, head_dim: 64}], params: {sinks: near, window_left: 127}}
  - {name: lse, tags: split_attention, shapes: [*small, *split], params: {return_lse: true, sharpness: [0.01, 8]}}
  - {name: sink_lse, tags: [sinks, split_attention], shapes: [*small, *split], params: {return_lse: true, sinks: [near, far]}}
  - {name: codes, tags: fp8_cache, shapes: [*small, *split], params: {k_scale: [0.004, 0.011, 70], v_scale: [0.017, 70], sharpness: [1, 8]}}
  - {name: code_sinks, tags: [fp8_cache, sinks], params: {k_scale: [0.011, 1], v_scale: 0.017, sinks: near}}
  - {name: code_softcap, tags: [fp8_cache, softcap], params: {k_scale: 0.011, v_scale: 0.017, softcap: 1.5}}
  - {name: code_values, tags: fp8_cache, params: {k_scale: 0.011, v_scale: 0.017}, values: [tiny, huge, positive], after: {k_scale: 0.03, v_scale: 0.008}}
  - {name: pages, tags: large_pages, shapes: {batch: 3, heads: 4, kv_heads: 2, seq: [43, 256, 700, 4200], head_dim: [64, 128], block: [128, 256]}}
  - {name: head_sizes, tags: other_head_sizes, shapes: {batch: 2, heads: 4, kv_heads: 2, seq: [43, 600], head_dim: [32, 80, 96, 256]}}
  - {name: extreme, tags: extreme_scores, shapes: {batch: 9, heads: 4, seq: 7, head_dim: 64}, params: {sharpness: 2e5}}
  - {name: layouts, tags: any_layout, layouts: [transposed, permuted, stepped, padded, offset, far]}
  - {name: odd, tags: odd_sizes, shapes: {batch: 2, heads: 2, seq: 43, head_dim: [17, 100], block: [1, 17]}}
  - {name: many_pages, tags: odd_sizes, shapes: {batch: 70, heads: 1, seq: 1000, head_dim: 8, block: 1}}
  - {name: empty, tags: empty_inputs, shapes: {batch: 0, heads: 4, kv_heads: 2, seq: 43, head_dim: 64}}
  - {name: precision, tags: float32, dtypes: float32, shapes: [*small, *split], params: {sharpness: [1, 60]}}
---
op: attention
x-small: &small {batch: 2, heads: 4, kv_heads: 2, seq_q: 21, head_dim: 64}
x-tiled: &tiled {batch: 2, heads: 2, kv_heads: 1, seq_q: 70, seq_k: 150, head_dim: 128}
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: dense_attention, shapes: *small, params: {causal: [false, true]}}
cases:
  - {name: lengths, shapes: {batch: [1, 3], heads: 2, kv_heads: [1, 2], seq_q: [2, 16, 65, 129, 257], head_dim: [64, 128]}}
  - {name: cached, shapes: {batch: 2, heads: 7, kv_heads: 1, seq_q: [1, 9], seq_k: [77, 1100, 2300], head_dim: [64, 128]}}
  - {name: values, values: [tiny, huge, offset, outliers, heavy_end]}
  - {name: peaked, shapes: *tiled, params: {causal: [false, true], sharpness: [1, 60], shift: [0, -120, 120]}, values: positive}
  - {name: slices, layouts: {all: [permuted, padded]}}
  - {name: calls, params: {causal: true}, after: [{scale: 0.05}, {causal: false}]}
  - {name: masks, tags: attention_masks, shapes: [*small, *tiled], params: {mask: [per_batch, shared, keys]}}
  - {name: biases, tags: attention_masks, shapes: [*small, *tiled], params: {causal: [false, true], bias: [full, per_head]}}
  - {name: mask_calls, tags: attention_masks, params: {mask: per_batch}, after: {}}
  - {name: hidden_rows, tags: [attention_masks, rows_without_keys], shapes: [*small, *tiled], params: {mask: per_batch, empty_rows: true}}
  - {name: no_keys, tags: [dense_attention, rows_without_keys], shapes: {batch: 2, heads: 2, seq_q: [21, 140], seq_k: 9, head_dim: 64}, params: {causal: true}}
  - {name: window, tags: [dense_attention, sliding_window], shapes: *tiled, params: {causal: true, window_left: [0, 63]}}
  - {name: layouts, tags: [dense_attention, any_layout], params: {causal: true}, layouts: [transposed, stepped, offset, expanded, far]}
  - {name: empty, tags: [dense_attention, empty_inputs], shapes: {batch: 0, heads: 2, seq_q: 9, head_dim: 64}}
  - {name: precision, tags: [dense_attention, float32], dtypes: float32, shapes: [*small, *tiled]}
---
op: merge_attention
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: split_attention, shapes: {tokens: 7, heads: 5, head_dim: 64}}
cases:
  - {name: sizes, shapes: {tokens: [1, 9, 130], heads: [1, 12, 32], head_dim: [64, 128, 512]}}
  - {name: values, values: [tiny, huge, outliers, offset, nan_rows]}
  - {name: far_apart, params: {spread: [2, 100], shift: [0, -1e5, 1e5]}}
  - {name: many_rows, shapes: {tokens: 301, heads: 1, head_dim: 64}, copies: 220}
  - {name: calls, after: {}}
  - {name: empty_parts, tags: [split_attention, rows_without_keys], params: {empty: [heads, tokens, a, b]}}
  - {name: layouts, tags: [split_attention, any_layout], layouts: [transposed, padded, offset, far]}
  - {name: empty, tags: [split_attention, empty_inputs], shapes: {tokens: 0, heads: 5, head_dim: 64}}
  - {name: precision, tags: [split_attention, float32], dtypes: float32, params: {spread: [2, 100]}}
---
op: mla_decode
x-split: &split {batch: 2, seq: 1300, heads: 4, v_dim: 512, rope_dim: 64}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: mla, shapes: &small {batch: 3, seq: 43, heads: 8, v_dim: 512, rope_dim: 64}}
cases:
  - {name: sizes, shapes: {batch: [1, 3], seq: [1, 17, 64, 150], heads: [8, 16, 128], v_dim: 512, rope_dim: 64, block: [16, 64]}, params: {scale: 0.135}}
  - {name: edges, shapes: {batch: 19, seq: 130, heads: 2, v_dim: 512, rope_dim: 64}, params: {lengths: edges, landmarks: true}}
  - {name: long_context, shapes: {batch: 1, seq: 4100, heads: 4, v_dim: 512, rope_dim: 64, block: 64}, params: {landmarks: true}}
  - {name: prefixes, params: {pages: [shared, ordered], spare_pages: [0, 300]}}
  - {name: values, values: [tiny, huge, offset, outliers, nan_rows]}
  - {name: shifted, shapes: *split, params: {shift: [-120, 120]}, values: positive}
  - {name: calls, params: {sharpness: [1, 60]}, layouts: {q: padded}, after: {scale: 0.05}}
  - {name: lse, tags: [mla, split_attention], shapes: [*small, *split], params: {return_lse: true}}
  - {name: no_keys, tags: [mla, rows_without_keys], params: {lengths: empty}}
  - {name: layouts, tags: [mla, any_layout], layouts: [stepped, padded, offset, far]}
  - {name: empty, tags: [mla, empty_inputs], shapes: {<<: *small, batch: 0}}
  - {name: precision, tags: [mla, float32], dtypes: float32}
---
op: sparse_attention
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: sparse_attention, shapes: &small {tokens: 5, kv_rows: 200, top: 128, heads: 8, v_dim: 512, rope_dim: 64}}
cases:
  - {name: lists, params: {padding: [none, tail, scattered], order: [shuffled, ascending]}}
  - {name: models, shapes: {tokens: 2, kv_rows: [70, 2100], top: 2048, heads: [16, 64], v_dim: 512, rope_dim: 64}, params: {scale: 0.135, padding: tail, landmarks: true}}
  - {name: values, params: {padding: tail, sharpness: [1, 60]}, values: [tiny, huge]}
  - {name: unused_rows, params: {padding: tail, unused_nan: true}}
  - {name: calls, params: {padding: tail}, after: {scale: 0.05}}
  - {name: no_keys, tags: [sparse_attention, rows_without_keys], params: {padding: empty}}
  - {name: layouts, tags: [sparse_attention, any_layout], params: {padding: tail}, layouts: [stepped, padded, offset, far]}
  - {name: empty, tags: [sparse_attention, empty_inputs], shapes: {<<: *small, tokens: 0}}
---
op: sparse_indexer
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: sparse_attention, shapes: &small {tokens: 9, keys: 140, heads: 32, head_dim: 128, top: 64}, params: {float8: true}}
cases:
  - {name: models, shapes: {tokens: [1, 4], keys: [100, 2050, 8200], heads: [32, 64], head_dim: 128, top: 2048}}
  - {name: prefill, shapes: {tokens: 130, keys: [130, 257], heads: 32, head_dim: 128, top: 64}}
  - {name: signs, params: {float8: true, weight_sign: [positive, negative]}, values: [normal, positive, large]}
  - {name: calls, after: {}}
  - {name: layouts, tags: [sparse_attention, any_layout], layouts: [stepped, padded, offset, far]}
  - {name: empty, tags: [sparse_attention, empty_inputs], shapes: {<<: *small, tokens: 0}}
