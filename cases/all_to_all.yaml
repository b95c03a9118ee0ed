op: all_to_all

cases:
  - name: basic
    level: smoke
    shapes: {ranks: [2, 3], rows: 5, hidden: 7}
    params: {splits: [ragged, some_empty]}
    expand: pairwise

  # Every size of group, with counts that the group does and does not divide.
  - name: groups
    shapes: {ranks: [1, 2, 3, 4], rows: [0, 1, 2, 7, 24], hidden: [1, 5, 64]}
    params: {splits: [ragged, even, some_empty, one, shuffled], dims: [2, 1, 3], steady: [false, true]}
    expand: pairwise

  - name: values
    shapes: {ranks: [2, 3, 4], rows: 9, hidden: 33}
    params: {splits: [ragged, even, some_empty], steps: 2}
    values: [tiny, huge, zero_rows]
    expand: pairwise

  - name: layouts
    shapes: {ranks: [1, 2, 3, 4], rows: 6, hidden: [6, 16]}
    params: {splits: [ragged, even, some_empty], dims: [2, 3, 1], steps: 2}
    layouts: {x: [transposed, permuted, stepped, padded, offset, expanded]}
    expand: pairwise

  # Libraries change algorithm with the size of the message and of the group.
  - name: long
    shapes: {ranks: [2, 3, 4], rows: [257, 1160, 4099, 8192, 33001]}
    params: {splits: [ragged, even, some_empty], dims: 1, steps: 2}
    expand: pairwise

  - name: wide
    shapes: {ranks: [2, 3, 4], rows: 2, hidden: [777, 4096, 12289]}
    params: {steps: 1}
    layouts: {x: [contiguous, padded, transposed, offset]}
    expand: pairwise

  # Over 1 MiB from each rank.
  - name: large
    shapes: [{ranks: 2, rows: 131, hidden: 1031}, {ranks: 4, rows: 17, hidden: 4096}]
    dtypes: float32
    params: {steps: 1}

  # Other values at the same addresses, other options at the same sizes, and a long run of calls.
  - name: calls
    shapes: {ranks: [2, 3, 4], rows: 5, hidden: 8}
    params: {splits: [ragged, shuffled], steady: [false, true], steps: 2}
    after: [{}, {splits: even}]
    expand: pairwise

  - name: many_calls
    shapes: {ranks: [2, 4], rows: 3, hidden: 8}
    dtypes: bfloat16
    params: {steps: 12}

  - name: general_full
    level: full
    shapes: {ranks: [1, 2, 3, 4], rows: 21, hidden: 40}
    params: {splits: [ragged, even, some_empty, one, shuffled], dims: [2, 1, 3], steady: [false, true]}
    seeds: [1, 2]
    sweep: all

  - name: models_full
    level: full
    tags: models
    shapes: {ranks: [2, 4], rows: [1, 512], hidden: 4096} # Llama 3 8B, in decode and in prefill
    params: {splits: [ragged, even, some_empty], steps: 2}
    expand: pairwise
