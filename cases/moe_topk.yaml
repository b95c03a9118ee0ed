op: moe_topk

cases:
  - name: basic
    level: smoke
    shapes: {tokens: 13, experts: 8, k: 2}
    params: {renormalize: [false, true]}

  - name: general
    shapes: {tokens: 13, experts: 16, k: 4}
    params: {renormalize: [false, true]}
    sweep: all

  # Among many rows, some have runners-up too close for 16 bits to tell apart.
  - name: close_calls
    shapes: {tokens: 1100, experts: 64, k: 8}
    params: {renormalize: [false, true]}
    values: [normal, small]

  - name: shifted
    shapes: {tokens: 13, experts: [16, 60], k: 4}
    params: {shift: [-200, -3e4, -1e7], renormalize: [false, true]}
    exclude: {dtype: float16, shift: -1e7}
    expand: pairwise

  # One token, one expert and all experts have paths of their own.
  - name: ends
    shapes: {tokens: [1, 13], experts: 8, k: [1, 8]}
    params: {renormalize: [false, true]}

  - name: models
    tags: models
    shapes:
      - {tokens: [1, 40], experts: 8, k: 2} # Mixtral
      - {tokens: 40, experts: 60, k: 4} # Qwen1.5 MoE
      - {tokens: 40, experts: [128, 256], k: 8} # Qwen3 MoE, DeepSeek-V3
    params: {renormalize: [false, true]}

  - name: spread
    tags: spread
    shapes: &spread {tokens: 13, experts: 16, k: 4}
    params: {renormalize: [false, true]}
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows

  - name: models_full
    level: full
    tags: models
    shapes: {tokens: 32768, experts: [128, 256], k: 8}
    params: {renormalize: [false, true]}
    seeds: [1, 2, 3]
    expand: pairwise
