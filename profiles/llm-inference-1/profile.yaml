name: llm-inference-1
description: Serving a dense decoder, from embedding to sampling, in one 16-bit dtype.
dtypes: [bfloat16, float16]

features:
  # Kinds of model
  experts: Routers, dispatch, grouped products and the fused layer of a mixture of experts.
  mla: Latent attention, with values narrower than keys and one shared cache.
  sparse_attention: An indexer, and attention over the keys that it lists.
  hybrids: The gated delta rule and Mamba-2, with their convolution and gated norm.
  layer_norm: Layer norm and activations without a gate, as in GPT-2.
  norm_offset: Norms that add 1 to their weight, as in Gemma.
  clamped_swiglu: The clamped activation of gpt-oss.
  squared_relu: The square of ReLU, as in Nemotron.

  # Attention
  sliding_window: Attention to the last keys only.
  alibi: Linear biases in place of rotary embeddings.
  softcap: Scores capped by tanh.
  sinks: A learned logit for each head.
  dense_attention: Batches of equal lengths, causal or not.
  attention_masks: Masks and biases in dense attention.
  split_attention: The log-sum-exp of attention, and merging partial results.
  large_pages: Cache pages of 128 and 256 tokens.
  other_head_sizes: Heads of 32, 80, 96 and 256 channels.

  # Other kernels
  rope_tables: Computing cos and sin on the device, with the usual scalings.
  qk_norm_rope: The norm and rotation of q and k in one kernel.
  fused_ffn: The feed-forward layer in one kernel.
  greedy: A temperature of 0, and a temperature for each request.
  logit_processors: min-p, grammar masks and the repetition penalty.
  logprobs: Softmax and cross-entropy over a vocabulary.
  collectives: Sums and exchanges between two devices.
  fused_collectives: A sum across two devices, fused with a norm or a product.
  four_ranks: Collectives between four devices.

  # Low precision
  int8: int8 weights and activations, with a scale for each row.
  fp8: float8 weights and activations, with a scale for each row.
  fp8_block: float8 with a scale for each block of 128.
  mxfp8: MXFP8 weights and activations.
  mxfp4: MXFP4 weights and activations.
  nvfp4: NVFP4 weights and activations.
  int4_weights: int4 weights with 16-bit activations.
  int8_weights: int8 weights with 16-bit activations.
  mxfp4_weights: MXFP4 weights with 16-bit activations.
  fp8_cache: A float8 cache of keys and values.
  fused_quantization: A norm or an activation that ends in a quantiser.

  # Conventions on which good kernels differ
  any_layout: Operands with any strides or alignment, and rows beyond 2^32 elements.
  odd_sizes: Widths that are no multiple of 8, and pages of any size.
  empty_inputs: Batches with no token, and empty sequences.
  padded_batches: Slots and ids of -1, which must change nothing.
  rows_without_keys: A query that sees no key gives zeros.
  extreme_scores: Scores below the finite numbers that some kernels mask with.
  float32: The same kernels in float32.

  # Promises
  deterministic: {promise: deterministic, description: "The same bits, call after call."}
  batch_invariant: {promise: batch_invariant, description: A row's bits do not depend on its batch.}
  graph_safe: {promise: graph_safe, description: Each kernel can be captured in a graph and replayed.}
