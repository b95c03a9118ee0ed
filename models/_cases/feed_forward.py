"""Dense MLPs, and experts with their router."""

from __future__ import annotations

from typing import Any

from .._decoder import Decoder, Experts, MlpForm
from .._schemes import ByRow, Part
from .writer import Writer


def mlp(write: Writer, name: str, hidden: int, inter: int, form: MlpForm, part: Part | None) -> None:
    write.projection(part, f"{name}_up", hidden, 2 * inter if form.joined else inter, form.bias)
    write.projection(part, f"{name}_down", inter, hidden, form.bias)
    _activation_and_ffn(write, name, hidden, inter, form, part)


def activation(write: Writer, name: str, width: int, form: MlpForm) -> None:
    params = {"kind": form.activation, "gated": form.gated, **form.options}
    write.by_sequence("activation", name, {"hidden": width}, params=params)


def experts(write: Writer, model: Decoder, layer: Experts) -> None:
    plan, form = write.plan, model.mlp
    inter, width = plan.share(layer.inter, "channels of each expert"), layer.width or model.hidden
    if plan.ranks > 1:
        plan.note("Each rank has a slice of every expert. Expert parallelism would give it whole ones.")
    _router(write, model.hidden, layer)
    if layer.width:
        write.linear("experts_in", model.hidden, width, form.bias)
        write.linear("experts_out", width, model.hidden, form.bias)
    chosen = {"experts": layer.count, "k": layer.chosen}
    write.by_token("moe_permute", "", {"hidden": width, **chosen})
    # The gate and the up projection are one matrix.
    _products(write, layer, "up", width, 2 * inter if form.gated else inter, form.bias)
    _products(write, layer, "down", inter, width, form.bias)
    _activation_and_ffn(write, "expert", width, inter, form, "experts")
    write.by_token("moe_unpermute", "", {"hidden": width, "k": layer.chosen})
    if form.activation and form.gated and "squared" not in form.options:
        params = {"activation": form.activation, **form.options, "weights_on_input": layer.weights_on_input}
        params |= {"gate_up_bias": form.bias, "down_bias": form.bias}
        write.by_token(
            "fused_moe", "", {"hidden": width, "inter": inter, **chosen}, params=params, cut="experts"
        )
    else:
        plan.lacks("fused experts with this activation: the cases have their steps")
    if layer.shared_inter:
        shared = plan.share(layer.shared_inter, "channels of the shared expert")
        mlp(write, "shared_expert", model.hidden, shared, form, "shared_expert")
        if layer.shared_gate:
            write.sigmoid_gate("shared_expert_gate", model.hidden, by_token=True)


def _router(write: Writer, hidden: int, layer: Experts) -> None:
    op, sizes = "moe_route" if layer.routing else "moe_topk", {"experts": layer.count, "k": layer.chosen}
    params = {**(layer.routing or {}), "renormalize": layer.renormalize}
    dtypes: list[dict[str, Any]] = [{}, {"dtypes": "float32"}] if layer.float32_router else [{}]
    for dtype in dtypes:
        write.linear(
            "router", hidden, [layer.count, *([1] if layer.shared_gate else [])], layer.router_bias, **dtype
        )
        write.by_token(op, "", sizes, params=params, **dtype)
    if write.plan.train:
        write.plan.lacks("the backward pass of the experts' choice, and any loss that balances their load")


def _products(write: Writer, layer: Experts, name: str, fan_in: int, fan_out: int, bias: bool) -> None:
    def grouped(op: str, **params: Any) -> None:
        for phase, tokens in write.tokens().items():
            sizes = {"tokens": tokens * layer.chosen, "experts": layer.count}
            sizes |= {"in_features": fan_in, "out_features": fan_out}
            groups = "some_empty" if phase == "decode" else None
            write.add(op, name, phase, sizes, params={**params, "groups": groups}, cut="experts")

    grouped("grouped_linear")
    for scheme in write.schemes("experts"):
        if isinstance(scheme, ByRow):
            write.by_sequence("quantize", f"expert_{name}", {"hidden": fan_in}, params={"to": scheme.codes})
            grouped("scaled_grouped_linear", format=scheme.codes)
        else:
            write.quantized(scheme, f"expert_{name}", fan_in, fan_out, bias)
            write.plan.lacks(f"the product of all experts at once with {scheme}: the cases have one expert's")


def _activation_and_ffn(
    write: Writer, name: str, hidden: int, inter: int, form: MlpForm, part: Part | None
) -> None:
    if (kind := form.activation) is None:
        return
    activation(write, name, inter, form)
    # The fused ops take none of an activation's options.
    if form.options:
        return
    params = {"activation": kind, "gated": form.gated, "up_bias": form.bias, "down_bias": form.bias}
    params["gate_bias"] = form.bias and form.gated
    write.by_sequence("ffn", name, {"hidden": hidden, "inter": inter}, params=params)
    if form.gated and (codes := [each.codes for each in write.schemes(part) if isinstance(each, ByRow)]):
        write.by_sequence("activation_quantize", name, {"hidden": inter}, params={"kind": kind, "to": codes})
