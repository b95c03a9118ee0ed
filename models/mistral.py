"""Mistral, Ministral and Mixtral."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._decoder import Decoder, Experts
from ._reading import Defaults, read_attention, read_decoder, read_windows
from ._rotary import read_rotary
from ._routers import read_experts

_MISTRAL = Defaults(4096, 14336, heads=32, kv_heads=8, vocab=32000, context=131072)
_MIXTRAL = replace(_MISTRAL, eps=1e-5, base=1e6)
_YARN = {
    "rope_type": "yarn",
    "factor": 16.0,
    "original_max_position_embeddings": 16384,
    "beta_fast": 32.0,
    "beta_slow": 1.0,
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
    "llama_4_scaling_beta": 0.1,
}
_MINISTRAL3 = replace(_MIXTRAL, vocab=131072, context=262144, head_dim=128, scaling=_YARN)


def _read(config: Config, plan: Plan, defaults: Defaults, window: int | None) -> Decoder:
    model = read_decoder(config, plan, defaults)
    attention = read_attention(config, model, defaults)
    read_rotary(config, plan, model, defaults)
    attention.windows = read_windows(config, plan, config.optional_size("sliding_window", window), [True])
    return model


def dense(defaults: Defaults, window: int | None, config: Config, plan: Plan) -> None:
    add_cases(_read(config, plan, defaults, window), plan)


def mixtral(config: Config, plan: Plan) -> None:
    model = _read(config, plan, _MIXTRAL, None)
    model.experts = Experts(*read_experts(config, 8, 2), model.inter or 0, renormalize=True)
    model.inter = None
    add_cases(model, plan)


families: dict[str, Family] = {
    **dict.fromkeys(("mistral", "ministral"), partial(dense, _MISTRAL, 4096)),
    "ministral3": partial(dense, _MINISTRAL3, None),
    "mixtral": mixtral,
}
