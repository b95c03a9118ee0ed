known_failures:
  - &empty
    case: attention-*
    where: {batch: 0, seq_q: "< seq_k"}
    check: raised
    message: running GroupQueryAttention node
    versions: {onnxruntime: 1.32.0}
    devices: cpu
    reason: GroupQueryAttention's checks of its arguments refuse an empty batch, and a call with no query.
  - {<<: *empty, where: {seq_q: 0}}

  - <<: *empty
    where: {batch: 0, seq_q: "== seq_k"}
    check: crashed
    message: SIGFPE
    reason: On an empty batch with no cache, GroupQueryAttention divides by zero and kills the process.

  - &delta_no_tokens
    case: gated_delta_rule-*
    where: {seq: 0}
    check: raised
    message: total_tokens must be positive
    versions: {onnxruntime: 1.32.0}
    devices: cpu
    reason: GatedDeltaNet's checks of its arguments refuse a call with no token.
  # In float32, a step without the norm goes to LinearAttention.
  - {<<: *delta_no_tokens, case: gated_delta_step-*, where: {batch: 0, dtype: [float16, bfloat16]}}
  - {<<: *delta_no_tokens, case: gated_delta_step-*, where: {batch: 0, normalize_qk: true}}
  - {<<: *delta_no_tokens, where: {lengths: empty, sequences: 1}}
  - &delta_eps
    case: gated_delta_*
    where: {normalize_qk: true, values: [small, tiny, uneven_rows]}
    check: values
    sometimes: true
    versions: {onnxruntime: 1.32.0}
    devices: cpu
    reason: GatedDeltaNet's norm of q and k adds 1e-12 to the sum of squares. The models add 1e-6.
  - {<<: *delta_eps, where: {normalize_qk: true, dtype: float32, key_dim: "< 8"}}

  - case: moe_route-*
    where: {logits: faint}
    check: values
    sometimes: true
    versions: {onnxruntime: 1.32.0}
    devices: cpu
    reason: >-
      MoEGroupRouter's sigmoid moves in steps of about 3e-8, and gives 0 for a logit under -18. If all the chosen
      scores are that small, their renormalised weights are wrong, and mostly equal.
