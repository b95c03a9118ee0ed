"""The parts of a config that many families spell alike. The defaults are those of transformers."""

from __future__ import annotations

from dataclasses import dataclass

from kconform.models import Config, Plan

from ._decoder import Attention, Decoder, Rotary

_ACTIVATIONS = {
    "relu": "relu",
    **dict.fromkeys(("silu", "swish"), "silu"),
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(
        ("gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh"), "gelu_tanh"
    ),
}
_ROPE = "rope_parameters|rope_scaling"
_FULL, _SLIDING = "full_attention", "sliding_attention"
TRAINING_ONLY = ("*dropout", "*_pdrop", "pretraining_tp", "router_aux_loss_coef", "router_jitter_noise")


@dataclass(frozen=True)
class Defaults:
    hidden: int
    inter: int
    heads: int
    kv_heads: int | None
    vocab: int
    context: int
    layers: int = 32
    head_dim: int | None = None
    eps: float = 1e-6
    base: float = 10_000.0
    activation: str = "silu"


def read_decoder(
    config: Config, plan: Plan, defaults: Defaults, activation_key: str = "hidden_act"
) -> Decoder:
    """A model in Llama's mould: RMS norms, rotary positions, a gated MLP and no biases."""
    config.ignore(*TRAINING_ONLY, "num_hidden_layers")
    hidden = config.size("hidden_size", defaults.hidden)
    heads = config.size("num_attention_heads", defaults.heads)
    kv_heads = config.optional_size("num_key_value_heads", defaults.kv_heads or heads) or heads
    if heads % kv_heads:
        raise config.error("num_key_value_heads", f"{kv_heads} does not divide the {heads} attention heads")
    if config.has("head_dim") or defaults.head_dim:
        head_dim = config.size("head_dim", defaults.head_dim or 0)
    else:
        head_dim = even_heads(config, "num_attention_heads", hidden, heads)
    return Decoder(
        hidden,
        config.size("vocab_size", defaults.vocab),
        config.size("max_position_embeddings", defaults.context),
        config.number("rms_norm_eps", defaults.eps),
        Attention(heads, kv_heads, head_dim),
        activation(plan, config.text(activation_key, defaults.activation)),
        config.size("intermediate_size", defaults.inter),
        Rotary(head_dim, []),
        codes=quantisation(config, plan),
    )


def even_heads(config: Config, key: str, hidden: int, heads: int) -> int:
    """The head size of a model whose heads share out its width."""
    if hidden % heads:
        raise config.error(key, f"{heads} heads do not divide the hidden size of {hidden}")
    return hidden // heads


def activation(plan: Plan, name: str) -> str | None:
    if (kind := _ACTIVATIONS.get(name.lower())) is None:
        plan.lacks(f"the activation {name!r}: the MLP has only its matrix products here")
    return kind


def read_rotary(
    config: Config,
    plan: Plan,
    model: Decoder,
    default: float,
    rope: Config | None = None,
    key: str = "rope_theta",
) -> Rotary:
    """Adds one kind of layer's table. Old configs keep its base under `key`, beside the scaling."""
    rope = rope or config.section(_ROPE)
    rotary = model.rotary or Rotary(model.attention.head_dim, [])
    rotary.bases.append(
        rope.number("rope_theta", default) if rope.has("rope_theta") else config.number(key, default)
    )
    config.ignore(key)
    # Both spellings may be there, and differ: the old one then names the position ids' layout.
    kind = rope.text("rope_type") or rope.text("type")
    if kind not in ("", "default", "mrope"):
        plan.lacks(f"{kind} scaling of the rotary frequencies: rope_table is checked with the unscaled ones")
    if rope.has("mrope_section"):
        plan.lacks("multimodal rotary positions (mrope_section): the cases have text positions")
    if rope.has("llama_4_scaling_beta"):
        plan.lacks("scaling the queries by their position (llama_4_scaling_beta)")
    for owner in (config, rope):
        if owner.has("partial_rotary_factor"):
            rotary.dim = int(model.attention.head_dim * owner.number("partial_rotary_factor", 1))
    if rope.has("rope_type|type|rope_theta"):
        rope.ignore("*")
    return rotary


def rope_by_layer_type(config: Config) -> tuple[Config, Config]:
    """The rotary settings of the full layers and of the sliding ones. Old configs scale only the first."""
    rope = config.section(_ROPE)
    return rope.section(_FULL) if rope.has(f"{_FULL}|{_SLIDING}") else rope, rope.section(_SLIDING)


def read_windows(config: Config, plan: Plan, window: int | None, sliding: list[bool]) -> list[int | None]:
    """`sliding` says which layers have the window, where the config does not list their types."""
    config.ignore("sliding_window", "max_window_layers", "sliding_window_pattern")
    if types := config.texts("layer_types"):
        sliding = [each == _SLIDING for each in types]
        for other in sorted(set(types) - {_FULL, _SLIDING}):
            plan.lacks(f"layers of the type {other}")
    return [window if slides else None for slides in sorted(set(sliding))]


def layers(config: Config, defaults: Defaults) -> range:
    return range(config.size("num_hidden_layers", defaults.layers))


def read_attention_bias(config: Config, model: Decoder) -> None:
    model.attention.qkv_bias = model.attention.out_bias = config.flag("attention_bias")


def quantisation(config: Config, plan: Plan) -> str | None:
    """The format of the codes, if weights have a scale per output channel and inputs one per token."""
    config = config if config.has("quantization_config") else config.outermost()
    if not config.has("quantization_config"):
        return None
    settings = config.section("quantization_config")
    method, groups = settings.text("quant_method") or "unnamed", settings.section("config_groups")
    formats = {_row_wise_format(groups.section(name)) for name in groups.keys()}  # noqa: SIM118
    config.ignore("quantization_config")
    if settings.has("kv_cache_scheme"):
        plan.lacks("a quantised KV cache (kv_cache_scheme)")
    if codes := "float8_e4m3fn" if method == "fbgemm_fp8" else formats.pop() if len(formats) == 1 else None:
        plan.note(f"The projections of attention and of dense MLPs are also checked with {codes} codes.")
    else:
        plan.lacks(f"this {method} quantisation: the cases are of the model before quantisation")
    return codes


def _row_wise_format(group: Config) -> str | None:
    weights, inputs = group.section("weights"), group.section("input_activations")
    keys = ("num_bits", "type", "strategy", "symmetric")
    for kind, codes in (("int", "int8"), ("float", "float8_e4m3fn")):
        wanted = [["8", kind, strategy, "true"] for strategy in ("channel", "token")]
        if [[each.text(key) for key in keys] for each in (weights, inputs)] == wanted:
            return codes
    return None


def read_experts(config: Config, count: int, chosen: int) -> tuple[int, int]:
    """How many experts there are, and how many each token takes."""
    count = config.size("num_local_experts|num_experts", count)
    if (chosen := config.size("num_experts_per_tok", chosen)) > count:
        raise config.error("num_experts_per_tok", f"{chosen} is more than the {count} experts")
    return count, chosen
