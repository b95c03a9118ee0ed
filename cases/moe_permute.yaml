op: moe_permute

x-small: &small {tokens: 13, hidden: 32, experts: 8, k: 3}

cases:
  - name: basic
    level: smoke
    shapes: *small
    params: {dropped: [none, some]}

  - name: general
    shapes: *small
    params: {load: [random, crowded, some_idle], dropped: [none, some]}
    sweep: [edges, layouts]

  - name: odd
    shapes:
      - {tokens: 3, hidden: 3, experts: 3, k: 3}
      - {tokens: 17, hidden: 36, experts: 127, k: 17}
      - {tokens: 261, hidden: 136, experts: 36, k: 5}

  - name: values
    shapes: *small
    values: [tiny, huge]

  - name: calls
    shapes: *small
    params: {dropped: some}
    after: [{}, {dropped: none}]

  # Counts on and around the blocks that kernels pad to, and slots around a sort's tiles.
  - name: loads
    shapes: {tokens: [64, 65, 513], hidden: 8, experts: 8, k: 2}
    params: {load: [even, same]}

  - name: padding
    shapes: {tokens: 70, hidden: 16, experts: 256, k: 8}
    params: {dropped: [some, most, last_slot, last_tokens, all], nan_padding: true}

  # Small batches have a path of their own.
  - name: decode
    shapes: {tokens: [1, 4], hidden: 16, experts: [64, 256], k: [1, 8]}
    params: {dropped: [none, some]}
    exclude: {k: 1, dropped: some}

  # An axis of 1 makes a view look dense.
  - name: thin_views
    shapes: [{<<: *small, tokens: 1}, {<<: *small, k: 1}]
    layouts: {all: stepped}

  # The scan over the experts, on and past a warp and a block. Every expert has work.
  - name: scan_edges
    shapes: {tokens: 260, hidden: 4, experts: [32, 33, 65, 255, 257, 513, 1025, 2051], k: 8}
    params: {load: even}

  - name: slot_edges
    shapes: {tokens: [255, 256, 257, 1024, 1025], hidden: 4, experts: 60, k: 4}

  - name: wide
    shapes: {tokens: 3, hidden: [516, 4099, 8200, 16392], experts: 4, k: 2}

  # A token may name an expert more than once.
  - name: repeated
    shapes: *small
    params: {load: repeated}

  # Counts and row numbers past 16 bits.
  - name: many_slots
    shapes: {tokens: 70001, hidden: 1, experts: 4, k: 1}
    params: {load: same}

  - name: prefill
    shapes: {tokens: 4200, hidden: 2, experts: [256, 1024], k: 8}
    params: {dropped: [none, some]}

  - name: long_prefill
    shapes: {tokens: 16500, hidden: 1, experts: 160, k: 6}
    params: {load: crowded, dropped: some}

  - name: models
    tags: models
    shapes:
      - {tokens: 2, hidden: 7168, experts: 384, k: 8} # Kimi K2
      - {tokens: 5, hidden: 2880, experts: 128, k: 4} # gpt-oss 120B
      - {tokens: 5, hidden: 2048, experts: 512, k: 10} # Qwen3-Next
      - {tokens: 5, hidden: 5120, experts: 16, k: 1} # Llama 4 Scout

  - name: spread
    tags: spread
    shapes: &spread {tokens: 13, hidden: 32, experts: 8, k: 3}
    params:
      load: [random, even, crowded, same, some_idle, repeated]
      dropped: [none, some, most, last_slot, last_tokens, all]
      nan_padding: [false, true]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: models_full
    level: full
    tags: models
    shapes:
      - {tokens: 2048, hidden: 7168, experts: 256, k: 8}
      - {tokens: 4096, hidden: 2048, experts: 512, k: 10}
    dtypes: [float16, bfloat16]
    params: {load: [random, crowded], dropped: [none, most]}
    expand: pairwise

  - name: general_full
    level: full
    shapes: {tokens: 300, hidden: 256, experts: 64, k: 8}
    params: {load: [random, even, crowded, same, some_idle], dropped: [none, some, most]}
    sweep: all
