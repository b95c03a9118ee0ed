known_failures:
  - &empty
    case: attention-*
    where: {batch: 0}
    check: raised
    message: running GroupQueryAttention node
    versions: {onnxruntime: 1.32.0}
    devices: cpu
    reason: GroupQueryAttention's checks of its arguments refuse an empty batch, and a call with no query.
  - {<<: *empty, where: {seq_q: 0}}
