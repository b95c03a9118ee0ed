"""Phi-3, Phi-3.5-mini and Phi-4, whose checkpoints hold joined projections."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._reading import Defaults, read_attention, read_decoder, read_windows
from ._rotary import read_rotary

_EARLY_NAMES = dict.fromkeys(("su", "yarn"), "longrope")
_PHI3 = Defaults(3072, 8192, 32, None, vocab=32064, context=4096, eps=1e-5, scaling_names=_EARLY_NAMES)
_PHI4_MULTIMODAL = replace(_PHI3, kv_heads=8, vocab=200064, context=131072)


def phi(defaults: Defaults, config: Config, plan: Plan) -> None:
    model = read_decoder(config, plan, defaults)
    attention = read_attention(config, model, defaults)
    attention.fused_only = model.mlp.joined = True
    window = config.optional_size("sliding_window") if config.has("sliding_window") else None
    attention.windows = read_windows(config, plan, window, [True])
    read_rotary(config, plan, model, defaults)
    for key in filter(config.has, ("vision_lora", "speech_lora")):
        plan.lacks("the low-rank adapters for images and speech")
        config.ignore(key, "embd_layer")
    # Left over from training.
    config.ignore("full_attn_mod", "interpolate_factor")
    add_cases(model, plan)


families: dict[str, Family] = {
    "phi3": partial(phi, _PHI3),
    **dict.fromkeys(("phi4mm", "phi4_multimodal"), partial(phi, _PHI4_MULTIMODAL)),
}
