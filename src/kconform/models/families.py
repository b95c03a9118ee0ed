"""Finding a config's language model, its dtype, and the suite's function for its family."""

from __future__ import annotations

from dataclasses import dataclass

from kconform.dtypes import DTYPES, dtype_name
from kconform.errors import InputError, Place, unknown
from kconform.models.config import Config
from kconform.models.plan import Family, Plan
from kconform.suite.discovery import Suites, failure_in

_DTYPE = "dtype|torch_dtype"
_NESTED = "text_config|llm_config|language_config"
_OTHER_TOWERS = ("vision_config", "audio_config")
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
    *("output_*", "return_dict", "task_specific_params"),
)


@dataclass(frozen=True)
class Model:
    family: str
    dtype: str
    plan: Plan
    assumed: list[str]
    unread: list[str]


def plan_model(
    suites: Suites, config: Config, ranks: int = 1, family: str | None = None, dtype: str | None = None
) -> Model:
    text = config.section(_NESTED) if config.has(_NESTED) else config
    families = _families(suites)
    plan = Plan(ranks)
    name = _family_name(config, text, family, families)
    if family and (own := text.text("model_type")) not in ("", name):
        plan.note(f"The config's model_type is {own}; --family has it read as {name}.")
    families[name](text, plan)
    for tower in filter(config.has, _OTHER_TOWERS):
        plan.lacks(f"the encoder under {tower}: only the language model is read")
    for each in (config, text):
        each.ignore(*_BOOKKEEPING, *_OTHER_TOWERS)
    chosen = _dtype(config if config.has(_DTYPE) else text, dtype)
    return Model(name, chosen, plan, config.assumed(), sorted(config.unread()))


def _families(suites: Suites) -> dict[str, Family]:
    families: dict[str, Family] = {}
    for path in suites.modules("models").values():
        try:
            found = getattr(suites.import_module(path), "families", None)
        except Exception as error:
            raise failure_in(path, error) from error
        if not isinstance(found, dict):
            raise InputError("a model file must define `families = {MODEL_TYPE: function}`", Place(path))
        families |= found
    return families


def _family_name(config: Config, text: Config, asked: str | None, families: dict[str, Family]) -> str:
    if asked:
        if asked.lower() not in families:
            raise InputError("--family: " + unknown("family", asked, sorted(families)))
        return asked.lower()
    owner = text if text.has("model_type") else config
    if (name := owner.text("model_type").lower()) in families:
        return name
    cause = unknown("model type", name, sorted(families)) if name else "the key is missing"
    raise owner.error("model_type", f"{cause}. If its layers are those of a known type, give --family TYPE")


def _dtype(config: Config, asked: str | None) -> str:
    spelling = asked or config.text(_DTYPE, "float32")
    if (name := dtype_name(spelling)) and name in DTYPES:
        return name
    cause = unknown("dtype", spelling, DTYPES)
    raise InputError(f"--dtype: {cause}") if asked else config.error(_DTYPE, f"{cause}; or give --dtype")
