"""Every Ascend adapter against the stand-ins. torch_npu's calls are held to the schemas in its wheel."""

from types import SimpleNamespace

import pytest

from ..harness import Report, assert_caught, isolated
from . import cann
from .mutations import MUTATIONS, ONLY_ON_THE_950, first_failure
from .sample import A2, A950, candidates, own_ops, run_case, run_sample, start, suites

pytestmark = pytest.mark.libraries

# Where CANN's source departs from an op's contract, so does the stand-in, and the failure must say why.
DEVIATIONS = ["only sets its score to -10000", "CANN's source gives NaN for them"]
ON_THE_950 = [*ONLY_ON_THE_950, "causal_conv1d_step"]
WITH_FLOAT8 = ["quantize", "scaled_linear", "scaled_grouped_linear"]
NO_GRAPH = {
    "torch_npu.npu_fusion_attention",
    "torch_npu.npu_fusion_attention_v2",
    "torch_npu.npu_incre_flash_attention",
    "torch_npu.npu_scaled_masked_softmax",
    "torch_npu.npu_top_k_top_p_sample",
    "mindspeed.core.transformer.flash_attention.alibi.adaptor.MindSpeedDotProductAttention",
}


def run_everything():
    """In one process, because reading the cases costs as much as running the sample."""
    found = SimpleNamespace(reports=[], graphs=[], unmet=[])
    for name, chip in (("npu", A2), ("npu", A950), ("npu_infer", A2), ("mindspeed", A2)):
        started = start(name, chip)
        ops = (
            [op for op in own_ops(started) if op not in ON_THE_950]
            if chip == A2
            else ON_THE_950 + WITH_FLOAT8
        )
        cann.chip.tiled_weights = 0
        found.reports.append(report := run_sample(started, ops))
        report.tiled_weights = cann.chip.tiled_weights
        for op in ops:
            passed, cases = report.select(op=op, status="passed"), {each.id: each for each in candidates(op)}
            for each in {(each["function"], *each["options"]): each for each in passed[::-1]}.values():
                found.graphs.append((each["function"], run_case(started, cases[each["case"]], graphs=True)))
            found.unmet += [f"{name} {op} {each}" for each in options_left_out(started.kernels[op], report)]
    found.mutants = {each: first_failure(each) for each in MUTATIONS}
    return found


def options_left_out(kernel, report):
    op = suites().op(kernel.op)
    given = {name for each in report.select(op=op.name, status="passed") for name in each["options"]}
    return [name for name in op.optional if kernel.takes(name, op.opt_in) and name not in given]


@pytest.fixture(scope="module")
def found():
    return isolated(run_everything)


def test_every_adapter_passes_the_sample_but_for_the_known_deviations(found):
    for report in found.reports:
        report.assert_conforms(DEVIATIONS)


def test_the_sample_passes_a_case_with_each_option_of_each_adapter(found):
    assert not found.unmet


def test_every_stand_in_is_called_and_each_result_names_the_function_that_ran(found):
    results = [each for report in found.reports for each in report.select(status="passed")]
    names = {name for each in results for name in each["function"].split(", ")}
    elsewhere = {"npu_format_cast", "npu_mm_reduce_scatter_base"}
    assert {f"torch_npu.{name}" for name in cann.KERNELS.keys() - elsewhere} <= names
    assert all(name.startswith(("torch_npu.npu_", "torch.", "mindspeed.")) for name in names)


def test_only_npu_infer_has_its_weights_in_fractal_nz(found):
    assert [bool(each.tiled_weights) for each in found.reports] == [False, False, True, False]


def test_the_950_has_float8(found):
    passed = found.reports[1].select(status="passed")
    assert {each["op"] for each in passed if "float8" in each["case"]} >= set(WITH_FLOAT8)


def test_an_adapter_replays_in_a_graph_unless_torch_npu_cannot_capture_its_function(found):
    Report([], [result for _, result in found.graphs]).assert_no_findings()
    kept = {function for function, result in found.graphs if result.get("promises") == {"graph_safe": "kept"}}
    assert {function for function, _ in found.graphs} - kept == NO_GRAPH


@pytest.mark.parametrize("mutation", MUTATIONS, ids=str)
def test_a_fault_planted_in_an_adapter_is_caught(mutation, found):
    assert_caught(mutation, found.mutants[mutation])


def test_a_failure_that_rests_on_an_assumption_says_so(found):
    (swapped,) = (each for each in MUTATIONS if (each.op, each.name) == ("ffn", "swapped halves"))
    assert "not yet confirmed on hardware: gated npu_ffn activates" in found.mutants[swapped]["message"]
