"""Private references that call fused torch functions: right kernels pass, and slightly wrong ones fail."""

from pathlib import Path

import pytest

from noise.fused.references._functions import FUNCTIONS

CASES = f"""
op: fused
defaults: {{shapes: {{channels: 16, length: 64}}, dtypes: float32}}
x-every: &every [{", ".join(FUNCTIONS)}]
cases:
  - {{name: right, params: {{fn: *every}}, values: [normal, offset, outliers], dtypes: [float32, bfloat16]}}
  # Like terms all round the same way.
  - name: right
    shapes: {{batch: 1, channels: 2, length: 4096}}
    params: {{fn: [conv1d, group_norm, cumsum, norm, index_add, scatter_add, embedding, indexing]}}
    values: flat_rows
    layouts: {{grad: expanded}}
  - {{name: scaled, params: {{fn: *every, fault: scaled}}}}
  - {{name: own, params: {{fn: [conv1d, group_norm, cumsum], fault: own}}, values: offset}}
"""


@pytest.fixture(scope="module")
def results(module_workspace):
    module_workspace.write("fused.yaml", CASES)
    suite = Path(__file__).with_name("fused")
    module_workspace.kconform(
        "run", "fused.yaml", "--suite", suite, "--backend", "mine", "--out", "out"
    ).expect(1)
    return list(module_workspace.results("out/mine.jsonl").values())


def selected(results, name, fn):
    return [each for each in results if (each["name"], each["params"]["fn"]) == (name, fn)]


@pytest.mark.parametrize("fn", FUNCTIONS)
def test_a_right_kernel_passes(results, fn):
    right = selected(results, "right", fn)
    assert len(right) >= 6
    assert {each["case"]: each["message"] for each in right if each["status"] != "passed"} == {}


@pytest.mark.parametrize(
    ("fault", "fn"),
    [*(("scaled", fn) for fn in FUNCTIONS), *(("own", fn) for fn in ("conv1d", "group_norm", "cumsum"))],
)
def test_a_slightly_wrong_kernel_fails(results, fault, fn):
    [result] = selected(results, fault, fn)
    assert (result["status"], result["check"]) == ("failed", "values")
