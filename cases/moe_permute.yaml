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
    exclude: [{tokens: [2, 385, 1160, 6144, 33000, 70001]}, {hidden: [2, 385, 1160, 6144, 33000]}]
    sweep: [edges, long, layouts]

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
    params: {dropped: [some, most, all], nan_padding: true}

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
    params: {dropped: some}

  - name: models
    tags: models
    shapes:
      - {tokens: 2, hidden: 7168, experts: 384, k: 8} # Kimi K2
      - {tokens: 5, hidden: 2880, experts: 128, k: 4} # gpt-oss 120B
      - {tokens: 5, hidden: 2048, experts: 512, k: 10} # Qwen3-Next
      - {tokens: 5, hidden: 5120, experts: 16, k: 1} # Llama 4 Scout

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
