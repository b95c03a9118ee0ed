"""Reading `quantization_config`, as each tool that quantises a checkpoint writes it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from kconform.models import Config, Plan

from ._module_names import PARTS, ModuleNames
from ._schemes import ByBlock, ByRow, Part, Quantization, Scheme, WeightsOnly

_KEY = "quantization_config|compression_config"
_SKIPPED = ("ignore", "modules_to_not_convert", "ignored_layers", "exclude_modules")
_FP8 = "float8_e4m3fn"
_BLOCK = [128, 128]
_BLOCK_FORMATS: dict[tuple[str, int | None], str] = {
    ("float4", 16): "nvfp4",
    ("float4", 32): "mxfp4",
    ("float8", 32): "mxfp8",
}
_ALGORITHMS: dict[str, Scheme] = {
    "NVFP4": ByBlock("nvfp4"),
    "NVFP4_AWQ": ByBlock("nvfp4"),
    "MXFP4": ByBlock("mxfp4"),
    "MXFP8": ByBlock("mxfp8"),
    "W4A16_MXFP4": WeightsOnly("mxfp4", 32),
    "FP8_BLOCK_SCALES": ByBlock("fp8"),
    "FP8_PB_WO": ByBlock("fp8"),
    "FP8_PER_CHANNEL_PER_TOKEN": ByRow(_FP8),
    "W8A8_SQ_PER_CHANNEL_PER_TOKEN_PLUGIN": ByRow("int8"),
}


@dataclass
class _Rule:
    scheme: Scheme | None
    """None where no op has it."""
    targets: list[str] = field(default_factory=list)
    """The modules that have it. With none, all but the head."""


def read_quantization(config: Config, plan: Plan, layers: int) -> Quantization:
    if (settings := _settings(config, plan)) is None:
        return Quantization()
    names = [name for key in _SKIPPED for name in settings.texts(key)]
    skipped = ModuleNames(settings, "|".join(_SKIPPED), names, layers)
    found = Quantization(fp8_cache=_has_fp8_cache(settings, plan))
    for rule in _rules(settings, plan):
        for part in _targets(settings, rule, layers):
            if (
                rule.scheme
                and rule.scheme not in found.schemes.get(part, ())
                and not skipped.in_every_layer(part)
            ):
                found.schemes.setdefault(part, []).append(rule.scheme)
    return found


def _settings(config: Config, plan: Plan) -> Config | None:
    owners = [each for each in (config, config.outermost()) if each.has(_KEY)]
    for owner in owners:
        owner.ignore(*_KEY.split("|"))
    if owners:
        return owners[0].section(_KEY)
    # NVIDIA's earlier checkpoints say nothing in config.json.
    if beside := config.beside("hf_quant_config.json"):
        plan.note("The quantisation is that of hf_quant_config.json, beside the config.")
        return beside.section("quantization") if beside.has("quantization") else beside
    return None


def _targets(settings: Config, rule: _Rule, layers: int) -> list[Part]:
    if "Linear" in rule.targets:
        return list(PARTS)
    names = ModuleNames(settings, "config_groups|quantized_layers", rule.targets, layers)
    # Too many cases do less harm than too few, so names that fit no part stand for all.
    return [part for part in PARTS if names.in_any_layer(part)] or [part for part in PARTS if part != "head"]


def _rules(settings: Config, plan: Plan) -> Iterator[_Rule]:
    method = settings.text("quant_method").lower()
    if settings.has("quant_algo"):
        yield from _modelopt(settings, plan)
    elif settings.has("config_groups"):
        groups = settings.section("config_groups")
        yield from (_compressed_group(groups.section(name), plan) for name in groups.keys())  # noqa: SIM118
    elif method in _METHODS:
        yield _METHODS[method](settings, plan)
        if settings.has("lm_head") and settings.flag("lm_head"):
            yield _Rule(_METHODS[method](settings, plan).scheme, ["lm_head"])
    elif not settings.has("kv_cache_scheme|kv_cache_quant_algo"):
        _lacks(plan, f"this {method or 'unnamed'} quantisation")
    if settings.section("sparsity_config").text("format") not in ("", "dense"):
        plan.lacks("products with sparse weights (sparsity_config)")
    if settings.section("transform_config").keys():
        plan.lacks("the rotations around the quantised products (transform_config)")


def _lacks(plan: Plan, what: str) -> None:
    plan.lacks(f"{what}: its layers have the cases of the model before quantisation")


def _integers(plan: Plan, bits: int, group: int | None, zeros: bool) -> Scheme | None:
    if bits in (4, 8):
        return WeightsOnly(f"int{bits}", group, zeros)
    _lacks(plan, f"integer weights of {bits} bits")
    return None


def _group(settings: Config) -> int | None:
    """-1 stands for a whole row."""
    group = settings.size("group_size|q_group_size", 128, minimum=-1)
    return group if group > 0 else None


def _awq(settings: Config, plan: Plan) -> _Rule:
    bits, zeros = settings.size("bits|w_bit", 4), settings.flag("zero_point", True)
    return _Rule(_integers(plan, bits, _group(settings), zeros))


def _gptq(settings: Config, plan: Plan) -> _Rule:
    group = _group(settings)
    if group and settings.has("desc_act") and settings.flag("desc_act"):
        plan.lacks("groups of scattered channels (desc_act): the cases have consecutive ones")
    if not settings.text("data_type").startswith("int") and settings.has("data_type"):
        _lacks(plan, f"weights of the type {settings.text('data_type')}")
        return _Rule(None)
    return _Rule(_integers(plan, settings.size("bits", 4), group, not settings.flag("sym", True)))


def _one_scale(plan: Plan, codes: str) -> Scheme:
    plan.lacks("quantising with one stored scale for a whole tensor: the cases have a scale for each row")
    return ByRow(codes)


def _fp8_blocks(plan: Plan, block: list[int], pow2_scales: bool = False) -> Scheme | None:
    if block == _BLOCK:
        return ByBlock("fp8", pow2_scales)
    _lacks(plan, f"fp8 in blocks of {' x '.join(map(str, block))}")
    return None


def _fp8(settings: Config, plan: Plan) -> _Rule:
    if settings.text("expert_dtype") not in ("", "fp8"):
        plan.lacks(f"experts in {settings.text('expert_dtype')} with fp8 inputs (expert_dtype)")
    if block := settings.indices("weight_block_size"):
        return _Rule(_fp8_blocks(plan, block, settings.text("scale_fmt") == "ue8m0"))
    return _Rule(_one_scale(plan, _FP8))


_METHODS: dict[str, Callable[[Config, Plan], _Rule]] = {
    **dict.fromkeys(("awq", "awq_marlin"), _awq),
    **dict.fromkeys(("gptq", "gptq_marlin", "auto-round"), _gptq),
    "fp8": _fp8,
    "fbgemm_fp8": lambda settings, plan: _Rule(ByRow(_FP8)),
    "mxfp4": lambda settings, plan: _Rule(WeightsOnly("mxfp4", 32)),
    "mxfp8": lambda settings, plan: _Rule(ByBlock("mxfp8")),
    **dict.fromkeys(("nvfp4", "modelopt_fp4"), lambda settings, plan: _Rule(ByBlock("nvfp4"))),
}


def _modelopt(settings: Config, plan: Plan) -> Iterator[_Rule]:
    if settings.text("quant_algo").upper() != "MIXED_PRECISION":
        yield _Rule(_algorithm(settings, plan))
        return
    modules, targets = settings.section("quantized_layers"), dict[Scheme | None, list[str]]()
    for name in modules.keys():  # noqa: SIM118
        targets.setdefault(_algorithm(modules.section(name), plan), []).append(name)
    if not targets:
        _lacks(plan, "a mixed quantisation with no quantized_layers")
    yield from (_Rule(scheme, names) for scheme, names in targets.items())


def _algorithm(settings: Config, plan: Plan) -> Scheme | None:
    name = settings.text("quant_algo").upper()
    if name == "FP8":
        return _one_scale(plan, _FP8)
    if name == "W4A16_AWQ":
        return WeightsOnly("int4", _group(settings), settings.flag("has_zero_point"))
    if name not in _ALGORITHMS:
        _lacks(plan, f"the quantisation {name}")
    return _ALGORITHMS.get(name)


@dataclass(frozen=True)
class _Codes:
    """One operand, in the terms of compressed-tensors."""

    kind: str
    strategy: str
    group: int | None
    symmetric: bool

    def __str__(self) -> str:
        return f"{self.kind} by {self.strategy}"


def _codes(operand: Config) -> _Codes:
    group = _group(operand) if operand.has("group_size") else None
    kind = f"{operand.text('type', 'int').lower()}{operand.size('num_bits', 8)}"
    strategy = operand.text("strategy").lower() or ("group" if group else "tensor")
    return _Codes(kind, strategy, group, not operand.has("symmetric") or operand.flag("symmetric"))


def _compressed_group(group: Config, plan: Plan) -> _Rule:
    stored = group.section("weights")
    weights = _codes(stored)
    inputs = _codes(group.section("input_activations")) if group.has("input_activations") else None
    if weights.group and stored.text("actorder") in ("true", "group"):
        plan.lacks("groups of scattered channels (actorder): the cases have consecutive ones")
    return _Rule(_compressed_scheme(plan, weights, inputs, stored), group.texts("targets"))


def _compressed_scheme(plan: Plan, weights: _Codes, inputs: _Codes | None, stored: Config) -> Scheme | None:
    form = (weights.kind, weights.group)
    if inputs is None:
        if weights.kind.startswith("int") and weights.strategy in ("group", "channel"):
            return _integers(plan, int(weights.kind[3:]), weights.group, not weights.symmetric)
        if form == ("float4", 32):
            return WeightsOnly("mxfp4", 32)
    elif inputs.kind == weights.kind:
        if weights.kind == "float8" and weights.strategy == "block":
            block = stored.raw("block_structure")
            sides = block.split("x") if isinstance(block, str) else None
            is_usual = sides == list(map(str, _BLOCK))
            return _fp8_blocks(plan, _BLOCK if is_usual else stored.indices("block_structure"))
        if format := _BLOCK_FORMATS.get(form):
            return ByBlock(format)
        codes = {"int8": "int8", "float8": _FP8}.get(weights.kind)
        if codes and weights.strategy in ("channel", "tensor") and inputs.strategy in ("token", "tensor"):
            if not (weights.symmetric and inputs.symmetric):
                plan.lacks("zero points in 8-bit products: the cases are symmetric")
            return ByRow(codes) if inputs.strategy == "token" else _one_scale(plan, codes)
    _lacks(
        plan, f"weights in {weights}, with inputs {f'in {inputs}' if inputs else 'that are not quantised'}"
    )
    return None


def _has_fp8_cache(settings: Config, plan: Plan) -> bool:
    if isinstance(settings.raw("kv_cache_scheme"), dict):
        codes = _codes(settings.section("kv_cache_scheme"))
        name = "FP8" if (codes.kind, codes.strategy) == ("float8", "tensor") else str(codes)
    else:
        name = settings.text("kv_cache_scheme") or settings.text("kv_cache_quant_algo")
    if name.upper() not in ("", "FP8", "AUTO", "NONE"):
        plan.lacks(f"a KV cache in {name}")
    return name.upper() == "FP8"
