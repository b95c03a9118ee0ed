op: top_k_top_p
x-mixed: &mixed {top_k: mixed, top_p: mixed}
x-any: &any {top_k: [none, mixed], top_p: [none, mixed]}
x-neither: &neither {top_k: none, top_p: none, min_p: none}
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {batch: 16, vocab: 1003}, params: *mixed, exclude: *neither}
cases:
  - {name: sizes, shapes: {batch: [1, 3, 16, 70], vocab: [128, 1025, 4100]}, params: *any}
  - {name: bands, shapes: {batch: [1, 2, 9, 33], vocab: [50, 385, 2048, 6147, 16400]}, params: {top_k: [none, 5, 40], top_p: [none, 0.6, 0.95], lead: [none, 9]}}
  # Vocabularies of Llama 2, GPT-2, Llama 3, Qwen3 and Gemma 3
  - {name: models, shapes: {batch: 2, vocab: [32000, 50257, 128256, 151936, 262208]}, params: {top_k: [none, 50], top_p: 0.9, lead: 12}}
  # One k for all rows selects a path: an argmax, a warp, a block or a radix select.
  - {name: k, shapes: {batch: 3, vocab: 8200}, params: {top_k: [1, 2, 33, 65, 257, 1024, 2100], top_p: [none, 0.95]}}
  - {name: p, shapes: {batch: 3, vocab: 2100}, params: {top_p: [1e-8, 0.5, 0.999, 1], top_k: [none, 300]}}
  - {name: orders, shapes: {batch: 8, vocab: 4100}, params: {<<: *any, order: [ascending, descending], lead: [none, 12, 30]}}
  - {name: ties, params: {<<: *any, ties: true}}
  - {name: masked, params: {<<: *any, masked: [scattered, leading, most, all_but_one]}}
  - {name: values, shapes: {batch: 16, vocab: 120}, values: [small, tiny, large, huge, offset, negative, outliers, flat_rows, nan_rows]}
  - {name: many_rows, shapes: {batch: 16, vocab: 260}, copies: 130}
  # A padded vocabulary is cut off by a view.
  - {name: slices, shapes: {batch: [1, 9], vocab: [1024, 1100]}, layouts: {logits: padded}}
  - {name: calls, after: {}}
  - {name: min_p, tags: logit_processors, shapes: {batch: 16, vocab: [256, 1003]}, params: {<<: *any, min_p: [mixed, 0.05]}}
  - {name: layouts, tags: any_layout, layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: empty_inputs, shapes: {batch: 0, vocab: 256}}
  - {name: precision, tags: float32, dtypes: float32, shapes: {batch: 8, vocab: [1003, 8200]}, params: *any, values: [normal, small, huge]}
---
# Each case is called with 8 seeds, and each copy of a row is one more draw from it.
op: sample
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {batch: 5, vocab: 40}, params: {temperature: 0.7}}
cases:
  # Enough draws to see an error of a percent or two.
  - {name: fit, shapes: {batch: 2, vocab: 16}, params: {temperature: 0.8}, copies: 32000}
  - {name: temperatures, params: {temperature: [0.02, 1, 3, 100], shift: [0, -200, 200]}, copies: 100}
  - {name: cold, params: {temperature: 1e-4, shift: 20}, copies: 10}
  - {name: hot, params: {temperature: 1e4, masked: scattered}, copies: 10}
  # Where rows are alike, noise that they share or that moves with the seed shows most.
  - {name: alike, shapes: {batch: 1, vocab: [2, 40]}, params: {spread: 0}, copies: 1500}
  - {name: one_row, shapes: {batch: 1, vocab: [40, 5000]}, params: {masked: [none, all_but_one], lead: 30}}
  - {name: masked, shapes: {batch: 5, vocab: [50, 2100]}, params: {temperature: 0.7, masked: [scattered, leading, trailing, most]}, copies: 24}
  - {name: widths, shapes: {batch: 3, vocab: [129, 1025, 4100]}, params: {lead: 9, temperature: 0.9}, copies: 50}
  - {name: flat, shapes: {batch: 1, vocab: 9001}, params: {spread: 0.5}, copies: 120}
  # Many tokens, each e^-10 times as likely as the leader: a 16-bit sum or uniform number loses them.
  - {name: tail, shapes: {batch: 1, vocab: 2000}, params: {spread: 0, lead: 10}, copies: 400}
  - {name: models, shapes: {batch: 2, vocab: [50257, 151936]}, params: {temperature: 0.6, lead: 13}, copies: 4}
  - {name: values, values: [tiny, large, huge, offset, negative, flat_rows], copies: 120}
  - {name: slices, shapes: {batch: 3, vocab: 1100}, params: {lead: 9}, layouts: {logits: padded}}
  - {name: calls, after: [{}, {temperature: 3}], copies: 120}
  - {name: greedy, tags: greedy, shapes: {batch: [1, 5], vocab: [70, 4100, 151936]}, params: {temperature: 0, shift: [0, -200], ties: [false, true]}}
  - {name: requests, tags: greedy, params: {temperature: mixed, masked: [none, scattered]}, after: {}, copies: 400}
  - {name: layouts, tags: any_layout, params: {lead: 9}, layouts: [transposed, stepped, offset, far]}
  - {name: empty, tags: empty_inputs, shapes: {batch: 0, vocab: 256}}
  - {name: precision, tags: float32, dtypes: float32, shapes: {batch: 3, vocab: [40, 4100]}, params: {lead: 9, temperature: 0.9}, copies: 50}
