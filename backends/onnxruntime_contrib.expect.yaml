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
