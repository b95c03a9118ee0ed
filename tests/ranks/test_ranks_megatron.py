"""Megatron's real P2PCommunicator: right on three ranks and on an open pair, wrong in a ring of two."""

import pytest

CASES = """
op: pipeline_exchange
cases:
  - shapes: {ranks: [3, 2], seq: 4, batch: 2, hidden: 3}
    dtypes: float16
    params: {ring: [false, true], lengths: [fixed, varied]}
"""


@pytest.mark.libraries
@pytest.mark.parametrize(
    "backend, faults",
    [
        ("megatron", {"fixed": "from_prev in step 1: 24 of 24 elements", "varied": "expected shape"}),
        ("megatron_unbatched", {"varied": "SIGABRT"}),
    ],
)
def test_the_two_rank_fault_is_found_and_known(workspace, backend, faults):
    workspace.write("exchange.yaml", CASES)
    workspace.kconform("run", "exchange.yaml", "--backend", backend, "--out", "out").expect(0)
    results = workspace.results(f"out/{backend}.jsonl")
    assert len(results) == 8
    for result in results.values():
        ring_of_two = result["shapes"]["ranks"] == 2 and result["params"]["ring"]
        if ring_of_two and (symptom := faults.get(result["params"]["lengths"])):
            assert result["status"] == "xfailed" and symptom in result["message"]
        else:
            assert result["status"] == "passed"
