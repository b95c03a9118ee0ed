"""`kconform list`, `validate` and `doctor`."""

import pytest
from click.testing import CliRunner
from toy_suite import install, sibling

from kconform.cli import main
from workspace import Finished


@pytest.fixture
def kconform(workspace, monkeypatch):
    install(workspace, widths=range(1, 21))
    sibling(workspace, "absent", "@backend.setup\ndef setup(session):\n    raise Unavailable('No chip.')")
    monkeypatch.chdir(workspace.root)

    def call(*arguments):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        return Finished(result.exit_code, result.output)

    return call


def test_list_shows_an_ops_contract(kconform):
    kconform("list", "ops", "--suite", "toy", "--op", "gate").expect(0, "gate(x, weight, trick)", "width=8")
    kconform("list", "ops", "--op", "rmsnorm").expect(2, "did you mean 'rms_norm'?")


def test_list_groups_ops_by_family_with_the_unnamed_last(kconform):
    listed = kconform("list", "ops", "--suite", "toy", "--op", "gate,rope,rms_norm,layer_norm").expect(0).text
    heads = [line.partition("(")[0] for line in listed.splitlines() if line and line[0] != " "]
    assert heads == ["== norms ==", "layer_norm", "rms_norm", "== rotary ==", "rope", "== other ==", "gate"]


@pytest.mark.parametrize(
    ("given", "ops"),
    [
        ("rotary", {"rope", "rope_table"}),
        ("all_*", {"all_gather", "all_reduce", "all_reduce_rms_norm", "all_to_all"}),
        ("logits,rope", {"cross_entropy", "softmax", "rope"}),
        ("attention", {"attention"}),
    ],
)
def test_op_takes_a_family_or_a_glob(kconform, given, ops):
    ids = kconform("list", "cases", "--level", "smoke", "--op", given).expect(0).text.split()
    assert {case.partition("-")[0] for case in ids} == ops


def test_a_family_or_glob_that_means_no_op_is_refused(kconform):
    kconform("list", "cases", "--op", "expert").expect(2, "did you mean 'experts'?")
    kconform("list", "cases", "--op", "zz*").expect(2, "unknown op 'zz*'")


def test_list_shows_the_ops_of_backends_that_cannot_start(kconform):
    listed = kconform("list", "backends", "--suite", "toy").expect(0, "npu (on npu", "mlu (on mlu")
    assert "absent (on cpu)\n  ops:      gate, twin\n" in listed.text
    assert "cannot be loaded" not in listed.text


def test_shards_are_disjoint_and_complete(kconform):
    whole = kconform("list", "cases", "toy").expect(0).text.split()
    shards = [kconform("list", "cases", "toy", "--shard", f"{part}/3").text.split() for part in (1, 2, 3)]
    assert sorted(case for shard in shards for case in shard) == sorted(whole) and len(whole) == 20
    assert sorted(map(len, shards)) == [6, 7, 7]


def test_doctor_says_what_is_usable_and_why_not(kconform):
    doctor = ("doctor", "--suite", "toy", "--backend")
    kconform(*doctor, "unruly").expect(0, "unruly: usable", "toylib 1.2.0", "cpu, CPU", "gate, twin")
    kconform(*doctor, "absent").expect(3, "absent: not usable: No chip.", "gate, twin")
    kconform(*doctor, "tame", "--device", "xla:1").expect(3, "no xla device")
    kconform(*doctor, "tamer").expect(2, "did you mean 'tame'?")


def test_validate_names_every_bad_file_of_a_suite(kconform, workspace):
    kconform("validate", "toy").expect(0, "gate.yaml: 20 cases")
    workspace.write("toy/cases/bad.yml", "op: gate\ncases:\n  - dtypes: flaot16\n")
    workspace.write("toy/backends/tame.expect.yaml", "- {case: '*', check: values}\n")
    workspace.write("toy/backends/unruli.expect.yaml", "- {case: '*', check: values, reason: Wrong.}\n")
    kconform("validate", "toy").expect(
        2,
        "bad.yml:3: dtypes",
        "tame.expect.yaml:1: a known failure needs a `reason`",
        "did you mean 'unruly'?",
    )


def test_validate_finds_a_case_that_two_files_make(kconform, workspace):
    workspace.write("toy/cases/again.yaml", "op: gate\ncases: [{name: c0}]\n")
    kconform("validate", "toy").expect(2, "gate-c0-float32 is also made at")


def test_a_misspelt_command_gets_the_nearest(kconform):
    kconform("valdiate").expect(2, "did you mean 'validate'?")
