# So many that one may be waived.
op: rms_norm
defaults: {dtypes: [bfloat16, float16]}
cases:
  - name: widths
    shapes: {batch: [1, 2], seq: [1, 2, 3, 4, 5], hidden: [8, 9, 10, 11, 12, 13, 14, 15, 16, 17]}
    backward: false
  - {name: trained, shapes: {batch: 2, seq: 3, hidden: 32}}
  - {name: wide, tags: wide, shapes: {batch: 2, seq: 3, hidden: 256}}
---
# Its output is too large to store whole.
op: linear
cases:
  - name: tall
    shapes: {batch: 1, seq: 800, in_features: 2, out_features: 800}
    dtypes: [bfloat16, float16]
    backward: false
---
# Random, and judged by its own choice.
op: dropout
cases:
  - {name: rows, shapes: {d0: 4, d1: 64}, dtypes: [bfloat16, float16]}
---
op: sample
cases:
  - {name: rows, shapes: {batch: 2, vocab: 16}, copies: 20, dtypes: [bfloat16, float16]}
---
op: all_reduce
cases:
  - {name: sums, tags: collectives, shapes: {ranks: 2, rows: 3, hidden: 16}, dtypes: [bfloat16, float16]}
