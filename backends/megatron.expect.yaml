known_failures:
  - &crosswise
    case: pipeline_exchange-*
    where: {ranks: 2, ring: true, direction: [both, mixed], seq: "> 0", batch: "> 0", steps: ">= 3"}
    check: [signature, values]
    reason: >-
      In a ring of two, both neighbours are one rank. The batch sends backward first but receives forward
      first, so the activation and the gradient arrive swapped.
      https://github.com/NVIDIA/Megatron-LM/pull/5271

  # A swap of two empty tensors does not show, and a short mixed case may never use both ways at once.
  - <<: *crosswise
    where: {ranks: 2, ring: true, direction: [both, mixed]}
    sometimes: true
