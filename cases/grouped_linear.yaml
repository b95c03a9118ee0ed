op: grouped_linear

cases:
  - name: basic
    level: smoke
    shapes: {tokens: 29, experts: 6, in_features: 48, out_features: 32}
    params: {groups: [ragged, some_empty]}

  - name: general
    shapes: {tokens: 29, experts: 6, in_features: 32, out_features: 16}
    params: {groups: [ragged, some_empty]}
    sweep: all

  - name: groups
    shapes: {tokens: [3, 256, 700], experts: [4, 8], in_features: 32, out_features: 16}
    params: {groups: [ragged, even, some_empty, one]}
    expand: pairwise

  - name: many_experts
    shapes: {tokens: 900, experts: 384, in_features: 16, out_features: 8}

  - name: models
    tags: models
    shapes: {tokens: 6, experts: 2, in_features: 2048, out_features: 768} # two experts of Qwen3 30B-A3B
    backward: false

  - name: spread
    tags: spread
    shapes: &spread {tokens: 29, experts: 6, in_features: 32, out_features: 16}
    params: {groups: [ragged, even, some_empty, one]}
    values: [all, sparse]
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows
    backward: false

  # These sums are exact, so one lost term shows, even in 16 bits.
  - name: exact_sums
    shapes: {tokens: 3, experts: 3, in_features: [1031, 4099, 8192, 32771], out_features: 3}
    values: sparse

  - name: models_full
    level: full
    tags: models
    shapes: {tokens: [8, 4096], experts: 128, in_features: 2048, out_features: 768} # Qwen3 30B-A3B
    dtypes: [float16, bfloat16]
    params: {groups: [ragged, some_empty]}
    seeds: [1, 2]
    expand: pairwise
