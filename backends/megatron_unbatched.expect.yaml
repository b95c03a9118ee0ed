known_failures:
  - &crosswise
    case: pipeline_exchange-*
    where: {ranks: 2, ring: true, direction: [both, mixed], lengths: [varied, some_empty], batch: "> 0", steps: ">= 3"}
    check: [crashed, timeout]
    reason: >-
      Shapes are exchanged in one batch even when payloads are not, and in a ring of two they arrive
      swapped. A payload then overflows its buffer, and gloo aborts.
      https://github.com/NVIDIA/Megatron-LM/pull/5271

  # An empty payload overflows nothing, and a short mixed case may never use both ways at once.
  - <<: *crosswise
    where: {ranks: 2, ring: true, direction: [both, mixed], lengths: [varied, some_empty]}
    check: [crashed, timeout, signature]
    sometimes: true
