"""GPT-2 and BLOOM: layer norms, biases, an MLP without a gate, and no rotary positions."""

from __future__ import annotations

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._decoder import Attention, Decoder
from ._reading import TRAINING_ONLY, activation, even_heads, quantisation

_HEADS, _LAYERS = "n_head|num_attention_heads", "n_layer|num_hidden_layers"


def _read(config: Config, plan: Plan, hidden: int, heads: int, vocab: int, context: int) -> Decoder:
    config.ignore(*TRAINING_ONLY, *_LAYERS.split("|"))
    heads = config.size(_HEADS, heads)
    attention = Attention(
        heads, heads, even_heads(config, _HEADS, hidden, heads), True, True, fused_only=True
    )
    vocab, eps = config.size("vocab_size", vocab), config.number("layer_norm_epsilon", 1e-5)
    return Decoder(
        hidden, vocab, context, eps, attention, "gelu_tanh", 4 * hidden,
        gated=False, mlp_bias=True, layer_norm=True, codes=quantisation(config, plan),
    )  # fmt: skip


def gpt2(config: Config, plan: Plan) -> None:
    context = config.size("n_positions|max_position_embeddings", 1024)
    model = _read(config, plan, config.size("n_embd|hidden_size", 768), 12, 50257, context)
    model.activation = activation(plan, config.text("activation_function", "gelu_new"))
    model.inter = config.optional_size("n_inner", model.inter) or model.inter
    # Its Conv1D layers keep their weights as [in, out].
    model.transposed_weights = True

    if not config.flag("scale_attn_weights", True):
        model.attention.scales = [1.0]
    if config.flag("scale_attn_by_inverse_layer_idx"):
        (first,) = model.attention.scales or [model.attention.head_dim**-0.5]
        model.attention.scales = [first, first / config.size(_LAYERS, 12)]
        plan.note(
            "The scale of attention falls with the layer: the cases have the first and the last layer's."
        )
    if config.has("add_cross_attention") and config.flag("add_cross_attention"):
        plan.lacks("the layers that attend to an encoder (add_cross_attention)")
    plan.lacks("adding the learned position embeddings")
    # Every op here keeps its scores in float32, which is what the last key asks for.
    config.ignore("n_ctx", "summary_*", "reorder_and_upcast_attn")
    add_cases(model, plan)


def bloom(config: Config, plan: Plan) -> None:
    # ALiBi sets no limit to the context, so this is the length that the model was trained on.
    context = config.size("seq_length", 2048)
    model = _read(config, plan, config.size("hidden_size|n_embed", 64), 8, 250880, context)
    model.attention.alibi = True
    # The first changes which tensor is added; the others are left over from training.
    config.ignore("apply_residual_connection_post_layernorm", "slow_but_exact", "*_fusion", "skip_bias_add*")
    config.ignore("attention_softmax_in_fp32", "offset_alibi")
    add_cases(model, plan)


families: dict[str, Family] = {"gpt2": gpt2, "bloom": bloom}
