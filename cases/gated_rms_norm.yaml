op: gated_rms_norm

x-small: &small {batch: 3, seq: 5, hidden: 48}
x-orders: &orders {gate_first: [false, true]}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 2, seq: 5, hidden: 64}
    params: *orders

  - name: grouped
    level: smoke
    shapes: {batch: 2, seq: 5, hidden: 96}
    params: {gate_first: true, group_size: 32}
    values: small

  # A usual eps is too small to show in 16 bits, on a path that loses it.
  - name: general
    shapes: *small
    params: {<<: *orders, eps: [1e-6, 0.1], rank: [3, 2, 4]}
    sweep: [edges, values]

  - name: grouped_values
    shapes: *small
    params: {<<: *orders, group_size: 12, rank: [2, 4]}
    values: [huge, outliers, zero_rows]
    expand: pairwise

  - name: calls
    shapes: *small
    after: [{}, {gate_first: true}, {group_size: 24}, {eps: 0.1}]

  - name: inference
    shapes: *small
    params: *orders
    backward: false

  - name: strides
    shapes: *small
    params: *orders
    layouts: [padded, stepped]
    expand: pairwise

  - name: layouts
    shapes: *small
    params: *orders
    layouts: {all: [transposed, permuted, offset, expanded]}
    expand: pairwise

  # One width in each range between the sizes at which kernels change path.
  - name: widths
    shapes: {batch: 1, seq: 3, hidden: [17, 127, 385, 1160, 4097, 12289, 33000]}
    params: *orders
    values: [normal, heavy_end]
    expand: pairwise

  - name: rows
    shapes: [{batch: 1, seq: [67, 4099], hidden: 16}, {batch: 1, seq: 261, hidden: 136}]
    params: *orders
    values: [normal, heavy_end]
    expand: pairwise

  # Enough elements for an error of a few roundings to show in their average.
  - name: many_rows
    shapes: {batch: 4, seq: 48, hidden: 64}
    params: *orders

  # The statistic is near eps, on each path.
  - name: options
    shapes: *small
    params: {<<: *orders, group_size: [none, 12], eps: 1e-5}
    values: small

  # From one channel to the whole row, on and off vector widths.
  - name: group_sizes
    shapes: {batch: 1, seq: 5, hidden: 96}
    params: {<<: *orders, group_size: [1, 2, 3, 16, 48, 96]}
    expand: pairwise

  - name: odd_groups
    shapes: {batch: 1, seq: 3, hidden: 2310}
    params: {<<: *orders, group_size: [7, 33, 77, 385, 1155]}
    values: [normal, heavy_end]
    expand: pairwise

  # Rows that are slices of a wider projection, as the gate is in every model.
  - name: grouped_slices
    shapes: {batch: 2, seq: 3, hidden: 128}
    params: {<<: *orders, group_size: 32}
    layouts: {gate: padded}

  - name: grouped_layouts
    shapes: {batch: 2, seq: 3, hidden: 128}
    params: {gate_first: true, group_size: 32}
    layouts: {all: [padded, stepped, transposed]}

  # One token, as in decoding. An axis of size 1 may have any stride.
  - name: one_row
    shapes: {batch: 1, seq: 1, hidden: 256}
    params: {<<: *orders, group_size: 64}
    layouts: {all: padded}

  - name: grouped_rows
    shapes: {batch: 2, seq: 259, hidden: 64}
    params: {<<: *orders, group_size: 16}

  # Enough gates past 89, on both sides, for exp to overflow float32.
  - name: wide_gates
    shapes: {batch: 1, seq: 16, hidden: 256}
    params: *orders
    values: large

  # Many rows and a model's width at once select the largest tiles.
  - name: prefill
    shapes: {batch: 1, seq: 7, hidden: 2048}
    params: {gate_first: true, group_size: 512}
    copies: 75

  # Kernels give a program several narrow rows. Here the last program has fewer.
  - name: narrow_rows
    shapes: {batch: 1, seq: 37, hidden: [128, 256, 512]}

  - name: prefill_by_head
    shapes: {batch: 37, seq: 1, hidden: 128}
    copies: 113

  # More batch entries than the 65,535 of a launch grid's outer axes.
  - name: many_batches
    shapes: {batch: 301, seq: 1, hidden: 8}
    copies: 220

  - name: models_by_head
    tags: models
    # Qwen3-Next and Qwen3.5 normalise each of 32 heads on its own.
    shapes: {batch: 9, seq: 32, hidden: 128}

  - name: models
    tags: models
    # Mamba-2 130M and 2.7B, Granite 4.0 H Tiny, Bamba 9B
    shapes: {batch: 1, seq: 3, hidden: [1536, 5120, 3072, 8192]}
    params: {gate_first: true, eps: 1e-5}

  - name: models_grouped
    tags: models
    # Nemotron-H 8B and Codestral Mamba have groups of 1024, and Nemotron 3 Nano has groups of 512.
    shapes: {batch: 1, seq: 3, hidden: [4096, 8192]}
    params: {gate_first: true, group_size: [512, 1024], eps: 1e-5}
    exclude: [{hidden: 4096, group_size: 1024}, {hidden: 8192, group_size: 512}]

  - name: models_two_groups
    tags: models
    # Zamba2 7B
    shapes: {batch: 1, seq: 3, hidden: 7168}
    params: {gate_first: true, group_size: 3584, eps: 1e-5}

  - name: spread
    tags: spread
    shapes: &spread {batch: 3, seq: 5, hidden: 48}
    params: {eps: [1e-6, 1e-5, 0.1], gate_first: [false, true], group_size: [none, 32, 12], rank: [3, 2, 4]}
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows
    backward: false

  - name: general_full
    level: full
    shapes: {batch: 4, seq: 67, hidden: 1024}
    params: {<<: *orders, eps: [1e-6, 1e-5], rank: [3, 2, 4]}
    seeds: [1, 2, 3]
    sweep: all

  - name: grouped_full
    level: full
    shapes: {batch: 4, seq: 67, hidden: 1024}
    params: {<<: *orders, group_size: [8, 256]}
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {batch: 1, seq: 2048, hidden: 8192}
    params: {<<: *orders, group_size: [none, 1024]}

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {batch: 7, seq: 33, hidden: 4096}
    params: {gate_first: true, group_size: 512}
    dtypes: float16
    copies: 2300
    backward: false
