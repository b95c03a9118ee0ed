op: pipeline_exchange

cases:
  - name: basic
    level: smoke
    shapes: {ranks: [2, 3], seq: 5, batch: 2, hidden: 8}
    params: {lengths: [varied, fixed]}
    expand: pairwise

  # In a ring of two, both neighbours are the same rank.
  - name: ring
    level: smoke
    shapes: {ranks: [2, 3], seq: 5, batch: 2, hidden: 8}
    params: {ring: true, lengths: [varied, fixed]}

  # The upstream test: variable lengths in both directions. Batched and unbatched are sibling backends.
  - name: upstream
    tags: upstream
    shapes: {ranks: [2, 3, 4], seq: 1, batch: 2, hidden: 3}
    dtypes: float32
    params: {ring: [false, true]}

  - name: two_ranks
    shapes: {ranks: 2, seq: 4, batch: 3, hidden: 5}
    dtypes: bfloat16
    params: {direction: [both, forward, backward, mixed], ring: [false, true], lengths: [varied, some_empty, equal, fixed]}

  - name: links
    shapes: {ranks: [3, 4], seq: 4, batch: 3, hidden: 5}
    dtypes: float16
    params: {direction: [both, forward, backward, mixed], ring: [false, true], lengths: [varied, some_empty, fixed]}

  # A pipeline of one stage has nothing to exchange, and must return at once.
  - name: alone
    shapes: {ranks: 1, seq: 4, batch: 2, hidden: 8}
    params: {lengths: [varied, fixed]}
    expand: pairwise

  - name: sizes
    shapes: {ranks: [2, 3, 4], seq: [0, 1, 8, 17], batch: [0, 1, 8], hidden: [1, 8, 33]}
    params: {direction: [both, forward, backward, mixed], lengths: [varied, some_empty, equal, fixed]}
    expand: pairwise

  - name: values
    shapes: {ranks: [2, 3], seq: 5, batch: 2, hidden: 16}
    params: {direction: [forward, backward], steps: 1}
    values: [tiny, huge, zero_rows]
    expand: pairwise

  - name: layouts
    shapes: {ranks: [2, 3], seq: 4, batch: [4, 3], hidden: [4, 8]}
    params: {lengths: [varied, fixed], steps: 2}
    layouts: {to_next: all, to_prev: all}
    expand: pairwise

  # Past what 8 and 16 bits, or a 16-bit float, can count; and past a transport's eager buffers.
  - name: long
    shapes:
      - {ranks: [2, 3], seq: [257, 2051, 70001], batch: 1, hidden: 1}
      - {ranks: 3, seq: 2, batch: [300, 4099], hidden: 2}
      - {ranks: 2, seq: 2, batch: 1, hidden: [777, 33001]}
    params: {steps: 2}
    expand: pairwise

  # Over 1 MiB on each link, in a ring: a rank that waits for its send before it receives never gets there.
  - name: large
    shapes: {ranks: 3, seq: 131, batch: 2, hidden: 1024}
    dtypes: float32
    params: {ring: true, lengths: [varied, fixed], steps: 1}

  - name: calls
    shapes: {ranks: [2, 3], seq: 5, batch: 2, hidden: 8}
    params: {lengths: [varied, fixed], steps: 2}
    after: [{}, {lengths: equal}, {direction: forward}]
    expand: pairwise

  - name: many_calls
    shapes: {ranks: [2, 4], seq: 3, batch: 1, hidden: 8}
    dtypes: bfloat16
    params: {direction: mixed, lengths: some_empty, steps: 12}

  - name: general_full
    level: full
    shapes: {ranks: [2, 3, 4], seq: 21, batch: 3, hidden: 40}
    params: {direction: [both, forward, backward, mixed], ring: [false, true], lengths: [varied, some_empty, equal, fixed]}
    exclude: {ranks: 1, ring: true}
    seeds: [1, 2]
    sweep: [edges, odd, long, equal, values, layouts, mixed]

  - name: models_full
    level: full
    tags: models
    shapes: {ranks: [2, 4], seq: 1024, batch: 1, hidden: 4096} # Llama 3 8B
    params: {lengths: [varied, fixed], steps: 2}
    expand: pairwise
