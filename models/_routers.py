"""Reading how many experts a model has, and how it chooses among them."""

from __future__ import annotations

from dataclasses import dataclass

from kconform.models import Config, Plan

from ._decoder import Decoder, Experts

EXPERTS = "num_local_experts|num_experts|n_routed_experts"
_CHOSEN = "num_experts_per_tok|num_experts_per_token|experts_per_token"
_GROUPS = "n_group|num_expert_group"
# With a bias, by the best groups, or plainly.
_METHODS = ("noaux_tc", "group_limited_greedy", "greedy")


@dataclass(frozen=True)
class RouterDefaults:
    count: int
    chosen: int
    inter: int
    factor: float
    dense_layers: int = 1
    shared: int = 1
    groups: int = 1
    top_groups: int = 1
    score: str = "sigmoid"
    method: str = "noaux_tc"
    renormalize: bool = True


def read_experts(config: Config, count: int, chosen: int) -> tuple[int, int]:
    """How many experts there are, and how many each token takes."""
    count = config.size(EXPERTS, count)
    if (chosen := config.size(_CHOSEN, chosen)) > count:
        raise config.error(_CHOSEN, f"{chosen} is more than the {count} experts")
    return count, chosen


def read_grouped_router(config: Config, defaults: RouterDefaults) -> Experts:
    """DeepSeek's router, which many families have taken over."""
    count, chosen = read_experts(config, defaults.count, defaults.chosen)
    score = _one_of(config, "scoring_func|moe_router_activation_func", defaults.score, ("sigmoid", "softmax"))
    method = _one_of(config, "topk_method", defaults.method, _METHODS)
    routing = {"score": score, "factor": config.number("routed_scaling_factor", defaults.factor)}
    routing["bias"] = "balancing" if method == "noaux_tc" else None
    groups, top = config.size(_GROUPS, defaults.groups), config.size("topk_group", defaults.top_groups)
    if method != "greedy":
        if count % groups:
            raise config.error(_GROUPS, f"{groups} groups do not divide the {count} experts")
        if top > groups:
            raise config.error("topk_group", f"{top} is more than the {groups} groups")
        if groups > 1:
            routing |= {"groups": groups, "top_groups": top}
    config.ignore("aux_loss_alpha", "seq_aux", "ep_size", "use_grouped_topk", "moe_router_dtype")
    inter = config.size("moe_intermediate_size", defaults.inter)
    renormalize = config.flag("norm_topk_prob|moe_renormalize", defaults.renormalize)
    shared = config.optional_size("n_shared_experts|num_shared_experts", defaults.shared, minimum=0) or 0
    return Experts(
        count, chosen, inter, renormalize, routing, float32_router=True, shared_inter=shared * inter
    )


def add_experts_after_dense_layers(
    config: Config, plan: Plan, model: Decoder, defaults: RouterDefaults, layers: range
) -> None:
    experts = read_grouped_router(config, defaults)
    if types := config.texts("mlp_layer_types"):
        config.ignore("first_k_dense_replace", "moe_layer_freq")
        sparse = [each == "sparse" for each in types]
        for other in sorted(set(types) - {"sparse", "dense"}):
            plan.lacks(f"MLPs of the type {other}")
    else:
        first = config.size("first_k_dense_replace", defaults.dense_layers, minimum=0)
        step = config.size("moe_layer_freq", 1) if config.has("moe_layer_freq") else 1
        sparse = [layer >= first and layer % step == 0 for layer in layers]
    place_experts(model, experts, sparse)


def place_experts(model: Decoder, experts: Experts, sparse: list[bool]) -> None:
    """`sparse` says which layers have the experts. The others have a dense MLP."""
    model.experts = experts if any(sparse) else None
    model.inter = None if all(sparse) else model.inter


def _one_of(config: Config, key: str, usual: str, choices: tuple[str, ...]) -> str:
    """Only a family's first releases state these keys, so their absence is no news."""
    if (word := config.text(key) or usual) not in choices:
        raise config.error(key, f"expected one of {', '.join(choices)}, got {word!r}")
    return word
