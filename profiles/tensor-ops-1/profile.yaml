name: tensor-ops-1
description: The general tensor ops of a torch device, forward, in one 16-bit dtype.
dtypes: [bfloat16, float16]

features:
  backward: The gradients.
  vision: Convolutions, group norm and resizing.
  dropout: Dropout.
  integers: int64, int32, int8, uint8 and bool.
  float32: The same ops in float32.
  float64: The same ops in float64.
  float8: Casts to and from float8.
  mixed_dtypes: Operands of unlike dtypes, with torch's promotion.
  remainders: Remainder and floor division.

  # Conventions on which good kernels differ
  long_sums: Running sums, and sums over a repeated index, are kept in float32.
  special_values: Infinities, NaN, signed zeros and the ends of a dtype's range.
  any_layout: Operands with any strides or alignment, and rows beyond 2^32 elements.
  any_rank: Tensors with no axes, and with five or six.
  empty_inputs: Tensors with no element.

  # Promises
  deterministic: {promise: deterministic, description: "The same bits, call after call."}
  batch_invariant: {promise: batch_invariant, description: A row's bits do not depend on its batch.}
  graph_safe: {promise: graph_safe, description: Each kernel can be captured in a graph and replayed.}
