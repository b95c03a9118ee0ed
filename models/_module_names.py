"""Which parts of a model a quantisation's lists of modules name."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Iterator

from kconform.models import Config

from ._schemes import Part

# A part goes by its last matrix, in each spelling that checkpoints have.
_IN_A_LAYER: dict[Part, tuple[str, ...]] = {
    "attention": ("self_attn.o_proj", "mixer.o_proj", "attn.c_proj", "self_attention.dense"),
    "recurrent": ("linear_attn.out_proj", "mixer.out_proj", "mamba.out_proj"),
    "mlp": (
        *("mlp.down_proj", "feed_forward.down_proj", "mixer.down_proj", "shared_mlp.output_linear"),
        *("mlp.c_proj", "mlp.dense_4h_to_h"),
    ),
    "shared_expert": (
        *("mlp.shared_experts.down_proj", "mlp.shared_expert.down_proj", "mixer.shared_experts.down_proj"),
        *("feed_forward.shared_expert.down_proj", "block_sparse_moe.shared_experts.down_proj"),
    ),
    "experts": (
        *("mlp.experts.0.down_proj", "feed_forward.experts.0.down_proj", "mixer.experts.0.down_proj"),
        "block_sparse_moe.experts.0.w2",
    ),
}
_IN_ITS_PLACE: dict[Part, Part] = {
    "mlp": "shared_expert",
    "shared_expert": "mlp",
    "attention": "recurrent",
    "recurrent": "attention",
}
_ROOTS = ("model", "model.language_model", "language_model.model", "backbone")
# Enough to tell a rule for all layers from a list of a few, and to reach each kind of layer.
_MOST_LAYERS = 128
PARTS: tuple[Part, ...] = (*_IN_A_LAYER, "head")


class ModuleNames:
    """Whole or partial names, globs, and regular expressions after `re:`."""

    def __init__(self, owner: Config, key: str, names: Iterable[str], layers: int) -> None:
        self._layers = range(min(layers, _MOST_LAYERS))
        self._plain: set[str] = set()
        self._patterns: list[re.Pattern[str]] = []
        for name in names:
            if name.startswith("re:"):
                try:
                    self._patterns.append(re.compile(name[3:]))
                except re.error as error:
                    raise owner.error(key, f"{name!r} is no regular expression: {error}") from None
            elif "*" in name:
                self._patterns.append(re.compile(fnmatch.translate(f"*{name}*")))
            else:
                self._plain.add(name.strip("."))

    def in_any_layer(self, part: Part) -> bool:
        return any(self._by_layer(part))

    def in_every_layer(self, part: Part) -> bool:
        """A list of whole names has only the modules that exist, and a layer has one part or the other."""
        own = list(self._by_layer(part))
        others = self._by_layer(_IN_ITS_PLACE[part]) if part in _IN_ITS_PLACE else own
        return any(own) and all(mine or other for mine, other in zip(own, others, strict=True))

    def _by_layer(self, part: Part) -> Iterator[bool]:
        if part == "head":
            yield self._has("lm_head") or self._has("language_model.lm_head")
            return
        for layer in self._layers:
            yield any(
                self._has(f"{root}.layers.{layer}.{end}") for root in _ROOTS for end in _IN_A_LAYER[part]
            )

    def _has(self, module: str) -> bool:
        words = module.split(".")
        runs = (".".join(words[start:end]) for end in range(len(words) + 1) for start in range(end))
        return not self._plain.isdisjoint(runs) or any(each.match(module) for each in self._patterns)