---
op: token_bitmask
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: logit_processors, shapes: {batch: 5, vocab: 1003}}
cases:
  - {name: patterns, shapes: {batch: [1, 4], vocab: [31, 512, 4133]}, params: {allowed: [half, few, most, words, rows]}}
  - {name: models, shapes: {batch: 2, vocab: [50257, 151936]}}
  - {name: values, params: {masked: scattered, floor: -6e4}, values: [tiny, huge]}
  - {name: calls, layouts: {all: [contiguous, padded]}, after: {}}
  - {name: layouts, tags: [logit_processors, any_layout], layouts: [transposed, stepped, offset, far]}
  - {name: precision, tags: [logit_processors, float32], dtypes: float32}
---
op: repetition_penalty
defaults: {dtypes: [bfloat16, float16], expand: pairwise, tags: logit_processors, shapes: {batch: 7, vocab: 1003}, params: {penalty: mixed}}
cases:
  - {name: patterns, params: {penalty: [1, 0.7, mixed], seen: [half, few, rows], masked: [none, scattered]}}
  - {name: models, shapes: {batch: 2, vocab: [50257, 151936]}}
  - {name: values, values: [tiny, huge, negative]}
  - {name: many_rows, shapes: {batch: 301, vocab: 9}, copies: 220}
  - {name: calls, layouts: {logits: [contiguous, padded]}, after: {}}
  - {name: layouts, tags: [logit_processors, any_layout], layouts: [transposed, stepped, offset, far]}
  - {name: precision, tags: [logit_processors, float32], dtypes: float32}
---
op: softmax
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: logprobs, shapes: {batch: 3, seq: 1, hidden: 1003}}
cases:
  - {name: models, shapes: {batch: 2, seq: 1, hidden: [256, 4100, 50257, 151936]}, params: {infinities: [none, leading]}}
  - {name: values, params: {shift: [0, -3e4]}, values: [small, large, negative, outliers, heavy_end]}
  - {name: calls, layouts: {x: [contiguous, padded]}, after: {}}
  - {name: layouts, tags: [logprobs, any_layout], layouts: [transposed, stepped, offset, far]}
  - {name: precision, tags: [logprobs, float32], dtypes: float32, values: [normal, large]}
---
op: cross_entropy
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: logprobs, shapes: {tokens: 11, vocab: 1003}}
cases:
  - {name: models, shapes: {tokens: [1, 3], vocab: [4100, 50257, 151936]}, values: [small, heavy_end]}
  - {name: values, params: {infinities: [none, scattered], shift: [0, -200]}, values: [normal, large, outliers]}
  - {name: calls, layouts: {logits: [contiguous, padded]}, after: {}}
  - {name: layouts, tags: [logprobs, any_layout], layouts: [transposed, stepped, offset, far]}
  - {name: precision, tags: [logprobs, float32], dtypes: float32}
