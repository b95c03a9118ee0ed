op: cosine
cases:
  - name: gates
    shapes: {rows: [0, 9], width: 64, classes: 16}
    params: {gate: [none, silu, softmax]}
  - {name: swept, shapes: {rows: 3, width: 8}, dtypes: fp16, sweep: [edges, calls]}
  - {name: biased, shapes: {rows: 3, width: 8}, dtypes: bf16, params: {bias: true}}
  - {name: laid_out, shapes: {rows: 3, width: 8}, dtypes: float32, layouts: {x: [padded, offset]}, values: large}
  - {name: loose, shapes: {rows: 3, width: 64}, dtypes: float32, tolerance: {atol: 0.5}, seeds: 3}
  - {name: odd, shapes: {rows: 2, width: [10, 12, 14]}, dtypes: float32}
---
op: broadcast
cases:
  - {shapes: {ranks: 2, rows: 5}, dtypes: float16}
