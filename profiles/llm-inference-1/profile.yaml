name: llm-inference-1
description: Serving a dense decoder, from embedding to sampling, in one 16-bit dtype.
dtypes: [bfloat16, float16]
features:
  experts: Routers and mixtures of experts.
  any_layout: Operands with any strides, and rows beyond 2^32 elements.
  collectives: Sums and exchanges between devices.
  deterministic: {description: "The same bits, call after call.", promise: deterministic}
  batch_invariant: {description: A row's bits do not depend on its batch., promise: batch_invariant}
  graph_safe: {description: Kernels can be captured in a graph and replayed., promise: graph_safe}
