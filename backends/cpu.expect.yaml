known_failures:
  - case: layer_norm-*
    where: {dtype: [float16, bfloat16], backward: true}
    check: gradients
    devices: cpu
    sometimes: true
    reason: >-
      With 16-bit weights, torch's CPU kernel saves the mean and rstd in 16 bits, so rows with a large mean
      get a wrong grad x, and it keeps the running sums of grad weight and grad bias in 16 bits.
