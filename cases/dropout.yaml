op: dropout

x-small: &small {d0: 9, d1: 100}

cases:
  - name: basic
    level: smoke
    shapes: {d0: 33, d1: 250}
    params: {p: [0.1, 0.5]}

  - name: general
    shapes: *small
    params: {p: 0.3}
    sweep: [values, layouts, calls]

  - name: ranks
    shapes: [{d0: 0}, {d0: 3, d1: 0}, {d0: 1}, {d0: 7}, {d0: 1, d1: 700}, {d0: 2, d1: 3, d2: 5, d3: 7, d4: 9}]
    params: {p: 0.4}

  - name: scalar
    params: {p: 0.5, rank: 0}

  - name: rates
    shapes: {d0: 65, d1: 127}
    params: {p: [0, 1e-6, 0.01, 0.9, 0.999]}

  - name: other_rate_before
    shapes: *small
    params: {p: 0.5}
    after: {p: 0.1}

  # A mask that is made in memory order must reach the backward in the same order.
  - name: images
    shapes: {d0: 3, d1: 8, d2: 5, d3: 6}
    params: {p: 0.5}
    layouts: [channels_last, permuted, transposed]

  # Vector paths by the width, and a tail long enough to count.
  - name: widths
    shapes: {d0: 67, d1: [4, 33, 1024, 1030]}
    params: {p: 0.5}

  # More elements than a device has threads, and enough to see a rate that is rounded to 8 bits.
  - name: long
    shapes: {d0: 290, d1: 4099}
    params: {p: 0.02}
    dtypes: bfloat16

  - name: many_rows
    shapes: {d0: 66000, d1: 3}
    params: {p: 0.25}

  - name: spread
    tags: spread
    shapes: &spread {d0: 3, d1: 8, d2: 4, d3: 12}
    params: {p: [0.1, 0.5, 0.3], rank: [none, 4]}
    values: all
    sweep: [ones, triples]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: general_full
    level: full
    shapes: {d0: 3, d1: 33, d2: 130}
    params: {p: [0.1, 0.5]}
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: [{d0: 2048, d1: 4096}, {d0: 2, d1: 12, d2: 512, d3: 512}]
    params: {p: 0.1}
