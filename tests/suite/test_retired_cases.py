import shutil

from kconform.suite.discovery import Suites, standard_root
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

SUITES = Suites()


def levels(level, **selection):
    return {case.id: case.level for case in load_cases(SUITES, Selection(level=level, **selection))}


def test_a_retired_case_moves_to_the_full_level_and_a_copy_of_its_file_keeps_it(tmp_path):
    copy = tmp_path / "copy.yaml"
    shutil.copy(standard_root() / "cases" / "rms_norm.yaml", copy)
    written, standard = levels("standard", paths=[copy]), levels("standard", ops=["rms_norm"])
    retired, full = written.keys() - standard.keys(), levels("full", ops=["rms_norm"])
    assert retired and {(written[case], full[case]) for case in retired} == {("standard", "full")}
    assert levels("standard", ids=["rms_norm-*"]).keys() == written.keys()


def test_diff_lists_a_retired_case_as_retired_and_not_as_lost(workspace):
    shutil.copy(standard_root() / "cases" / "rms_norm.yaml", workspace.root / "before.yaml")
    chosen = ("--op", "rms_norm", "-k", "general-bfloat16-batch:3-seq:5-hidden:48 and x:")
    workspace.kconform("run", "before.yaml", *chosen, "--out", "before").expect(0)
    workspace.kconform("run", *chosen, "--out", "after").expect(0)
    assert len(workspace.results("after/cpu.jsonl")) < len(workspace.results("before/cpu.jsonl"))
    workspace.kconform("diff", "before", "after").expect(0, "retired")
