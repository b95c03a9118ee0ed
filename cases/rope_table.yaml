op: rope_table

cases:
  - name: basic
    level: smoke
    shapes: {tokens: 19, dim: 64}

  - name: general
    shapes: {tokens: 19, dim: 32}
    params: {base: [10000, 500000], context: [200, 4096, 131072]}
    sweep: [edges, odd, long, equal, layouts, calls]

  # Past 2,048 a position is no longer exact in float16, and past 65,504 not finite.
  - name: models
    tags: models
    shapes: {tokens: 70, dim: [64, 128, 256]}
    params: {base: [10000, 500000, 1e6], context: [8192, 131072, 1048576]}
    expand: pairwise

  - name: models_full
    level: full
    tags: models
    shapes: {tokens: 131072, dim: 128} # Llama 3.1
    params: {base: 500000, context: 131072}
    seeds: [1, 2]
