op: adamw

x-small: &small {rows: 11, columns: 48}
# The usual decay, of 1e-5 a step, is lost in a 16-bit parameter's rounding. This one is not.
x-strong: &strong {lr: 0.1, weight_decay: 0.3}

cases:
  - name: first_step
    level: smoke
    shapes: *small
    params: {step: 1, fresh: true}

  - name: basic
    level: smoke
    shapes: {rows: 7, columns: 53}
    params: *strong

  - name: general
    shapes: *small
    params: {<<: *strong, step: [3, 40]}
    sweep: [edges, values]

  # A 0, or a correction that has reached 1, often selects another path.
  - name: scalars
    shapes: {rows: 5, columns: 67}
    params:
      step: [1, 2, 10, 1000, 100000]
      lr: [1e-5, 0.02, 1]
      beta1: [0.9, 0, 0.3, 0.99]
      beta2: [0.999, 0.95, 0.5]
      eps: [1e-8, 1e-15, 1e-6, 1e-3]
      weight_decay: [0, 0.01, 0.1]
    expand: pairwise

  - name: first_steps
    shapes: {rows: 5, columns: 67}
    params: {<<: *strong, step: [1, 7], fresh: true, eps: [1e-8, 1e-3]}
    values: [normal, tiny]
    expand: pairwise

  # As at the start of a warm-up: only the moments change.
  - name: no_rate
    shapes: *small
    params: {lr: 0}

  - name: no_decay
    shapes: {rows: 3, columns: 1367}
    params: {lr: 0.1, weight_decay: 0}

  # Counts that 8 or 16 bits lose, while the correction still matters; and the last that float32 holds.
  - name: late_steps
    shapes: {rows: 5, columns: 67}
    params: {lr: 0.1, beta2: 0.9999, step: [257, 2049, 32769, 65537, 16777216]}

  - name: scalar_parameter
    shapes: {rows: 1, columns: 1}
    params: {<<: *strong, rank: [0, 1]}

  - name: ranks
    shapes: {rows: [1, 5], columns: [1, 13]}
    params: {<<: *strong, rank: [1, 3, 4]}
    expand: pairwise

  # On and off vector widths. The last elements take a scalar path, with its own copy of the formula.
  - name: short
    shapes: {rows: 1, columns: [3, 4, 7, 8, 15, 17, 31, 33, 64, 127]}
    params: {<<: *strong, rank: 1, eps: 0.1}

  # One length in each range between the sizes at which kernels change path.
  - name: long
    shapes: {rows: 1, columns: [256, 513, 1024, 2051, 4096, 12289, 33000]}
    params: {<<: *strong, rank: [1, 2], eps: [1e-8, 0.1]}
    expand: pairwise

  # Kernels for lists of tensors work in chunks of 65,536.
  - name: chunks
    shapes: {rows: 1, columns: [65536, 65539]}
    params: {<<: *strong, rank: 1}
    exclude: {dtype: float16, columns: 65536}

  - name: matrices
    shapes: [{rows: 64, columns: 64}, {rows: 4099, columns: 3}, {rows: 67, columns: 136}]
    params: *strong

  # A gradient need not have its parameter's layout, nor a loaded state.
  - name: strides
    shapes: {rows: 6, columns: 20}
    params: *strong
    layouts: [transposed, stepped, padded, offset]

  - name: same_strides
    shapes: [{rows: 16, columns: 16}, {rows: 1, columns: 37}, {rows: 37, columns: 1}]
    params: {<<: *strong, rank: [2, 4]}
    layouts: {all: [transposed, permuted, stepped, padded, offset]}
    expand: pairwise

  - name: convolution_weight
    shapes: {rows: 5, columns: 3}
    params: {<<: *strong, rank: 4}
    layouts: {all: channels_last, grad: [contiguous, channels_last]}

  # The gradient of a sum.
  - name: expanded_gradient
    shapes: {rows: 3, columns: 8}
    params: *strong
    layouts: {grad: expanded}

  # A slice of a flat buffer starts anywhere, though its length suits vector loads.
  - name: slices
    shapes: {rows: 1, columns: 2048}
    params: {<<: *strong, rank: 1}
    layouts: offset

  # A schedule changes the scalars from step to step.
  - name: calls
    shapes: {rows: 5, columns: 24}
    params: *strong
    after: [{}, {step: 2}, {lr: 0.05}, {beta1: 0.8, beta2: 0.95}, {weight_decay: 0, eps: 0.1}]

  # Several chunks for each of many threads.
  - name: many_chunks
    shapes: {rows: 7, columns: 1031}
    params: *strong
    copies: 151

  - name: models
    tags: models
    # Llama 2 and 3, in mid training: a norm's weight, and two rows of a projection.
    shapes: [{rows: 1, columns: 8192}, {rows: 2, columns: 14336}]
    params: {step: 2000, lr: 3e-4, beta2: 0.95, eps: 1e-5, weight_decay: 0.1}

  - name: spread
    tags: spread
    shapes: &spread {rows: 11, columns: 48}
    params: {step: [3, 1, 40], weight_decay: [0.01, 0.3, 0], fresh: [false, true], rank: [2, 1, 4]}
    values: all
    sweep: [ones, triples]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows

  - name: general_full
    level: full
    shapes: {rows: 67, columns: 1024}
    params: {step: [1, 3, 500], lr: [1e-3, 0.1], weight_decay: [0, 0.3], eps: [1e-8, 1e-3], rank: [2, 1, 4]}
    seeds: [1, 2]
    sweep: [edges, odd, long, equal, values, calls, mixed]

  - name: models_full
    level: full
    tags: models
    shapes: {rows: 4096, columns: 4096}
    params: {step: [1, 2000], lr: 3e-4, beta2: 0.95, weight_decay: 0.1}
    expand: pairwise

  # Over 2^31 elements.
  - name: huge
    level: full
    shapes: {rows: 231, columns: 4096}
    dtypes: bfloat16
    params: *strong
    copies: 2300
