known_failures:
  - case: rope-*
    where: {batch: "> 0", seq: "> 0"}
    check: values
    versions: {megatron-core: 0.16.1}
    devices: cpu
    reason: >-
      Without flash-attn, apply_rotary_pos_emb_with_cos_sin passes the cosines and sines to a function that
      expects angles, which takes their cosine and sine again.

  - &empty
    case: rope-*
    where: {batch: 0, interleaved: true}
    check: raised
    message: cannot reshape tensor of 0 elements
    versions: {megatron-core: 0.16.1}
    devices: cpu
    reason: An empty tensor is reshaped with a size of -1, which torch refuses as ambiguous.
  - {<<: *empty, where: {seq: 0, interleaved: true}}
