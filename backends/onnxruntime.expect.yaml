known_failures:
  - &empty
    case: attention-*
    where: {batch: 0}
    check: raised
    message: must be greater than 0
    versions: {onnxruntime: 1.32.0}
    devices: cpu
    reason: Attention refuses an empty batch or sequence, which the ONNX operator allows.
  - {<<: *empty, where: {seq_q: 0}}
  - {<<: *empty, where: {seq_k: 0}}

  - case: attention-*
    where: {dtype: float16, sharpness: "> 65504"}
    check: values
    message: got nan
    versions: {onnxruntime: 1.32.0}
    devices: cpu
    reason: Attention keeps float16 scores in float16, so a score past 65504 turns its row into NaN.
