import random

import pytest
import yaml
from synthetic_runs import each, kconform, result, write_run

from kconform.errors import InputError
from kconform.suite.discovery import Suites, standard_root
from kconform.suite.entry import read_entries
from kconform.suite.expectations import apply_known_failures, read_known_failures
from kconform.suite.plan import expand_entries

BUGS = {
    "tail": lambda case: case.dtype == "bfloat16" and case.shapes["head_dim"] % 8,
    "lengths": lambda case: case.params["causal"] and case.shapes["seq_q"] > case.shapes["seq_k"],
    "option": lambda case: case.params["softcap"] is not None,
    "mask": lambda case: case.params["mask"] == "keys" or case.layouts.get("mask") == "transposed",
    "strides": lambda case: "k" in case.layouts or case.values == "large",
    "stale": lambda case: case.after is not None,
    "scattered": lambda case: random.Random(case.id).random() < 0.1,
    "always": lambda case: True,
}


@pytest.fixture(scope="module")
def suites():
    return Suites()


@pytest.fixture(scope="module")
def cases(suites):
    entries = read_entries(standard_root() / "cases" / "attention.yaml", suites)
    return expand_entries(suites, [entry for entry in entries if entry.level != "full"])[::2]


def results_of(cases, bug):
    fields = ("op", "name", "dtype", "shapes", "params", "values", "layouts", "after")
    return [
        result(
            "failed" if bug(case) else "passed", case=case.id, **{key: getattr(case, key) for key in fields}
        )
        for case in cases
    ]


@pytest.mark.parametrize("name", BUGS)
def test_with_reasons_a_draft_covers_exactly_the_failures(tmp_path, suites, cases, name):
    results = results_of(cases, BUGS[name])
    wanted = ["xfailed" if record["status"] == "failed" else "passed" for record in results]
    assert "xfailed" in wanted
    path = tmp_path / "acme.expect.yaml"
    assert kconform("draft", write_run(tmp_path, results), "--out", path)[0] == 0
    with pytest.raises(InputError, match="needs a `reason`"):
        read_known_failures(path, suites)

    path.write_text(path.read_text().replace('reason: ""', "reason: a bug"))
    entries = read_known_failures(path, suites)
    for case, record in zip(cases, results, strict=True):
        apply_known_failures(entries, case, record)
    assert [record["status"] for record in results] == wanted
    assert len(entries) <= 2 or name == "scattered"


@pytest.mark.parametrize("unjudged", ["not_run", "error"])
def test_a_stopped_run_is_drafted_from_the_cases_that_ran(tmp_path, cases, unjudged):
    results = results_of(cases, lambda case: case.dtype == "bfloat16")
    half = len(results) // 2
    write_run(
        tmp_path, results[:half] + [each | {"status": unjudged, "check": None} for each in results[half:]]
    )
    assert [entry["where"] for entry in drafted(tmp_path)] == [{"dtype": "bfloat16"}]
    assert ("The run is incomplete" in kconform("draft", tmp_path)[1]) == (unjudged == "not_run")


def test_an_entry_lists_every_check_that_failed(tmp_path):
    results = each("failed", "failed", "failed", "crashed")
    results[0]["also_failed"] = [{"check": "intact", "message": "x changed"}]
    results[1]["also_failed"] = results[3]["also_failed"] = [{"check": "bounds", "message": "past y"}]
    write_run(tmp_path, results)
    checks = [entry["check"] for entry in drafted(tmp_path)]
    assert checks == [["values", "bounds", "intact"], ["crashed", "bounds"]]


def drafted(*arguments):
    code, printed = kconform("draft", *arguments)
    assert code == 0
    return yaml.safe_load(printed)["known_failures"]


def test_only_the_kernels_own_faults_are_drafted(tmp_path):
    write_run(tmp_path, each("crashed", "timeout", "error", "xfailed", "not_run", "passed"))
    assert [(entry["check"], entry["case"]) for entry in drafted(tmp_path)] == [
        ("crashed", "norm-grid-float32-rows:1-width:64"),
        ("timeout", "norm-grid-float32-rows:2-width:64"),
    ]


def test_an_entry_is_confined_to_the_version_that_failed(tmp_path):
    write_run(tmp_path, each("failed"))
    write_run(tmp_path, each("passed"), versions={"torch": "2.4.0", "acme": "2.0"})
    assert [entry["versions"] for entry in drafted(tmp_path)] == [{"acme": "==1.0"}]


def test_several_failing_backends_need_a_choice(tmp_path):
    write_run(tmp_path, each("failed"))
    write_run(tmp_path, each("crashed"), "other", backend="other")
    assert kconform("draft", tmp_path) == (
        2,
        "error: acme and other have failures: choose one with --backend\n",
    )
    assert "did you mean 'other'" in kconform("draft", tmp_path, "--backend", "othr")[1]
    assert [entry["check"] for entry in drafted(tmp_path, "--backend", "other")] == ["crashed"]


def test_a_file_that_may_hold_reasons_is_kept(tmp_path):
    path = tmp_path / "acme.expect.yaml"
    path.write_text("mine")
    assert kconform("draft", write_run(tmp_path, each("failed")), "--out", path)[0] == 2
    assert path.read_text() == "mine"


def test_an_entry_with_a_second_check_spares_the_passes_that_ran_no_backward(tmp_path):
    also = [{"check": "intact", "message": "x changed"}]
    wrong = {"check": "gradients", "also_failed": also, "outputs": [{"name": "grad x", "ratio": 9}]}
    write_run(tmp_path, each(*["failed"] * 4, dtype="float16", **wrong) + each("passed"))
    [entry] = yaml.safe_load(kconform("draft", tmp_path)[1])["known_failures"]
    assert entry["where"] == {"dtype": "float16"}
