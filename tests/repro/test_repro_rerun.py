import dataclasses
import re
import shlex

import pytest

from kconform.repro.lookup import case_from_id
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from repro.planted import ROWS, repro

CASE = f"rms_norm-mine-float32-{ROWS}"
REFERENCE = """
from kconform.contract import Data, Op, Size

op = Op("rms_norm", shapes={"n": Size()})
op.inputs(lambda case: {"x": Data((2, case.n)), "weight": Data((case.n,)), "eps": 0.1})
op.reference(lambda x, weight, eps: x * weight)
"""
FILE = """
op: rms_norm
cases:
  - {name: mine, shapes: {batch: 2, seq: 5, hidden: 200}, dtypes: float32, tolerance: {atol: 1000}}
"""


def test_a_failure_is_explained_in_full(vendor):
    vendor.repro("tail", f"{CASE}-x:padded").expect(
        1,
        "from its id",
        "[2, 5, 200]  strides [1248, 208, 1]  padded",
        "Result: failed (values)",
        "y: 80 of 2000 elements beyond the limit",
        "The worst elements of y",
        "." * 46 + "##",
    )


def test_exit_codes(vendor):
    vendor.repro("right", CASE).expect(0, "Result: passed")
    vendor.repro("aligned", "rms_norm-a-float32-batch:1-seq:1-hidden:9").expect(3, "a multiple of 8")
    vendor.write(
        "a suite/backends/gone.py", "from kconform import Unavailable\nraise Unavailable('No chip.')"
    )
    repro("--backend", "gone", "--suite", vendor.suite, CASE).expect(3, "gone cannot start: No chip.")


def test_all_that_qualifies_a_result_is_shown(vendor):
    vendor.repro("spoils", f"{CASE}-forward").expect(1, "Also failed (intact): weight was overwritten")
    vendor.repro("warns", CASE).expect(0, "Warning: acme: rms_norm will fall back to the CPU")
    vendor.repro("declines", CASE.replace("200", "64"), "--require-all").expect(
        1, "Result: passed", "no gradient was checked: no backward on this chip", "that is a finding"
    )


def test_an_id_may_be_longer_than_a_file_name(vendor):
    vendor.repro("right", CASE.replace("mine", "long" * 70)).expect(0, "Result: passed")


def test_a_replaced_reference_is_named(vendor):
    file = vendor.write("a suite/references/rms_norm.py", REFERENCE)
    cases = vendor.write("mine.yaml", "op: rms_norm\ncases: [{name: a, shapes: {n: 3}, dtypes: float32}]")
    ran = vendor.repro("right", "rms_norm-a-float32-n:3", cases)
    ran.expect(1, f"replaced the standard one with {file}")


def test_a_known_failure_is_shown_as_one_and_can_be_shrunk(vendor):
    entry = "- {case: 'rms_norm-*', check: values, reason: drops the last tile}"
    vendor.write("a suite/backends/tail.expect.yaml", entry)
    vendor.repro("tail", CASE, "--shrink").expect(0, "xfailed", "drops the last tile", "hidden: 65")
    vendor.repro("tail", CASE.replace("200", "64")).expect(1, "xpassed")


def test_a_file_gives_the_case_its_tolerance(vendor):
    file = vendor.write("mine.yaml", FILE)
    vendor.repro("tail", CASE, file).expect(0, f"from {file}:4", "only because of the case's own tolerance")
    repro(f"{file}::{CASE}[tail]", "--suite", vendor.suite).expect(0, f"from {file}:4")
    repro(f"elsewhere.yaml::{CASE}[tail]", "--suite", vendor.suite).expect(1, "from its id")
    vendor.repro("tail", CASE, "elsewhere.yaml").expect(2, "elsewhere.yaml: no such file")


@pytest.mark.parametrize(
    ("case_id", "cause"),
    [
        (CASE.replace("rms_norm", "rms_nrom"), "did you mean 'rms_norm'"),
        ("rms_norm-basic", "OP-NAME-DTYPE"),
        (CASE.replace("hidden", "hiden"), "did you mean 'hidden'"),
        (CASE.replace("-hidden:200", ""), "needs the size 'hidden'"),
        (CASE.replace("200", "0"), "must be at least 1"),
        (CASE.replace("200", ""), "hidden has no value"),
        (f"{CASE}-hidden:8", "hidden takes one value"),
        (f"{CASE}-values:all", "values takes one value"),
        (f"{CASE}-x:sideways", "unknown layout"),
        ("", "starts with its op"),
    ],
)
def test_a_bad_id_is_refused(case_id, cause):
    repro("--backend", "cpu", case_id).expect(2, cause)


def test_bad_options_are_refused():
    repro(CASE).expect(2, "name the backend")
    repro(CASE, "--backend", "cup").expect(2, "did you mean 'cpu'")
    repro(CASE, "--backend", "cpu", "--budget", "-1").expect(2, "--budget takes")


@pytest.mark.parametrize("level", ["smoke", pytest.param("full", marks=pytest.mark.slow)])
def test_an_id_alone_rebuilds_its_case(level):
    suites = Suites()
    for case in load_cases(suites, Selection(level=level)):
        bare = dataclasses.replace(case, level="standard", tags=(), tolerance=None, place=None)
        assert case_from_id(suites.op(case.op), case.id) == bare


def test_an_id_with_every_kind_of_setting_is_read():
    case_id = (
        "attention-my-float32-name-float16-batch:2-heads:4-kv_heads:2-seq_q:3-head_dim:8-causal-scale:1e-05-"
        "window_left:-2-shift:-120-mask:keys-values:large-q:padded-mask:stepped-grad:expanded-"
        "after+causal:false+shift:-5-copies:2-seed:3"
    )
    case = case_from_id(Suites().op("attention"), case_id)
    assert case.id == case_id
    assert (case.name, case.params["mask"], case.layouts["mask"]) == ("my-float32-name", "keys", "stepped")
    assert case.after == {"causal": False, "shift": -5}


@pytest.mark.slow
def test_the_hint_of_a_run_works_where_the_case_file_is_missing(vendor, workspace):
    vendor.repro("tail", CASE)
    file = workspace.write("my cases.yaml", FILE.replace("1000", "0.001"))
    ran = workspace.kconform("run", file, "--suite", vendor.suite, "--backend", "tail", "--out", "out")
    hint = shlex.split(re.search(r"Run it again: kconform (.*)", ran.expect(1).text)[1])
    workspace.kconform(*hint).expect(1, "atol 0.001", "failed (values)")
    file.unlink()
    workspace.kconform(*hint).expect(1, "from its id", "failed (values)")
