"""Faults to plant in the Ascend adapters: each is a convention that is easy to get wrong."""

import tempfile
from pathlib import Path

from ..harness import Mutation, mutated_suites
from .sample import A2, A950, candidates, run_case, start

FUSION, PAGED = "_shared/ascend/fusion_attention.py", "_shared/ascend/paged_decode.py"
INFER, ORDER = "_shared/ascend/fused_infer.py", "_shared/ascend/token_order.py"
GROUPED, GRAPHS = "_shared/ascend/grouped_matmul.py", "_shared/ascend/graphs.py"
ATTENTION, LAYERS, RECURRENT = "npu/attention.py", "npu/layers.py", "npu/recurrent.py"
FFN, LAYER, OPS = "_shared/ascend/ffn.py", "mindspeed/attention.py", "mindspeed/ops.py"
ONLY_ON_THE_950 = ("block_quantize", "block_scaled_linear", "causal_conv1d", "gated_delta_rule")
IN_A_GRAPH = "in a graph"

_FIELDS = [
    ("flipped mask", "npu", "attention", FUSION, "(~mask)", "mask", "mask"),
    ("top-left causal", "npu", "attention", FUSION, "= 0, 3, 4", "= 0, 2, 4", "causal"),
    ("mask on the CPU", "npu", "attention", FUSION, ".triu(1).to(device)", ".triu(1)", "causal"),
    ("bias before scaling", "npu", "attention", ATTENTION, "SLOPES = 0, 2", "SLOPES = 1, 2", "bias"),
    ("blind rows", "npu", "attention", ATTENTION, "ROWS = 2", "ROWS = 0", "empty_rows"),
    ("misspelt keyword", "npu", "attention", ATTENTION, '"pre_tockens"', '"pre_tokens"'),
    ("NTD statistics", "npu", "attention_varlen", ATTENTION, '"] = "TND"', '"] = ""', "return_lse"),
    ("default scale", "npu", "paged_attention", "npu/paged.py", "scale_value=scale,", ""),
    ("positive ALiBi", "npu", "paged_attention", PAGED, "* -alibi_slopes", "* alibi_slopes", "alibi"),
    ("flipped window", "npu", "paged_attention", PAGED, "> window[0]", "<= window[0]", "window"),
    ("short window", "npu", "paged_prefill", INFER, '"pre_tokens": window[0]', '"pre_tokens": window[0] - 1'),
    ("a leading 0", "npu", "paged_prefill", INFER, ".tolist()[1:]", ".tolist()"),
    ("first version's name", "npu", "paged_prefill", INFER, '"softmax_scale"', '"scale"'),
    ("causal lists", "npu", "sparse_attention", "npu/sparse.py", "=DEFAULT_MODE", "=CAUSAL_MODE"),
    ("padding first", "npu", "sparse_attention", "npu/sparse.py", "descending=True", "descending=False"),
    ("default scale", "npu", "gated_delta_rule", RECURRENT, "scale=scale,\n        g=g", "g=g"),
    ("our state's order", "npu", "gated_delta_step", RECURRENT, "return y, pool.mT", "return y, pool"),
    ("reversed taps", "npu", "causal_conv1d", RECURRENT, "weight.t()", "weight.t().flip(0)"),
    ("swapped sin and cos", "npu", "rope", LAYERS, "x, cos, sin, i", "x, sin, cos, i"),
    ("swapped halves", "npu", "ffn", FFN, "[gate_weight, up_weight]", "[up_weight, gate_weight]"),
    ("pairs for halves", "npu", "activation", LAYERS, '"interleaved": False', '"interleaved": True', "limit"),
    ("flipped mask", "npu", "softmax", LAYERS, "else (~mask)", "else mask", "mask"),
    ("no such backward", "npu", "ffn", "npu/__init__.py", '"npu_ffn", backward=False', '"npu_ffn"'),
    ("best of a group", "npu", "moe_route", "npu/experts.py", "int(bias is not None)", "0", "groups"),
    ("-1 as an index", "npu", "moe_unpermute", ORDER, "index < 0, len(rows)", "index < 0, -1", "dropped"),
    ("unwritten gradients", "npu", "moe_unpermute", ORDER, "[: int(index.max()) + 1]", "[:]", "dropped"),
    ("ends on the CPU", "npu", "grouped_linear", GROUPED, ".cumsum(0)", ".cpu().cumsum(0)"),
    ("k before p", "npu", "top_k_top_p", "npu/sampling.py", "top_p, top_k)", "top_k, top_p)"),
    ("second half", "npu", "activation_quantize", "npu/quantizers.py", "activate_left=True, ", ""),
    ("scales rounded down", "npu", "block_quantize", "npu/quantizers.py", "int(round_up)", "0", "round_up"),
    ("subtracted offset", "npu", "weight_only_linear", "npu/products.py", "] - zeros", "] + zeros", "zeros"),
    ("plain weights", "npu_infer", "scaled_linear", "npu_infer.py", "allowed=True", "allowed=False"),
    (f"old lengths {IN_A_GRAPH}", "npu_infer", "paged_attention", GRAPHS, "self._launch()", "pass", "served"),
    (
        f"old weight {IN_A_GRAPH}",
        "npu_infer",
        "scaled_linear",
        GRAPHS,
        ".tensor.copy_(converted)",
        ".tensor = converted",
    ),
    ("no mask", "mindspeed", "attention", LAYER, "v)), masking.mask)", "v)), None)", "causal"),
    ("no ALiBi", "mindspeed", "attention", LAYER, "SLOPES if alibi else None", "None", "alibi"),
    ("swapped sin and cos", "mindspeed", "rope", OPS, "cos.to(x.dtype), sin", "sin.to(x.dtype), cos"),
    ("strided gradient", "mindspeed", "grouped_linear", OPS, "if y.requires_grad", "if False", "grad"),
    ("strided weight", "mindspeed", "grouped_linear", OPS, "if trains", "if False", "weight:"),
]
MUTATIONS = [Mutation(*fields) for fields in _FIELDS]


def first_failure(mutation):
    """The first result that the mutation turns from a pass into a failure, or None."""
    chip, graphs = A950 if mutation.op in ONLY_ON_THE_950 else A2, mutation.name.endswith(IN_A_GRAPH)
    with tempfile.TemporaryDirectory() as scratch:
        mutant = start(mutation.backend, chip, mutated_suites(mutation, Path(scratch)))
        for case in (each for each in candidates(mutation.op) if mutation.among in each.id):
            if (result := run_case(mutant, case, graphs))["status"] == "failed":
                is_sound = run_case(start(mutation.backend, chip), case, graphs)["status"] == "passed"
                return result if is_sound else None
    return None
