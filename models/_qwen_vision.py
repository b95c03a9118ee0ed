"""The vision encoders of the Qwen-VL models and of Qwen3.5."""

from __future__ import annotations

from kconform.models import Config, Plan

from ._cases import add_encoder_cases
from ._decoder import Encoder, MlpForm, Norm
from ._reading import even_heads, mlp_form

_EPS = 1e-6
_HEADS = "num_heads|num_attention_heads"


def add_vision(config: Config, plan: Plan) -> None:
    """The outer model_type decides, since other models put Qwen's decoder behind their own encoder."""
    outer = config.outermost()
    if outer.has("vision_config") and (read := _ENCODERS.get(outer.text("model_type").lower())):
        add_encoder_cases(read(outer.section("vision_config"), plan), plan)


def _read(vision: Config, hidden: int, inter: int, out: int, mlp: MlpForm, patch: int) -> Encoder:
    vision.ignore("depth", "num_hidden_layers", "spatial_patch_size", "tokens_per_second")
    heads = vision.size(_HEADS, 16)
    even_heads(vision, _HEADS, hidden, heads)
    rope = vision.section("rope_parameters")
    rope.ignore("rope_type")
    return Encoder(
        hidden, heads, inter, out, Norm(_EPS, centred=not mlp.gated), mlp,
        channels=vision.size("in_channels|in_chans", 3),
        frames=vision.size("temporal_patch_size", 2),
        patch=vision.size("patch_size", patch),
        merge=vision.size("spatial_merge_size", 2),
        rope_base=rope.number("rope_theta", 1) if rope.has("rope_theta") else 10_000.0,
    )  # fmt: skip


def _qwen2(vision: Config, plan: Plan) -> Encoder:
    hidden = vision.size("embed_dim", 1280)
    inter = int(hidden * vision.number("mlp_ratio", 4))
    mlp = mlp_form(plan, vision.text("hidden_act", "quick_gelu"), gated=False, bias=True)
    return _read(vision, hidden, inter, vision.size("hidden_size", 3584), mlp, 14)


def _qwen2_5(vision: Config, plan: Plan) -> Encoder:
    hidden, inter = vision.size("hidden_size", 3584), vision.size("intermediate_size", 3420)
    mlp = mlp_form(plan, vision.text("hidden_act", "silu"), bias=True)
    encoder = _read(vision, hidden, inter, vision.size("out_hidden_size", 3584), mlp, 14)
    encoder.window = max(1, vision.size("window_size", 112) // encoder.patch)
    vision.ignore("fullatt_block_indexes")
    return encoder


def _qwen3_5(vision: Config, plan: Plan) -> Encoder:
    hidden, inter = vision.size("hidden_size", 1152), vision.size("intermediate_size", 4304)
    mlp = mlp_form(plan, vision.text("hidden_act", "gelu_pytorch_tanh"), gated=False, bias=True)
    encoder = _read(vision, hidden, inter, vision.size("out_hidden_size", 3584), mlp, 16)
    encoder.patch_bias, encoder.positions = True, vision.size("num_position_embeddings", 2304)
    return encoder


def _qwen3(vision: Config, plan: Plan) -> Encoder:
    encoder, key = _qwen3_5(vision, plan), "deepstack_visual_indexes"
    encoder.norms_merged = not vision.has(key) or bool(vision.indices(key))
    return encoder


_ENCODERS = {
    "qwen2_vl": _qwen2,
    "qwen2_5_vl": _qwen2_5,
    **dict.fromkeys(("qwen3_vl", "qwen3_vl_moe"), _qwen3),
    **dict.fromkeys(("qwen3_5", "qwen3_5_moe"), _qwen3_5),
}
