"""Adding an op's entries once for each phase, and the matrix products that every part of a model has."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from kconform.models import Plan

from .._decoder import Decoder, Norm
from .._schemes import ByBlock, ByRow, Part, Quantization, Scheme

# Few tokens, since the float64 reference of a full-size layer runs on the host.
_PROMPT, SEQUENCES = 48, 4
# Keys in the cache. Several pages, with the last one part full.
CACHED = 300
LONG_PROMPT = 2048

Sizes = dict[str, Any]


@dataclass
class Writer:
    plan: Plan
    phases: dict[str, tuple[int, int]]
    """The sequences of each phase, and their length."""
    quantization: Quantization = field(default_factory=Quantization)
    transposed_weights: bool = False
    _quantized: dict[Scheme, dict[Part, None]] = field(default_factory=dict)

    @property
    def prompt(self) -> int:
        return self.phases["prefill"][1]

    def tokens(self) -> dict[str, int]:
        return {phase: batch * seq for phase, (batch, seq) in self.phases.items()}

    def add(self, op: str, name: str, phase: str, sizes: Sizes, **fields: Any) -> None:
        self.plan.add(op, f"{name}_{phase}".lstrip("_"), sizes, **fields)

    def by_sequence(self, op: str, name: str, sizes: Sizes, **fields: Any) -> None:
        for phase, (batch, seq) in self.phases.items():
            self.add(op, name, phase, {"batch": batch, "seq": seq, **sizes}, **fields)

    def by_token(self, op: str, name: str, sizes: Sizes, axis: str = "tokens", **fields: Any) -> None:
        for phase, tokens in self.tokens().items():
            self.add(op, name, phase, {axis: tokens, **sizes}, **fields)

    def elementwise(self, op: str, fn: str, name: str, width: int, **params: Any) -> None:
        self.by_token(op, name, {"d1": width}, "d0", params={"fn": fn, "rank": 2, **params})

    def sigmoid_gate(self, name: str, width: int, by_token: bool = False) -> None:
        self.elementwise("unary", "sigmoid", name, 1 if by_token else width)
        self.elementwise("binary", "mul", name, width, b_along="d0" if by_token else None)

    def norm(self, name: str, width: int, norm: Norm) -> None:
        op, offset = ("layer_norm", None) if norm.centred else ("rms_norm", norm.weight_offset)
        self.by_sequence(op, name, {"hidden": width}, params={"eps": norm.eps, "weight_offset": offset})

    def by_head(self, op: str, name: str, heads: int | list[int], width: int, **params: Any) -> None:
        for phase, tokens in self.tokens().items():
            self.add(op, name, phase, {"batch": tokens, "seq": heads, "hidden": width}, params=params)

    def linear(
        self, name: str, fan_in: int, fan_out: int | list[int], bias: bool = False, **fields: Any
    ) -> None:
        layouts = {"weight": ["contiguous", "transposed"]} if self.transposed_weights else None
        sizes = {"in_features": fan_in, "out_features": fan_out}
        self.by_sequence("linear", name, sizes, params={"bias": bias}, layouts=layouts, **fields)

    def projection(
        self,
        part: Part | None,
        name: str,
        fan_in: int,
        fan_out: int | list[int],
        bias: bool = False,
        **fields: Any,
    ) -> None:
        """A product that a checkpoint may hold quantised. Few do so in every layer, so it has both forms."""
        self.linear(name, fan_in, fan_out, bias, **fields)
        for scheme in self.schemes(part):
            self.quantized(scheme, name, fan_in, fan_out, bias, **fields)

    def schemes(self, part: Part | None) -> list[Scheme]:
        if part is None:
            return []
        for scheme in (schemes := self.quantization.schemes.get(part, [])):
            self._quantized.setdefault(scheme, {})[part] = None
        return schemes

    def quantized(
        self, scheme: Scheme, name: str, fan_in: int, fan_out: int | list[int], bias: bool, **fields: Any
    ) -> None:
        sizes: Sizes = {"in_features": fan_in, "out_features": fan_out}
        params: dict[str, Any]
        if isinstance(scheme, ByRow):
            self.by_sequence("quantize", name, {"hidden": fan_in}, params={"to": scheme.codes})
            op, params = "scaled_linear", {"format": scheme.codes}
        elif isinstance(scheme, ByBlock):
            is_nvfp4 = scheme.format == "nvfp4"
            # About what calibration gives for data with a spread of 1.
            params = {"round_up": scheme.pow2_scales, "global_scale": 0.002 if is_nvfp4 else None}
            self.by_token(
                "block_quantize", name, {"hidden": fan_in}, params={"format": scheme.format, **params}
            )
            op = "block_scaled_linear"
            params = {"format": scheme.format, "pow2_scales": scheme.pow2_scales, "global_scale": is_nvfp4}
        else:
            sizes["group_size"] = scheme.group or fan_in
            op, params = "weight_only_linear", {"format": scheme.format, "zeros": scheme.zeros}
        self.by_token(op, name, sizes, params={**params, "bias": bias}, **fields)

    def note_quantization(self) -> None:
        for scheme, parts in self._quantized.items():
            self.plan.note(f"These parts also have cases with {scheme}: {', '.join(parts)}.")


def decoder_writer(model: Decoder, plan: Plan) -> Writer:
    phases = {"prefill": (1, min(_PROMPT, model.context)), "decode": (SEQUENCES, 1)}
    return Writer(plan, phases, model.quantization, model.transposed_weights)


def shared_or_copied(plan: Plan, count: int, what: str) -> int:
    """A rank's part of things that several ranks may have a copy of."""
    if count < plan.ranks and plan.ranks % count == 0:
        plan.note(f"{plan.ranks} ranks outnumber the {count} {what}, so each rank has a copy of one.")
        return 1
    return plan.share(count, what)
