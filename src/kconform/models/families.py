"""Finding a config's language model, its dtype, and the suite's function for its family."""

from __future__ import annotations

import glob
from dataclasses import dataclass

from kconform.dtypes import DTYPES, dtype_name
from kconform.errors import InputError, Place, quoted, unknown
from kconform.models.architecture import refuse_other_architecture
from kconform.models.config import Config
from kconform.models.plan import Family, Plan
from kconform.suite.discovery import Suites, failure_in

_DTYPE = "dtype|torch_dtype"
_NESTED = "text_config|llm_config|language_config"
_OTHER_TOWERS = ("vision_config", "audio_config", "audio_processor")
# What transformers and other tools write into every config, and no kernel depends on.
_BOOKKEEPING = (
    *("_*", "architectures", "auto_map", "*_version", "model_type", "*dtype", "*_token_id", "*_token_index"),
    *(
        "use_cache",
        "cache_implementation",
        "initializer_range",
        "tie_word_embeddings",
        "id2label",
        "label2id",
    ),
    *("output_*", "return_dict", "task_specific_params", "num_logits_to_keep", "unsloth_*"),
    *("chunk_size_feed_forward", "problem_type"),
)


@dataclass(frozen=True)
class Model:
    family: str
    dtype: str
    plan: Plan
    assumed: list[str]
    unread: list[str]


def plan_model(
    suites: Suites,
    config: Config,
    ranks: int = 1,
    family: str | None = None,
    dtype: str | None = None,
    train: bool = False,
) -> Model:
    text = config.section(_NESTED) if config.has(_NESTED) else config
    families, standard = _families(suites)
    plan = Plan(ranks, train=train)
    name = _family_name(config, text, family, families)
    own = (text if text.has("model_type") else config).text("model_type").lower()
    if own not in ("", name):
        plan.note(f"The config's model_type is {own}; --family has it read as {name}.")
    families[name](text, plan)
    for tower in filter(config.has, _OTHER_TOWERS):
        if config.was_read(tower):
            config.section(tower).ignore(*_BOOKKEEPING)
        else:
            plan.lacks(f"the encoder under {tower}: only the language model is read")
            config.ignore(tower)
    for each in (config, text):
        each.ignore(*_BOOKKEEPING)
    if text is not config:
        # Some releases of transformers save the language model's keys twice.
        config.ignore(*(glob.escape(key) for key, value in config.items() if (key, value) in text.items()))
    if name in standard:
        refuse_other_architecture(text, name, borrowed=own != name, better=own if own in families else None)
    chosen = _dtype(config if config.has(_DTYPE) else text, dtype, plan.default_dtype)
    return Model(name, chosen, plan, config.assumed(), sorted(config.unread()))


def _families(suites: Suites) -> tuple[dict[str, Family], set[str]]:
    """Each model type's function, and the types that the standard suite reads."""
    families: dict[str, Family] = {}
    standard: set[str] = set()
    for path in suites.modules("models").values():
        try:
            found = getattr(suites.import_module(path), "families", None)
        except Exception as error:
            raise failure_in(path, error) from error
        if not isinstance(found, dict):
            raise InputError("a model file must define `families = {MODEL_TYPE: function}`", Place(path))
        families |= found
        standard = standard.union(found) if suites.is_standard(path) else standard.difference(found)
    return families, standard


def _family_name(config: Config, text: Config, asked: str | None, families: dict[str, Family]) -> str:
    if asked:
        for name in (asked.lower(), asked.lower().replace("-", "_").replace(".", "_")):
            if name in families:
                return name
        raise InputError(f"--family: {_unknown_type('family', asked.lower(), families)}\n{_listed(families)}")
    owner = text if text.has("model_type") else config
    if (name := owner.text("model_type").lower()) in families:
        return name
    cause = _unknown_type("model type", name, families) if name else "the key is missing."
    advice = "If its layers are those of a known type, give --family TYPE."
    raise owner.error("model_type", f"{cause} {advice}\n{_listed(families)}")


def _unknown_type(what: str, name: str, families: dict[str, Family]) -> str:
    """Names that look alike are other architectures, so only a dropped letter gets a hint."""
    for known in families:
        if any(name == known[:at] + known[at + 1 :] for at, each in enumerate(known) if each.isalpha()):
            return f"unknown {what} {quoted(name)}; did you mean {known!r}?"
    return f"unknown {what} {quoted(name)}."


def _listed(families: dict[str, Family]) -> str:
    return f"Known types: {', '.join(sorted(families))}"


def _dtype(config: Config, asked: str | None, default: str) -> str:
    spelling = asked or config.text(_DTYPE, default)
    if (name := dtype_name(spelling)) and name in DTYPES:
        return name
    cause = unknown("dtype", spelling, DTYPES)
    raise InputError(f"--dtype: {cause}") if asked else config.error(_DTYPE, f"{cause}; or give --dtype")
