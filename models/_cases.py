"""The cases that a decoder calls for, on one tensor-parallel rank."""

from __future__ import annotations

import math
from typing import Any

from kconform.models import Plan

from ._decoder import Decoder, Experts

# Few tokens, since the float64 reference of a full-size layer runs on the host.
_PROMPT, _SEQUENCES = 48, 4
# Keys in the cache. Several pages, with the last one part full.
_CACHED = 300
_LONG_PROMPT = 2048
_PAGES = [16, 256]


def add_cases(model: Decoder, plan: Plan) -> None:
    plan.lacks("the embedding look-up, and sampling from the probabilities")
    cases = _Cases(model, plan)
    cases.norms()
    cases.attention_projections()
    cases.positions()
    cases.attention()
    if model.inter:
        cases.mlp("mlp", model.inter)
    if model.experts:
        cases.experts(model.experts)
    cases.head()
    if plan.ranks > 1:
        cases.collectives()


class _Cases:
    def __init__(self, model: Decoder, plan: Plan) -> None:
        self._model, self._plan = model, plan
        self._prompt = min(_PROMPT, model.context)
        self._phases = {"prefill": (1, self._prompt), "decode": (_SEQUENCES, 1)}
        self._heads = plan.share(model.attention.heads, "attention heads")
        kv_heads = model.attention.kv_heads
        if kv_heads < plan.ranks and plan.ranks % kv_heads == 0:
            plan.note(
                f"{plan.ranks} ranks outnumber the {kv_heads} KV heads, so each rank has a copy of one."
            )
            kv_heads = plan.ranks
        self._kv_heads = self._plan.share(kv_heads, "KV heads")

    def norms(self) -> None:
        model, attention = self._model, self._model.attention
        for op in ["layer_norm"] if model.layer_norm else ["rms_norm", "add_rms_norm"]:
            self._by_sequence(op, "", {"hidden": model.hidden}, eps=model.eps)
        for phase, tokens in self._tokens().items() if attention.qk_norm else ():
            shapes = {"batch": tokens, "seq": [self._heads, self._kv_heads], "hidden": attention.head_dim}
            self._plan.add("rms_norm", f"qk_{phase}", shapes, params={"eps": model.eps})

    def attention_projections(self) -> None:
        hidden, attention = self._model.hidden, self._model.attention
        queries, keys = self._heads * attention.head_dim, self._kv_heads * attention.head_dim
        # Serving engines join the three matrices that a checkpoint holds apart.
        widths = [*([] if attention.fused_only else [queries, keys]), queries + 2 * keys]
        self._projection("qkv", hidden, widths, attention.qkv_bias)
        if queries != hidden or hidden not in widths or attention.qkv_bias != attention.out_bias:
            self._projection("out", queries, hidden, attention.out_bias)

    def positions(self) -> None:
        if (rotary := self._model.rotary) is None:
            return
        sizes = {"heads": [self._heads, self._kv_heads], "head_dim": self._model.attention.head_dim}
        sizes |= {"rotary_dim": rotary.dim} if rotary.dim != sizes["head_dim"] else {}
        self._by_sequence("rope", "", sizes, interleaved=rotary.interleaved, batched_tables=True)
        params = {"base": rotary.bases, "context": self._model.context}
        self._plan.add("rope_table", "context", {"tokens": _CACHED, "dim": rotary.dim}, params=params)

    def attention(self) -> None:
        attention, plan, context = self._model.attention, self._plan, self._model.context
        heads: dict[str, Any] = {
            "heads": self._heads,
            "kv_heads": self._kv_heads,
            "head_dim": attention.head_dim,
        }
        scores: dict[str, Any] = {
            "scale": attention.scales,
            "softcap": attention.softcap,
            "alibi": attention.alibi,
        }
        if attention.alibi and plan.ranks > 1:
            plan.note(
                f"The ALiBi slopes are those of {self._heads} heads, not a rank's slice of the model's."
            )
        prompt = min(_CACHED, context)
        for window in attention.windows:
            kind = "sliding_" if window else ""
            decode = {**scores, "window_left": window and window - 1}
            prefill = {"causal": True, **decode}
            # A window changes nothing until the sequence outgrows it.
            cached = min(context, _CACHED + (window or 0))
            chunk = {"batch": 1, **heads, "seq_q": self._prompt}
            plan.add("attention", f"{kind}prefill", {"batch": 1, **heads, "seq_q": prompt}, params=prefill)
            plan.add("attention", f"{kind}chunked_prefill", {**chunk, "seq_k": cached}, params=prefill)
            plan.add("attention", f"{kind}decode", {**chunk, "seq_q": 1, "seq_k": cached}, params=prefill)
            plan.add(
                "attention_varlen",
                f"{kind}prefill",
                {"sequences": 3, **heads, "seq_q": prompt},
                params=prefill,
            )
            paged: dict[str, Any] = {
                "batch": 2 if window else _SEQUENCES,
                **heads,
                "seq": cached,
                "block": _PAGES,
            }
            plan.add("paged_attention", f"{kind}decode", paged, params=decode)

            long = {**chunk, "seq_q": min(_LONG_PROMPT, context)}
            plan.add("attention", f"{kind}long_prefill", long, params=prefill, level="full")
            whole = {**chunk, "seq_k": context}
            plan.add("attention", f"{kind}whole_context_prefill", whole, params=prefill, level="full")
            whole = {**paged, "batch": 1, "seq": context}
            plan.add("paged_attention", f"{kind}whole_context_decode", whole, params=decode, level="full")
        if attention.bidirectional:
            plan.add(
                "attention", "bidirectional_prefill", {"batch": 1, **heads, "seq_q": prompt}, params=scores
            )
        self._by_token("kv_cache_write", "", {"kv_heads": self._kv_heads, "head_dim": attention.head_dim})

    def mlp(self, name: str, whole_inter: int) -> None:
        model = self._model
        inter = self._plan.share(whole_inter, "channels of the MLP")
        self._projection(f"{name}_up", model.hidden, inter, model.mlp_bias)
        self._projection(f"{name}_down", inter, model.hidden, model.mlp_bias)
        self._fused_mlp(name, inter)

    def experts(self, experts: Experts) -> None:
        hidden, plan = self._model.hidden, self._plan
        inter = self._plan.share(experts.inter, "channels of each expert")
        if plan.ranks > 1:
            plan.note("Each rank has a slice of every expert. Expert parallelism would give it whole ones.")
        plan.lacks("sorting the tokens by expert, and the weighted sum of the experts' results")
        self._linear("router", hidden, [experts.count, *([1] if experts.shared_gate else [])])
        if experts.renormalize is not None:
            sizes = {"experts": experts.count, "k": experts.chosen}
            self._by_token("moe_topk", "", sizes, renormalize=experts.renormalize)
        # The gate and the up projection are one matrix.
        for name, (fan_in, fan_out) in {"up": (hidden, 2 * inter), "down": (inter, hidden)}.items():
            for phase, tokens in self._tokens().items():
                sizes = {"tokens": tokens * experts.chosen, "experts": experts.count}
                sizes |= {"in_features": fan_in, "out_features": fan_out}
                groups = "some_empty" if phase == "decode" else None
                plan.add("grouped_linear", f"{name}_{phase}", sizes, params={"groups": groups})
        self._fused_mlp("expert", inter)
        if experts.shared_inter:
            self.mlp("shared_expert", experts.shared_inter)

    def head(self) -> None:
        model, plan = self._model, self._plan
        if model.vocab % plan.ranks:
            plan.note(f"The vocabulary of {model.vocab} is padded to the next multiple of {plan.ranks}.")
        # Only the last token of a prompt reaches the head.
        last = {"batch": _SEQUENCES, "seq": 1}
        sizes = {"in_features": model.hidden, "out_features": math.ceil(model.vocab / plan.ranks)}
        plan.add("linear", "head_decode", {**last, **sizes})
        plan.add("softmax", "sampling_decode", {**last, "hidden": model.vocab})
        plan.add("cross_entropy", "scoring_prefill", {"tokens": min(8, self._prompt), "vocab": model.vocab})

    def collectives(self) -> None:
        model, plan = self._model, self._plan
        for phase, tokens in self._tokens().items():
            sizes = {"ranks": plan.ranks, "rows": tokens, "hidden": model.hidden}
            plan.add("all_reduce", phase, sizes, params={"steady": True})
        sizes = {"ranks": plan.ranks, "rows": _SEQUENCES, "hidden": math.ceil(model.vocab / plan.ranks)}
        plan.add("all_gather", "logits_decode", sizes, params={"steady": True})

    def _tokens(self) -> dict[str, int]:
        return {phase: batch * seq for phase, (batch, seq) in self._phases.items()}

    def _by_sequence(
        self, op: str, name: str, sizes: dict[str, Any], layouts: Any = None, **params: Any
    ) -> None:
        for phase, (batch, seq) in self._phases.items():
            shapes = {"batch": batch, "seq": seq, **sizes}
            self._plan.add(op, f"{name}_{phase}".lstrip("_"), shapes, params=params, layouts=layouts)

    def _by_token(self, op: str, name: str, sizes: dict[str, Any], **params: Any) -> None:
        for phase, tokens in self._tokens().items():
            self._plan.add(op, f"{name}_{phase}".lstrip("_"), {"tokens": tokens, **sizes}, params=params)

    def _linear(self, name: str, fan_in: int, fan_out: int | list[int], bias: bool = False) -> None:
        layouts = {"weight": ["contiguous", "transposed"]} if self._model.transposed_weights else None
        self._by_sequence(
            "linear", name, {"in_features": fan_in, "out_features": fan_out}, layouts, bias=bias
        )

    def _projection(self, name: str, fan_in: int, fan_out: int | list[int], bias: bool) -> None:
        self._linear(name, fan_in, fan_out, bias)
        if codes := self._model.codes:
            self._by_sequence("quantize", name, {"hidden": fan_in}, to=codes)
            sizes = {"in_features": fan_in, "out_features": fan_out}
            self._by_token("scaled_linear", name, sizes, format=codes, bias=bias)

    def _fused_mlp(self, name: str, inter: int) -> None:
        model = self._model
        if model.activation is None:
            return
        self._by_sequence("activation", name, {"hidden": inter}, kind=model.activation, gated=model.gated)
        bias = model.mlp_bias
        self._by_sequence(
            "ffn", name, {"hidden": model.hidden, "inter": inter}, activation=model.activation,
            gated=model.gated, up_bias=bias, gate_bias=bias and model.gated, down_bias=bias,
        )  # fmt: skip
