"""A results file in which a failure was edited to look harmless."""

import pytest
from synthetic_runs import each, kconform, write_run

FAILED, CRASHED, DECLINED = each("failed", "crashed", "unsupported")
PASSED = each("passed")[0]
CLEARED = {"status": "passed", "check": None, "message": ""}


@pytest.mark.parametrize(
    "edited",
    [
        FAILED | {"status": "passed"},
        FAILED | {"status": "unsupported"},
        FAILED | CLEARED,
        FAILED | CLEARED | {"outputs": [FAILED["outputs"][0] | {"ratio": 0.5}]},
        PASSED | {"outputs": [{"name": "y", "ratio": "nan"}]},
        PASSED | {"outputs": [{"name": "y", "ratio": 0.5, "max_abs": "inf"}]},
        PASSED | {"check": "bounds", "message": "the kernel wrote outside x"},
        PASSED | {"also_failed": [{"check": "intact", "message": ""}]},
        PASSED | {"repeat_check": "values"},
        PASSED | {"promises": {"deterministic": "broken"}},
        CRASHED | CLEARED | {"phase": "forward"},
        DECLINED | {"status": "passed"},
    ],
)
def test_it_merges_and_compares_as_a_finding(tmp_path, edited):
    write_run(tmp_path / "old", [FAILED | {"case": edited["case"]}])
    write_run(tmp_path / "new", [edited])
    code, said = kconform("report", tmp_path / "new", "--out", tmp_path / "report")
    assert code == 1 and "the figures contradict the status" in said
    assert "the results file gives the status" in (tmp_path / "report/junit.xml").read_text()
    code, said = kconform("diff", tmp_path / "old", tmp_path / "new")
    assert code == 1 and "Fixes" not in said
