# Ops across ranks. `kconform bench` checks them, and says that it does not time them.
op: all_gather
defaults: {tags: models, dtypes: bfloat16, params: {steps: 1}}
cases:
  - {name: timing, level: smoke, shapes: {ranks: 2, rows: 64, hidden: 896}}
---
op: all_reduce
defaults: {tags: models, dtypes: bfloat16, params: {steps: 1}}
cases:
  - {name: timing, level: smoke, shapes: {ranks: 2, rows: 64, hidden: 896}}
---
op: all_to_all
defaults: {tags: models, dtypes: bfloat16, params: {steps: 1}}
cases:
  - {name: timing, level: smoke, shapes: {ranks: 2, rows: 64, hidden: 896}}
---
op: reduce_scatter
defaults: {tags: models, dtypes: bfloat16, params: {steps: 1}}
cases:
  - {name: timing, level: smoke, shapes: {ranks: 2, rows: 64, hidden: 896}}
---
op: all_reduce_rms_norm
defaults: {tags: models, dtypes: bfloat16, params: {steps: 1}}
cases:
  - {name: timing, level: smoke, shapes: {ranks: 2, rows: 64, hidden: 896}}
---
op: linear_reduce_scatter
defaults: {tags: models, dtypes: bfloat16, params: {steps: 1}}
cases:
  - {name: timing, level: smoke, shapes: {ranks: 2, rows: 64, in_features: 448, out_features: 896}}
---
op: pipeline_exchange
defaults: {tags: models, dtypes: bfloat16, params: {steps: 1}}
cases:
  - {name: timing, level: smoke, shapes: {ranks: 2, seq: 64, batch: 1, hidden: 896}}
