"""What an op's schema says about its arguments and results, and the few things that it leaves out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

ATEN = "aten::"
RESULT = "result"
Named = Mapping[str, Any]

FUSED_ATTENTION = re.compile(r"_scaled_dot_product_(flash|efficient|cudnn|fused)_attention")
# These write their first argument without reading it.
_OVERWRITING = ("copy", "fill", "zero", "_foreach_copy", "_foreach_zero")
# These update their running statistics, which their schemas do not say.
_RUNNING = ("native_batch_norm", "batch_norm", "cudnn_batch_norm", "miopen_batch_norm", "instance_norm")
# How many of the returned values have a meaning. The others are workspaces that differ between devices.
_MEANINGFUL = {
    **dict.fromkeys(("log_sigmoid_forward", "multilabel_margin_loss_forward", "_ctc_loss"), 1),
    **dict.fromkeys(("_embedding_bag", "_embedding_bag_forward_only", "_fused_rms_norm"), 1),
    **dict.fromkeys(("cudnn_batch_norm", "miopen_batch_norm", "_batch_norm_no_update"), 1),
    "_native_batch_norm_legit_no_training": 1,
    "_batch_norm_with_update": 3,
    "_scaled_dot_product_flash_attention_for_cpu": 2,
}


class Schema:
    """Of one overload. A tensor's key is its argument's name, with `[i]` if it stands in a list."""

    def __init__(self, op: Any) -> None:
        self.op = op
        self.name: str = op.name()
        self.base: str = op.overloadpacket.__name__.removesuffix("_")
        """The same for in-place and out= variants."""
        arguments, returns = op._schema.arguments, op._schema.returns
        self.names = tuple(each.name for each in arguments)
        self.defaults = {each.name: each.default_value for each in arguments if each.has_default_value()}
        self._written = tuple(each.name for each in arguments if _is_written(each))
        self.outs = tuple(each.name for each in arguments if each.is_out)
        self.unread = (*self.outs, *(self._written if self.base in _OVERWRITING else ()))
        self.returns = tuple(
            None if _is_written(each) else each.name or f"{RESULT}{at if len(returns) > 1 else ''}"
            for at, each in enumerate(returns)
        )
        """None for an argument that is handed back."""
        self.gives_tensors = bool(self._written) or any("Tensor" in str(each.type) for each in returns)
        self.is_functional = (
            [str(each.type) for each in returns] == ["Tensor"]
            and not self._written
            and self.base not in _RUNNING
        )
        """It returns one tensor, and writes none."""
        self.takes_tensor = tuple(each.name for each in arguments if str(each.type) == "Tensor")
        self.is_per_list = self.base.startswith(("_foreach_", "_fused_ada", "_fused_sgd", "_amp_foreach"))
        self.is_attention = bool(FUSED_ATTENTION.match(self.base))

    def named(self, args: Sequence[Any], kwargs: Named) -> dict[str, Any]:
        return dict(zip(self.names, args, strict=False), **kwargs)

    def written(self, named: Named) -> tuple[str, ...]:
        if self.base in _RUNNING and named.get("training", named.get("use_input_stats")):
            return (*self._written, "running_mean", "running_var")
        return self._written

    def results(self, named: Named, returned: Any) -> dict[str, Tensor]:
        """Those that can be compared: what the op returned, and then what it wrote."""
        if self.returns == (RESULT,) and not self._written and isinstance(returned, Tensor):
            return {RESULT: returned}
        values = [returned] if len(self.returns) == 1 else returned or ()
        kept = zip(self.returns, values, self._meaningful(named), strict=False)
        fresh = {name: value for name, value, counts in kept if name and counts}
        return dict(tensors_in(fresh | {name: named.get(name) for name in self.written(named)}))

    def _meaningful(self, named: Named) -> Sequence[bool]:
        base, count = self.base, len(self.returns)
        if mask := named.get("output_mask") or named.get("grad_input_mask"):
            return list(mask)
        if "return_inverse" in self.names:
            return [True, bool(named.get("return_inverse")), bool(named.get("return_counts"))]
        is_unreduced = base in ("nll_loss_forward", "nll_loss2d_forward") and not named["reduction"]
        if is_unreduced or ("batch_norm" in base and named.get("training") is False):
            count = 1
        elif self.is_attention:
            count = 3 if base.endswith("backward") else 1
        return [True] * _MEANINGFUL.get(base, count)


def _is_written(argument: Any) -> bool:
    return bool(argument.alias_info and argument.alias_info.is_write)


@cache
def schema_named(name: str) -> Schema:
    """From a name such as `aten::add.Tensor`. Raises AttributeError if this torch has no such op."""
    namespace, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return Schema(getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default"))


def tensors_in(named: Named) -> Iterator[tuple[str, Tensor]]:
    for name, value in named.items():
        if isinstance(value, Tensor):
            yield name, value
        elif isinstance(value, (list, tuple)):
            yield from ((f"{name}[{at}]", each) for at, each in enumerate(value) if isinstance(each, Tensor))


def argument_of(key: str) -> str:
    return key.partition("[")[0]
