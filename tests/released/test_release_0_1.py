"""What users wrote for release 0.1 (commit b8dcfbf), or stored with it, keeps working.

suite/ was written for that release, which made the results and the two JSON files. Never change them to
make a test pass.
"""

import csv
import hashlib
import importlib
import json
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from kconform.contract.share import share_of
from kconform.results.retired import mark
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.retirement import retired_marks
from kconform.suite.selection import Selection
from kconform.verdict.oracle import LocalOracle

HERE = Path(__file__).parent
SUITES = Suites()
BACKENDS = ("right", "wrong")


@pytest.fixture(scope="module")
def cases():
    ops = sorted({entry.split()[0] for entry in json.loads((HERE / "case_ids.json").read_text())})
    return {case.id: case for case in load_cases(SUITES, Selection(level="full", ops=ops))}


def test_each_entry_makes_the_same_ids_at_the_same_levels_but_for_the_retired(cases):
    made = defaultdict(list)
    for case in cases.values():
        was_retired = case.level == "full" and mark(case.id) in retired_marks(case.op)
        made[f"{case.op} {case.name}"].append(f"{'standard' if was_retired else case.level} {case.id}")
    pinned = json.loads((HERE / "case_ids.json").read_text())
    now = {
        entry: [len(made[entry]), hashlib.sha256("\n".join(sorted(made[entry])).encode()).hexdigest()[:12]]
        for entry in pinned
    }
    assert now == pinned


def test_the_cases_have_the_same_inputs(cases):
    pinned = json.loads((HERE / "input_hashes.json").read_text())
    oracles = {name: LocalOracle(*share_of(SUITES.op(cases[name].op), cases[name], 0)) for name in pinned}
    assert {name: oracles.pop(name).expectation().inputs_hash for name in pinned} == pinned


@pytest.fixture(scope="module")
def folder(module_workspace):
    for part in ("suite", "results"):
        shutil.copytree(HERE / part, module_workspace.root / part)
    run = ("run", "--suite", "suite", "suite/cases", "--backend", ",".join(BACKENDS), "--out", "again")
    module_workspace.kconform(*run).expect(1)
    return module_workspace


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_private_suite_keeps_its_verdicts_and_every_key(folder, backend):
    stored, again = (folder.results(f"{place}/{backend}.jsonl") for place in ("results", "again"))
    assert list(again) == list(stored)
    for case, result in stored.items():
        assert result.keys() <= again[case].keys(), case
        for key in result.keys() - {"seconds", "outputs", "message"}:
            assert again[case][key] == result[key], (case, key)
    assert folder.header(f"results/{backend}.jsonl").keys() <= folder.header(f"again/{backend}.jsonl").keys()


def test_stored_results_open_whole(folder):
    folder.kconform("report", "results", "--out", "report").expect(1, "right", "wrong")
    with (folder.root / "report/results.csv").open(encoding="utf-8-sig", newline="") as file:
        listed = {(row["backend"], row["case"], row["status"]) for row in csv.DictReader(file)}
    assert listed == {
        (backend, case, result["status"])
        for backend in BACKENDS
        for case, result in folder.results(f"results/{backend}.jsonl").items()
    }
    folder.kconform("diff", "results", "again").expect(0)


def test_a_private_selfcheck_file_still_loads(folder):
    selected = ("--suite", "suite", "--case", "cosine-gates-*", "--seeds", 1, "--jobs", 1, "--json", "s.json")
    folder.kconform("selfcheck", *selected).expect(0)
    totals = json.loads((folder.root / "s.json").read_text())["totals"]
    assert (totals["faults"], totals["caught"]["kconform"], totals["correct_kernels"]) == (1, 1, 1)


def test_a_private_op_keeps_working_when_the_standard_suite_takes_its_name(workspace):
    shutil.copytree(HERE / "suite", workspace.root / "suite")
    for file in list((workspace.root / "suite").rglob("*.*")):
        if file.suffix in (".py", ".yaml"):
            file.write_text(re.sub(r"\bcosine\b", "fused_moe", file.read_text()))
    (workspace.root / "suite/references/cosine.py").rename(workspace.root / "suite/references/fused_moe.py")
    selected = ("--suite", "suite", "--op", "fused_moe")
    workspace.kconform("run", *selected, "--backend", "right", "--out", "out").expect(0)
    stored = workspace.results(HERE / "results/right.jsonl")
    assert list(workspace.results("out/right.jsonl")) == [
        case.replace("cosine", "fused_moe") for case in stored if case.startswith("cosine")
    ]
    rope = ("--op", "rope", "--level", "smoke")
    workspace.kconform("run", "--suite", "suite", *rope, "--backend", "cpu", "--out", "cpu").expect(0)
    workspace.kconform("selfcheck", "--suite", "suite", "--case", "fused_moe-gates-*", "--jobs", 1).expect(0)


def test_a_private_reference_that_lacks_a_later_option_keeps_the_standard_cases(workspace, cases):
    reference = """
    import torch
    from kconform.contract import Data, Integer, Normal, Op, Real, Rows, Size
    op = Op(
        "rms_norm",
        shapes={"batch": Rows(1), "seq": Rows(), "hidden": Size()},
        params={"eps": Real(1e-6), "rank": Integer(3)},
        differentiable=("x", "weight"),
        rowwise=("x",),
    )
    op.inputs(lambda case: {"x": Data((case.seq, case.hidden)), "weight": Normal((case.hidden,)), "eps": 0.1})
    op.reference(lambda x, weight, eps: x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight)
    """
    workspace.write("mine/references/rms_norm.py", reference)
    run = (
        "run",
        "--suite",
        "mine",
        "--op",
        "rms_norm",
        "--level",
        "smoke",
        "--backend",
        "cpu",
        "--out",
        "out",
    )
    workspace.kconform(*run).expect(0)
    smoke = [case for case in cases.values() if (case.op, case.level) == ("rms_norm", "smoke")]
    older = {case.id for case in smoke if not case.params["weight_offset"]}
    assert len(older) < len(smoke)
    statuses = {case: each["status"] for case, each in workspace.results("out/cpu.jsonl").items()}
    assert statuses == dict.fromkeys(older, "passed")


@pytest.mark.parametrize(
    ("module", "names"),
    {
        "kconform": "Backend Session Unavailable Unsupported assume called",
        "kconform.contract": "Arguments Axes Built Choice Data Flag GroupOp Integer Normal Op Operand Param "
        "Peers Real Rows Size Stream Weight gradient_error in_float32 in_noisy_run rounding_error",
        "kconform.contract.op": "Axes Op",
        "kconform.inputs.layouts": "LAYOUTS UPSTREAM",
        "kconform.inputs.profiles": "PROFILES Profile profile",
        "kconform.models": "Config Family Plan",
        "kconform.selfcheck": "Catalogue",
        "kconform.suite.case": "Case LEVELS Tolerance slug",
        "kconform.suite.sizes": "completed footprint operands resized",
        "kconform.verdict.noise": "in_float32 rounding_error",
        "kconform.verdict.problem": "CaseError Problem",
        "kconform.worker.runner": "BackendRunner RunnerOptions",
    }.items(),
)
def test_names_import_from_where_they_were(module, names):
    imported = importlib.import_module(module)
    assert [name for name in names.split() if not hasattr(imported, name)] == []
