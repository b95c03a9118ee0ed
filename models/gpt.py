"""GPT-2 and BLOOM: layer norms, biases, an MLP without a gate, and no rotary positions."""

from __future__ import annotations

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._decoder import Attention, Decoder, MlpForm, Norm
from ._quantization import read_quantization
from ._reading import even_heads, mlp_form, read_dropouts

_HEADS, _LAYERS = "n_head|num_attention_heads", "n_layer|num_hidden_layers"


def _read(
    config: Config, plan: Plan, hidden: int, heads: int, vocab: int, context: int, dropout: float = 0.0
) -> tuple[Decoder, Attention]:
    depth = config.size(_LAYERS, 1) if config.has(_LAYERS) else 12
    heads = config.size(_HEADS, heads)
    attention = Attention(
        heads, heads, even_heads(config, _HEADS, hidden, heads), True, True, fused_only=True
    )
    vocab, norm = (
        config.size("vocab_size", vocab),
        Norm(config.number("layer_norm_epsilon", 1e-5), centred=True),
    )
    model = Decoder(
        hidden, vocab, context, norm, MlpForm("gelu_tanh", gated=False, bias=True), 4 * hidden,
        read_quantization(config, plan, depth), attention, dropouts=read_dropouts(config, plan, dropout),
    )  # fmt: skip
    return model, attention


def gpt2(config: Config, plan: Plan) -> None:
    context = config.size("n_positions|max_position_embeddings", 1024)
    model, attention = _read(config, plan, config.size("n_embd|hidden_size", 768), 12, 50257, context, 0.1)
    model.mlp = mlp_form(plan, config.text("activation_function", "gelu_new"), gated=False, bias=True)
    model.inter = config.optional_size("n_inner", model.inter) or model.inter
    # Its Conv1D layers keep their weights as [in, out].
    model.transposed_weights = True

    if not config.flag("scale_attn_weights", True):
        attention.scales = [1.0]
    if config.flag("scale_attn_by_inverse_layer_idx"):
        (first,) = attention.scales or [attention.head_dim**-0.5]
        attention.scales = [first, first / config.size(_LAYERS, 12)]
        plan.note(
            "The scale of attention falls with the layer: the cases have the first and the last layer's."
        )
    if config.has("add_cross_attention") and config.flag("add_cross_attention"):
        plan.lacks("the layers that attend to an encoder (add_cross_attention)")
    model.learned_positions = True
    # Every op here keeps its scores in float32, which is what the last key asks for.
    config.ignore("n_ctx", "summary_*", "reorder_and_upcast_attn")
    add_cases(model, plan)


def bloom(config: Config, plan: Plan) -> None:
    # ALiBi sets no limit to the context, so this is the length that the model was trained on.
    context = config.size("seq_length", 2048)
    model, attention = _read(config, plan, config.size("hidden_size|n_embed", 64), 8, 250880, context)
    attention.alibi = True
    # The first changes which tensor is added; the others are left over from training.
    config.ignore("apply_residual_connection_post_layernorm", "slow_but_exact", "*_fusion", "skip_bias_add*")
    config.ignore("attention_softmax_in_fp32", "offset_alibi")
    add_cases(model, plan)


families: dict[str, Family] = {"gpt2": gpt2, "bloom": bloom}
