# Cases within the narrow limits of some kernels and options. By op; each entry is one of a case file.
attention:
  - name: served
    shapes: {batch: 2, heads: 6, kv_heads: 2, seq_q: 11, head_dim: 16}
    dtypes: bfloat16
    params: {causal: true, alibi: true}
attention_varlen:
  - name: served
    shapes: {sequences: 3, heads: 5, seq_q: 23, head_dim: 16}
    dtypes: bfloat16
    params: {causal: true, alibi: true}
cross_entropy:
  - name: served
    shapes: {tokens: 11, vocab: 48}
    dtypes: bfloat16
    params: {label_smoothing: 0.1}
    backward: false
  # A graph must be captured on targets that fit this ignore_index, not the other.
  - name: served
    shapes: {tokens: 11, vocab: 48}
    dtypes: bfloat16
    params: {ignored: some, ignore_index: 0}
    after: {ignore_index: -100}
block_quantize:
  - name: served
    shapes: {tokens: 5, hidden: 96}
    dtypes: bfloat16
    params: {format: mxfp8, round_up: true}
paged_attention:
  - name: served
    shapes: {batch: 3, heads: 4, kv_heads: 2, seq: 150, head_dim: 128, block: 128}
    dtypes: bfloat16
    params: {window_left: [none, 20], sinks: [none, near], return_lse: true}
  - name: served
    shapes: {batch: 3, heads: 4, kv_heads: 2, seq: 150, head_dim: 128, block: 128}
    dtypes: bfloat16
    params: {alibi: true}
paged_prefill:
  - name: served
    shapes: {sequences: 3, heads: 4, kv_heads: 2, seq_q: 9, context: 150, head_dim: 128, block: 128}
    dtypes: bfloat16
    params: {window_left: [none, 20], sinks: [none, near], return_lse: true}
mla_decode:
  - name: served
    shapes: {batch: 3, heads: 4, seq: 150, v_dim: 512, rope_dim: 64, block: 128}
    dtypes: bfloat16
    params: {return_lse: [false, true]}
sparse_attention:
  - name: served
    shapes: {tokens: 5, heads: 4, kv_rows: 50, top: 16, v_dim: 512, rope_dim: 64}
    dtypes: bfloat16
    params: {padding: [scattered, empty]}
sparse_indexer:
  - name: served
    shapes: {tokens: 9, heads: 8, keys: 40, head_dim: 128, top: [12, 64]}
    dtypes: bfloat16
qk_norm_rope:
  - name: served
    shapes: {tokens: 130, heads: 4, kv_heads: 2, head_dim: 128}
    dtypes: bfloat16
gated_delta_rule:
  - name: served
    shapes: {sequences: 3, seq: 9, heads: 4, key_heads: 2, key_dim: 16, value_dim: 8}
    dtypes: bfloat16
    params: {decay: weak, initial_state: [false, true]}
gated_delta_step:
  - name: served
    shapes: {batch: 3, heads: 4, key_heads: 2, key_dim: 16, value_dim: 8}
    dtypes: bfloat16
    params: {per_channel: [false, true], padding: none}
causal_conv1d:
  - name: served
    shapes: {sequences: 3, seq: 9, channels: 64, width: 3}
    dtypes: float16
    params: {initial_state: [false, true], bias: false, silu: false}
causal_conv1d_step:
  - name: served
    shapes: {batch: 5, channels: 64, width: 3}
    dtypes: float16
    params: {padding: [none, tail], bias: false, silu: false}
scaled_grouped_linear:
  - name: served
    shapes: {tokens: 21, experts: 3, in_features: 48, out_features: 64}
    dtypes: [float16, bfloat16]
    params: {format: int8}
linear_reduce_scatter:
  - name: served
    shapes: {ranks: 2, rows: 3, in_features: 256, out_features: 8}
    dtypes: bfloat16
