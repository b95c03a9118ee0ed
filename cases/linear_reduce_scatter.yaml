op: linear_reduce_scatter

defaults:
  expand: pairwise

cases:
  - name: basic
    level: smoke
    shapes: {ranks: [2, 3], rows: 5, in_features: 24, out_features: 16}

  - name: groups
    shapes: {ranks: [1, 2, 3, 4], rows: [0, 1, 2, 8], in_features: [1, 8, 17], out_features: [1, 8, 19]}
    params: {steady: [false, true], steps: 2}

  - name: values
    shapes: {ranks: [2, 4], rows: 5, in_features: 40, out_features: 24}
    params: {steps: 1}
    values: [tiny, huge, positive, uneven_rows]

  # A tile of rows that spans two ranks' slices, and slices of whole tiles.
  - name: rows
    shapes: {ranks: [2, 3, 4], rows: [33, 128, 259], in_features: 16, out_features: 24}
    params: {steps: 1}

  - name: long
    shapes:
      - {ranks: 2, rows: 3, in_features: [385, 4097], out_features: 9}
      - {ranks: 2, rows: 3, in_features: 9, out_features: [385, 4097]}
      - {ranks: 2, rows: 2051, in_features: 8, out_features: 8}
    params: {steps: 1}
    values: heavy_end

  # A running sum in 16 bits stalls among like terms.
  - name: long_sums
    shapes: {ranks: 2, rows: 2, in_features: 2048, out_features: 8}
    params: {steps: 1}
    values: positive

  # Several tiles along every axis.
  - name: tiles
    shapes: {ranks: 2, rows: 70, in_features: 136, out_features: 264}
    params: {steps: 1}

  # Over 1 MiB from each rank.
  - name: large
    shapes: {ranks: 2, rows: 67, in_features: 8, out_features: 2048}
    dtypes: float32
    params: {steps: 1}

  # A rank's x and weight are often column slices of the whole ones.
  - name: layouts
    shapes: {ranks: [2, 3], rows: 4, in_features: 16, out_features: 16}
    params: {steps: 1}
    layouts: {x: [contiguous, padded, transposed, offset], weight: [contiguous, padded, transposed]}

  # Other values at the same addresses.
  - name: calls
    shapes: {ranks: 2, rows: 3, in_features: 8, out_features: 8}
    params: {steady: true, steps: 2}
    after: {}

  - name: many_calls
    shapes: {ranks: 4, rows: 2, in_features: 8, out_features: 8}
    dtypes: bfloat16
    params: {steps: 7}

  - name: general_full
    level: full
    shapes: {ranks: [1, 2, 3, 4], rows: 21, in_features: 72, out_features: 40}
    params: {steady: [false, true]}
    seeds: [1, 2]
    sweep: all

  - name: models_full
    level: full
    tags: models
    # Llama 3 8B's output projection
    shapes:
      - {ranks: 2, rows: [1, 256], in_features: 2048, out_features: 4096}
      - {ranks: 4, rows: 128, in_features: 1024, out_features: 4096}
    dtypes: bfloat16
    params: {steps: 2}
