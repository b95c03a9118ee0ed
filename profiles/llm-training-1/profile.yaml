name: llm-training-1
description: Training a dense decoder, forward, backward and the optimiser's step, in one 16-bit dtype.
dtypes: [bfloat16, float16]

features:
  # Kinds of model
  experts: Dispatch, grouped products and the fused layer of a mixture of experts.
  mla: Attention with values narrower than keys.
  hybrids: The gated delta rule and Mamba-2, with their convolution and gated norm.
  layer_norm: Layer norm and activations without a gate, as in GPT-2.
  norm_offset: Norms that add 1 to their weight, as in Gemma.

  # Attention
  sliding_window: Attention to the last keys only.
  alibi: Linear biases in place of rotary embeddings.
  softcap: Scores and logits capped by tanh.
  sinks: A learned logit for each head.
  attention_masks: Attention that is not causal, with masks and biases.
  unfused_attention: Attention from a masked softmax and batched products.
  other_head_sizes: Heads of 32, 80, 96 and 256 channels.

  # Other kernels
  fused_norm: The residual sum and the norm in one kernel.
  fused_layers: The feed-forward layer and the attention layer, each as a whole.
  fused_loss: The last product and the cross-entropy in one kernel.
  label_smoothing: Cross-entropy with label smoothing.
  dropout: Dropout, whose backward must use the forward's mask.
  collectives: Sums and exchanges between two devices.
  fused_collectives: A product, fused with a sum across two devices.
  pipeline: The exchange between the stages of a pipeline.
  four_ranks: Collectives between four devices.

  # Low precision
  fp8: float8 quantisers and products, with a scale for each row.
  fp8_block: float8 quantisers and products, with a scale for each block of 128.
  mxfp8: MXFP8 quantisers and products.

  # Conventions on which good kernels differ
  long_sums: The gradient of an id that repeats hundreds of times is added up in float32.
  any_layout: Operands and gradients with any strides or alignment, and rows beyond 2^32 elements.
  odd_sizes: Widths that are no multiple of 8.
  empty_inputs: Batches with no token, and empty sequences.
  rows_without_keys: A query that sees no key gives zeros.
  float32: The same kernels in float32, as for master weights.

  # Promises
  deterministic: {promise: deterministic, description: "The same bits, call after call."}
  batch_invariant: {promise: batch_invariant, description: A row's bits do not depend on its batch.}
