"""gpt-oss: attention sinks, short windows, biases everywhere, and experts with a clamped SwiGLU."""

from __future__ import annotations

from kconform.models import Config, Family, Plan

from ._cases import add_cases
from ._decoder import Experts, MlpForm
from ._reading import Defaults, layers, read_attention, read_attention_bias, read_decoder, read_windows
from ._rotary import read_rotary
from ._routers import read_experts

_YARN = {
    "rope_type": "yarn",
    "factor": 32.0,
    "beta_fast": 32.0,
    "beta_slow": 1.0,
    "truncate": False,
    "original_max_position_embeddings": 4096,
}
_GPT_OSS = Defaults(
    2880, 2880, 64, 8, 201088, 131072, 36, head_dim=64, eps=1e-5, base=150_000.0, scaling=_YARN
)


def gpt_oss(config: Config, plan: Plan) -> None:
    # Its published configs state no dtype.
    plan.default_dtype = "bfloat16"
    model = read_decoder(config, plan, _GPT_OSS)
    attention = read_attention(config, model, _GPT_OSS)
    read_attention_bias(config, attention, default=True)
    attention.sinks = True
    sliding = [layer % 2 == 0 for layer in layers(config, _GPT_OSS)]
    attention.windows = read_windows(config, plan, config.optional_size("sliding_window", 128), sliding)
    read_rotary(config, plan, model, _GPT_OSS)
    config.ignore("initial_context_length")

    swiglu = {"limit": config.number("swiglu_limit", 7.0), "alpha": config.number("swiglu_alpha", 1.702)}
    model.mlp = MlpForm("silu", {**swiglu, "offset": 1.0}, bias=True)
    # A softmax of the largest logits equals a softmax of all that is renormalised.
    model.experts = Experts(
        *read_experts(config, 128, 4), model.inter or 0, renormalize=True, router_bias=True
    )
    model.inter = None
    add_cases(model, plan)


families: dict[str, Family] = {"gpt_oss": gpt_oss}
