# torch's tensor ops.
op: unary
defaults: {tags: models, dtypes: bfloat16, params: {fn: exp}}
cases:
  - {name: timing, level: smoke, shapes: {d0: [1, 256], d1: 896}}
  - {name: timing, shapes: {d0: 16, d1: 4096}}
  - &largest {name: timing, shapes: {d0: 128, d1: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: binary
defaults: {tags: models, dtypes: bfloat16, params: {fn: add}}
cases:
  - {name: timing, level: smoke, shapes: {d0: [1, 256], d1: 896}}
  - {name: timing, shapes: {d0: 16, d1: 4096}}
  - &largest {name: timing, shapes: {d0: 128, d1: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: cast
defaults: {tags: models, dtypes: bfloat16, params: {to: float32}}
cases:
  - {name: timing, level: smoke, shapes: {d0: [1, 256], d1: 896}}
  - {name: timing, shapes: {d0: 16, d1: 4096}}
  - &largest {name: timing, shapes: {d0: 128, d1: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: reduce
defaults: {tags: models, dtypes: bfloat16, params: {fn: sum}}
cases:
  - {name: timing, level: smoke, shapes: {d0: [1, 256], d1: 896}}
  - {name: timing, shapes: {d0: 16, d1: 4096}}
  - &largest {name: timing, shapes: {d0: 128, d1: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: cumsum
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {d0: [1, 256], d1: 896}}
  - {name: timing, shapes: {d0: 16, d1: 4096}}
  - &largest {name: timing, shapes: {d0: 128, d1: 4096}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: sort
defaults: {tags: models, dtypes: bfloat16, params: {keys: plain}}
cases:
  - {name: timing, level: smoke, shapes: {d0: [1, 8], d1: 32000}}
  - &largest {name: timing, shapes: {d0: 4, d1: 128256}, copies: 16}
  - {<<: *largest, level: full, dtypes: float16}
---
op: topk
defaults: {tags: models, dtypes: bfloat16, params: {keys: plain}}
cases:
  - {name: timing, level: smoke, shapes: {d0: [1, 8], d1: 32000, k: 50}}
  - &largest {name: timing, shapes: {d0: 4, d1: 128256, k: 50}, copies: 16}
  - {<<: *largest, level: full, dtypes: float16}
---
op: embedding
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {d0: [1, 256], vocab: 1024, hidden: 896}}
  - {name: timing, shapes: {d0: 16, vocab: 4096, hidden: 4096}}
  - &largest {name: timing, shapes: {d0: 256, vocab: 4096, hidden: 4096}, copies: 32}
  - {<<: *largest, level: full, dtypes: float16}
---
op: gather
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {d0: [1, 8], d1: 32000, count: 20}}
  - &largest {name: timing, shapes: {d0: 4, d1: 128256, count: 20}, copies: 64}
  - {<<: *largest, level: full, dtypes: float16}
---
op: index_add
defaults: {tags: models, dtypes: bfloat16, params: {dim: 0, picks: distinct}}
cases:
  - {name: timing, level: smoke, shapes: {d0: 256, d1: 896, count: [1, 128]}}
  - &largest {name: timing, shapes: {d0: 1024, d1: 4096, count: [16, 512]}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: batched_matmul
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {batch: 14, rows: [1, 64], inner: 64, columns: 128}}
  - &largest {name: timing, shapes: {batch: 32, rows: [16, 512], inner: 128, columns: 512}}
  - {<<: *largest, level: full, dtypes: float16}
---
op: conv
defaults: {tags: models, dtypes: bfloat16, params: {padding_h: 1, padding_w: 1, bias: true}}
cases:
  - name: timing
    level: smoke
    shapes: {batch: 1, in_per_group: 32, out_per_group: 32, height: [8, 32], width: 32, kernel_h: 3, kernel_w: 3}
  - name: timing
    shapes: {batch: 1, in_per_group: 320, out_per_group: 320, height: 32, width: 32, kernel_h: 3, kernel_w: 3}
  - &largest
    name: timing
    shapes: {batch: 1, in_per_group: 320, out_per_group: 320, height: 32, width: 32, kernel_h: 3, kernel_w: 3}
    copies: 32
  - {<<: *largest, level: full, dtypes: float16}
---
op: group_norm
defaults: {tags: models, dtypes: bfloat16}
cases:
  - {name: timing, level: smoke, shapes: {batch: 1, groups: 32, per_group: 10, height: [4, 32], width: 32}}
  - &largest {name: timing, shapes: {batch: 1, groups: 32, per_group: 10, height: 64, width: 64}, copies: 16}
  - {<<: *largest, level: full, dtypes: float16}
---
op: interpolate
defaults: {tags: models, dtypes: bfloat16, params: {mode: bilinear}}
cases:
  - name: timing
    level: smoke
    shapes: {batch: 1, channels: [3, 64], height: 32, width: 32, out_height: 64, out_width: 64}
  - &largest
    name: timing
    shapes: {batch: 1, channels: 64, height: 64, width: 64, out_height: 128, out_width: 128}
    copies: 32
  - {<<: *largest, level: full, dtypes: float16}
