"""The parts of a config that many families spell alike. The defaults are those of transformers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kconform.models import Config, Plan

from ._decoder import Attention, Decoder, MlpForm, Norm
from ._quantization import read_quantization

_ACTIVATIONS = {
    **dict.fromkeys(("relu", "relu2"), "relu"),
    **dict.fromkeys(("silu", "swish"), "silu"),
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(
        ("gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh"), "gelu_tanh"
    ),
}
FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"
_DROPOUTS = ("resid_pdrop", "embd_pdrop", "hidden_dropout")
_ATTENTION_DROPOUTS = ("attention_dropout", "attn_pdrop")
_DRAFT_LAYERS = ("num_nextn_predict_layers", "num_mtp_layers", "mtp_num_hidden_layers")
_NO_KERNEL = ("*dropout", "*_pdrop", "pretraining_tp", "router_*_coef", "router_jitter_noise", "mtp_*")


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
    activation: str = "silu"
    base: float = 10_000.0
    rotated: float = 1.0
    """The share of a head that is rotated."""
    scaling: Mapping[str, Any] | None = None
    scaling_names: Mapping[str, str] = field(default_factory=dict)
    """What the family means by a type of scaling, where that is another."""
    sections: tuple[int, ...] = ()
    interleaved_sections: bool = False


def read_decoder(
    config: Config,
    plan: Plan,
    defaults: Defaults,
    activation_key: str = "hidden_act",
    eps_key: str = "rms_norm_eps",
    context_key: str = "max_position_embeddings",
) -> Decoder:
    """A model in Llama's mould, less its attention: RMS norms, a gated MLP and no biases."""
    config.ignore("num_hidden_layers")
    depth = len(layers(config, defaults)) if config.has("num_hidden_layers") else defaults.layers
    for key in filter(config.has, _DRAFT_LAYERS):
        if config.size(key, 0, minimum=0):
            plan.lacks("verifying the draft tokens of multi-token prediction, where an engine uses it")
    return Decoder(
        config.size("hidden_size", defaults.hidden),
        config.size("vocab_size", defaults.vocab),
        config.size(context_key, defaults.context),
        Norm(config.number(eps_key, defaults.eps)),
        mlp_form(plan, config.text(activation_key, defaults.activation)),
        # A family without dense layers has no default.
        config.size("intermediate_size", defaults.inter) if defaults.inter else None,
        read_quantization(config, plan, depth),
        dropouts=read_dropouts(config, plan),
    )


def read_attention(config: Config, model: Decoder, defaults: Defaults) -> Attention:
    heads = config.size("num_attention_heads", defaults.heads)
    kv_heads = config.optional_size("num_key_value_heads", defaults.kv_heads or heads) or heads
    if heads % kv_heads:
        raise config.error("num_key_value_heads", f"{kv_heads} does not divide the {heads} attention heads")
    if config.has("head_dim") or defaults.head_dim:
        head_dim = config.size("head_dim", defaults.head_dim or 0)
    else:
        head_dim = even_heads(config, "num_attention_heads", model.hidden, heads)
    model.attention = Attention(heads, kv_heads, head_dim)
    return model.attention


def read_attention_bias(config: Config, attention: Attention, default: bool = False) -> None:
    attention.qkv_bias = attention.out_bias = config.flag("attention_bias", default)


def even_heads(config: Config, key: str, hidden: int, heads: int) -> int:
    """The head size of a model whose heads share out its width."""
    if hidden % heads:
        raise config.error(key, f"{heads} heads do not divide the hidden size of {hidden}")
    return hidden // heads


def mlp_form(plan: Plan, activation: str, gated: bool = True, bias: bool = False) -> MlpForm:
    if (kind := _ACTIVATIONS.get(activation.lower())) is None:
        plan.lacks(f"the activation {activation!r}: the MLP has only its matrix products here")
    return MlpForm(kind, {"squared": True} if activation.lower() == "relu2" else {}, gated, bias)


def read_dropouts(config: Config, plan: Plan, default: float = 0.0) -> list[float]:
    """The rates of the dropouts between layers. Only training has them."""
    config.ignore(*_NO_KERNEL)
    if not plan.train:
        return []

    def rates(keys: tuple[str, ...]) -> list[float]:
        stated = [config.number_or_zero(key, 0) for key in filter(config.has, keys)]
        return [rate for rate in stated or [default] if rate]

    if rates(_ATTENTION_DROPOUTS):
        plan.lacks("dropout inside attention")
    return rates(_DROPOUTS)


def layers(config: Config, defaults: Defaults) -> range:
    return range(config.size("num_hidden_layers", defaults.layers))


def read_layer_types(config: Config, plan: Plan, known: set[str], key: str = "layer_types") -> set[str]:
    """The types that the config lists, in their current spelling. Those that are not known are reported."""
    older = {"mamba": LINEAR, "attention": FULL}
    types = {older.get(each, each) for each in config.texts(key)}
    for other in sorted(types - known):
        plan.lacks(f"layers of the type {other}")
    return types


def read_windows(config: Config, plan: Plan, window: int | None, sliding: list[bool]) -> list[int | None]:
    """`sliding` says which layers have the window, where the config does not list their types."""
    config.ignore("sliding_window", "max_window_layers", "sliding_window_pattern")
    if types := read_layer_types(config, plan, {FULL, SLIDING}):
        sliding = [each == SLIDING for each in types]
    return [window if slides else None for slides in sorted(set(sliding))]
