"""Models with latent attention: DeepSeek-V2 to V3.2, Kimi K2, Kimi Linear and the later GLMs."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._decoder import Decoder, DeltaRule, Indexer, LatentAttention
from ._reading import FULL, LINEAR, Defaults, layers, read_decoder, read_layer_types
from ._rotary import ignore_rotary, read_rotary
from ._routers import RouterDefaults, add_experts_after_dense_layers


@dataclass(frozen=True)
class _Defaults:
    model: Defaults
    router: RouterDefaults
    q_rank: int | None = 1536
    plain_dim: int = 128
    v_dim: int = 128
    indexer: Indexer | None = None


_V2 = _Defaults(
    Defaults(4096, 11008, heads=32, kv_heads=None, vocab=102400, context=2048),
    RouterDefaults(64, 6, 1407, 1.0, 0, shared=2, score="softmax", method="greedy", renormalize=False),
)
_V3 = _Defaults(
    Defaults(7168, 18432, heads=128, kv_heads=None, vocab=129280, context=4096, layers=61),
    RouterDefaults(256, 8, 2048, factor=2.5, dense_layers=3, groups=8, top_groups=4),
)
_V32 = replace(
    _V3, model=replace(_V3.model, context=163840), indexer=Indexer(64, 128, 2048, interleaved=False)
)
_GLM_LITE = _Defaults(
    Defaults(2048, 10240, heads=20, kv_heads=None, vocab=154880, context=202752, layers=47, eps=1e-5),
    RouterDefaults(64, 4, 1536, factor=1.8),
    q_rank=768,
    plain_dim=192,
    v_dim=256,
)
_GLM_SPARSE = replace(
    _GLM_LITE,
    model=replace(_GLM_LITE.model, hidden=6144, inter=12288, heads=64, layers=78),
    router=RouterDefaults(256, 8, 2048, factor=2.5, dense_layers=3),
    q_rank=2048,
    indexer=Indexer(32, 128, 2048, interleaved=True),
)
_KIMI_LINEAR = _Defaults(
    Defaults(2304, 9216, heads=32, kv_heads=None, vocab=163840, context=1 << 20, layers=27, eps=1e-5),
    RouterDefaults(256, 8, 1024, factor=2.446),
    q_rank=None,
)


def _read(
    config: Config, plan: Plan, defaults: _Defaults, context_key: str
) -> tuple[Decoder, LatentAttention]:
    model = read_decoder(config, plan, defaults.model, context_key=context_key)
    add_experts_after_dense_layers(config, plan, model, defaults.router, layers(config, defaults.model))
    if config.has("mlp_bias"):
        model.mlp.bias = config.flag("mlp_bias")
    # These follow from the keys below.
    config.ignore("num_key_value_heads", "head_dim", "qk_head_dim")
    plain, rotated = config.size("qk_nope_head_dim", defaults.plain_dim), config.size("qk_rope_head_dim", 64)
    model.latent = LatentAttention(
        config.size("num_attention_heads", defaults.model.heads),
        config.optional_size("q_lora_rank", defaults.q_rank, minimum=0) or None,
        config.size("kv_lora_rank", 512),
        plain,
        rotated,
        config.size("v_head_dim", defaults.v_dim),
        scale=(plain + rotated) ** -0.5,
        bias=config.flag("attention_bias"),
    )
    return model, model.latent


def _rotate(config: Config, plan: Plan, model: Decoder, latent: LatentAttention, defaults: _Defaults) -> None:
    rotary = read_rotary(config, plan, model, defaults.model)
    rotary.interleaved = not config.has("rope_interleave") or config.flag("rope_interleave")
    # YaRN's correction applies to the channels that are not rotated too, so it goes into the scale.
    if strength := (table := rotary.tables[0]).get("mscale_all_dim"):
        latent.scale *= (1 + 0.1 * strength * math.log(max(1, table["factor"]))) ** 2


def deepseek(defaults: _Defaults, config: Config, plan: Plan) -> None:
    model, latent = _read(config, plan, defaults, "max_position_embeddings")
    _rotate(config, plan, model, latent, defaults)
    read_layer_types(config, plan, {FULL, "indexed_attention", "deepseek_sparse_attention"})
    if usual := defaults.indexer or (_V32.indexer if config.has("index_topk") else None):
        key = "indexer_rope_interleave"
        latent.indexer = Indexer(
            config.size("index_n_heads", usual.heads),
            config.size("index_head_dim", usual.head_dim),
            config.size("index_topk", usual.top),
            config.flag(key) if config.has(key) else usual.interleaved,
        )
        # Some layers take over the keys that an earlier one chose.
        config.ignore("indexer_types", "index_topk_*", "index_skip_topk_offset")
    add_cases(model, plan)


def kimi_linear(config: Config, plan: Plan) -> None:
    model, latent = _read(config, plan, _KIMI_LINEAR, "model_max_length|max_position_embeddings")
    if config.has("mla_use_nope") and not config.flag("mla_use_nope"):
        _rotate(config, plan, model, latent, _KIMI_LINEAR)
    ignore_rotary(config)
    older = config.section("linear_attn_config")

    def size(old_key: str, key: str, default: int) -> int:
        config.ignore(key)
        return older.size(old_key, default) if older.has(old_key) else config.size(key, default)

    heads, dim = size("num_heads", "linear_num_heads", 32), size("head_dim", "linear_head_dim", 128)
    width = size("short_conv_kernel_size", "linear_conv_kernel_dim", 4)
    listed = {
        kind for kind, key in ((FULL, "full_attn_layers"), (LINEAR, "kda_layers")) if older.indices(key)
    }
    usual = {FULL if layer and layer % 4 == 0 else LINEAR for layer in layers(config, _KIMI_LINEAR.model)}
    types = read_layer_types(config, plan, {FULL, LINEAR}) or listed or usual
    if LINEAR in types:
        model.recurrent = DeltaRule(heads, heads, dim, dim, width, per_channel=True)
    if FULL not in types:
        model.latent = model.rotary = None
    add_cases(model, plan)


families: dict[str, Family] = {
    "deepseek_v2": partial(deepseek, _V2),
    **dict.fromkeys(("deepseek_v3", "kimi_k2"), partial(deepseek, _V3)),
    "deepseek_v32": partial(deepseek, _V32),
    "glm4_moe_lite": partial(deepseek, _GLM_LITE),
    "glm_moe_dsa": partial(deepseek, _GLM_SPARSE),
    "kimi_linear": kimi_linear,
}
