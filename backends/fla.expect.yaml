known_failures:
  - &norm_without_rows
    case: [rms_norm-*, add_rms_norm-*]
    where: {batch: 0, backward: true}
    check: raised
    message: ZeroDivisionError
    versions: {fla-core: 0.6.2}
    reason: The backward shares the rows among as many programs as there are rows at most, and so divides by 0.
  - {<<: *norm_without_rows, where: {seq: 0, backward: true}}

  - case: [attention-*, attention_varlen-*]
    where: {sinks: far, return_lse: true, heads: "> 1"}
    check: values
    message: got inf
    versions: {fla-core: 0.6.2}
    reason: >-
      The sink is not part of the running maximum, so one that is about 89 above its row's scores overflows the
      sum, and the log-sum-exp is infinite.

  - case: gated_rms_norm-*
    where: {batch*seq: 0, gate_first: false, group_size: none, backward: true}
    check: raised
    message: ZeroDivisionError
    versions: {fla-core: 0.6.2}
    reason: The backward divides the rows among at most as many programs as there are rows, which here is zero.
