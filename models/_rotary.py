"""Reading the rotary tables, from `rope_parameters` or from the older `rope_theta` and `rope_scaling`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from kconform.models import Config, Plan

from ._decoder import Decoder, Rotary
from ._reading import FULL, SLIDING, Defaults

_ROPE = "rope_parameters|rope_scaling"
_ORIGINAL = "original_max_position_embeddings"
_LAST_POSITION = 1 << 24


def read_rotary(
    config: Config,
    plan: Plan,
    model: Decoder,
    defaults: Defaults,
    rope: Config | None = None,
    key: str = "rope_theta",
) -> Rotary:
    """Adds one kind of layer's tables. Old configs keep their base under `key`, beside the scaling."""
    rope = rope or config.section(_ROPE, defaults.scaling)
    rotary = model.rotary = model.rotary or Rotary(_rotated(config, model, defaults, rope))
    base = rope.number("rope_theta", 1) if rope.has("rope_theta") else config.number(key, defaults.base)
    config.ignore(key, "partial_rotary_factor", _ORIGINAL)
    rope.ignore("partial_rotary_factor", "max_position_embeddings")
    table: dict[str, Any] = {"base": base, "context": model.context}
    table |= _scaling(config, plan, rope, model.context, defaults.scaling_names)
    rotary.tables.append(table)
    if table.get("scaling") == "longrope":
        # Its other factors apply while a sequence is short.
        rotary.tables.append({**table, "context": table["original_context"]})
    if sections := _sections(rope, defaults):
        rotary.tables.append(table | sections)
    if rope.has("llama_4_scaling_beta") and rope.number_or_zero("llama_4_scaling_beta", 0):
        plan.lacks("scaling the queries by their position (llama_4_scaling_beta)")
    return rotary


def rope_by_layer_type(config: Config) -> tuple[Config, Config]:
    """The rotary settings of the full layers and of the sliding ones. Old configs scale only the first."""
    rope = config.section(_ROPE)
    return rope.section(FULL) if rope.has(f"{FULL}|{SLIDING}") else rope, rope.section(SLIDING)


def ignore_rotary(config: Config) -> None:
    """For a model without rotary positions, whose config has their keys all the same."""
    config.ignore("rope_*", "partial_rotary_factor")


def _rotated(config: Config, model: Decoder, defaults: Defaults, rope: Config) -> int:
    if model.attention is None:
        return model.latent.rope_dim if model.latent else 0
    owner = rope if rope.has("partial_rotary_factor") else config
    if defaults.rotated == 1 and not owner.has("partial_rotary_factor"):
        return model.attention.head_dim
    if (share := owner.number("partial_rotary_factor", defaults.rotated)) > 1:
        raise owner.error("partial_rotary_factor", f"must be at most 1, not {share:g}")
    return int(model.attention.head_dim * share)


def _scaling(
    config: Config, plan: Plan, rope: Config, context: int, names: Mapping[str, str]
) -> dict[str, Any]:
    # Both spellings may be there, and differ: the old one then names the position ids' layout.
    older = rope.text("type")
    kind = rope.text("rope_type") or older
    kind = names.get(kind, kind)
    if kind == "linear":
        return {"scaling": kind, "factor": rope.number("factor", 1.0)}
    if kind not in ("llama3", "yarn", "longrope"):
        if kind not in ("", "default", "mrope"):
            plan.lacks(f"{kind} scaling of the rotary frequencies: rope_table has the unscaled ones")
            rope.ignore("*")
        return {}
    original = (config if config.has(_ORIGINAL) else rope).size(_ORIGINAL, context)
    rope.ignore(_ORIGINAL)
    stretch = max(1.0, context / original)
    factor = stretch if kind == "longrope" and not rope.has("factor") else rope.number("factor", stretch)
    options = {"scaling": kind, "factor": factor, "original_context": original}
    if kind == "llama3":
        return options | {key: rope.number(key, usual) for key, usual in _LLAMA3.items()}
    if rope.has("attention_factor"):
        options["attention_factor"] = rope.number("attention_factor", 1)
    if kind == "longrope":
        rope.ignore("short_factor", "long_factor")
        plan.note("longrope's cases draw their own short_factor and long_factor.")
        return options
    options |= {key: rope.number_or_zero(key, 0) or None for key in _YARN if rope.has(key)}
    options["untruncated"] = rope.has("truncate") and not rope.flag("truncate")
    # Users add YaRN to a config in order to go beyond its max_position_embeddings.
    return options | {"context": min(max(context, int(original * factor)), _LAST_POSITION)}


_LLAMA3 = {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
_YARN = ("beta_fast", "beta_slow", "mscale", "mscale_all_dim")


def _sections(rope: Config, defaults: Defaults) -> dict[str, Any]:
    if not (lengths := rope.indices("mrope_section") or defaults.sections):
        return {}
    if len(lengths) != 3:
        raise rope.error("mrope_section", f"expected three lengths, got {len(lengths)}")
    stated = rope.has("mrope_interleaved") and rope.flag("mrope_interleaved")
    return {
        "sections": "+".join(map(str, lengths)),
        "interleaved_sections": stated or defaults.interleaved_sections,
    }
