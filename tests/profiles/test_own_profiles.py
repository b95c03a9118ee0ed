"""A customer's profile: making it, handing it over, and what is refused afterwards."""

import json
import shutil

import pytest
from click.testing import CliRunner

from kconform.cli import main
from kconform.errors import InputError
from kconform.suite.discovery import Suites
from kconform.suite.profiles import load_profile

CASES = """\
op: rms_norm
defaults: {dtypes: [bfloat16, float16], shapes: {batch: 2, seq: 3, hidden: 16}}
cases:
  - {name: rows, shapes: {batch: 1, seq: [1, 5], hidden: 16}}
  - {name: views, tags: views, layouts: {x: padded}}
  - {name: wide, tags: wide, dtypes: float32}
  - {name: wide_views, tags: [wide, views], dtypes: float32, layouts: {x: padded}}
  - {name: huge, level: full, shapes: {batch: 64, seq: 4096, hidden: 8192}}
"""
FAULTY_AND_CORRECT = ["--only-kconform", "--seeds", "1", "--jobs", "1", "--json", "scores.json"]


def kconform(*arguments, code=0):
    finished = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert finished.exit_code == code, finished.output
    return finished.output


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new, 1), encoding="utf-8")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model.yaml").write_text(CASES)
    kconform(
        "profile", "new", tmp_path / "model.yaml", "--out", tmp_path / "acme-1", "--feature", "views,wide"
    )
    return tmp_path / "acme-1"


def required(folder, dtype=None, features=()):
    return load_profile(Suites(), folder).requirements(dtype, features)


def test_a_case_is_required_once_all_its_features_are_claimed(folder):
    def names(*claim):
        return [(each.case.name, each.case.dtype, each.parts) for each in required(folder, *claim)]

    assert names() == [("rows", "bfloat16", ("core",))] * 2
    assert names("fp16", ["wide"]) == [("rows", "float16", ("core",))] * 2 + [("wide", "float32", ("wide",))]
    assert names(None, ["all"])[-1] == ("wide_views", "float32", ("views", "wide"))


def test_a_promise_holds_on_every_required_case_and_changes_the_digest(folder):
    before = load_profile(Suites(), folder).digest
    edit(folder / "profile.yaml", "features:\n", "features:\n  same: {promise: deterministic}\n")
    assert load_profile(Suites(), folder).digest != before
    assert {each.promises for each in required(folder, None, ["same", "views"])} == {("deterministic",)}
    assert {each.promises for each in required(folder, None, ["views"])} == {()}


def test_how_the_files_were_saved_does_not_count(folder):
    before = load_profile(Suites(), folder).digest
    for file in folder.iterdir():
        file.write_bytes(f"# Sent by mail\n{file.read_text()}".replace("\n", "\r\n").encode("utf-16"))
    moved = folder.rename(folder.with_name("acme-1 (copy)"))
    (moved / "._model.yaml").write_bytes(b"\x00\x05\x16\x07")
    assert before in kconform("validate", moved / "profile.yaml")


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("model.yaml", "[1, 5]", "[1, 4]", "model.yaml:4: the cases of rms_norm-rows-bfloat16 have changed"),
        ("model.yaml", "[1, 5]", "1", "model.yaml:4: the cases of rms_norm-rows-bfloat16 have changed"),
        ("model.yaml", "name: rows,", "name: rows, backward: false,", "model.yaml:4: the cases of"),
        ("model.yaml", "name: rows,", "name: rows, tags: wide,", "model.yaml:4: rms_norm-rows-bfloat16+wide"),
        (
            "model.yaml",
            "name: rows,",
            "name: rows, level: full,",
            "profile.lock:3: rms_norm-rows-bfloat16 was",
        ),
        ("model.yaml", "name: rows,", "name: rows, tolerance: {atol: 1},", "model.yaml:4: a profile's cases"),
        ("profile.lock", "float16: ", "float16: z", "profile.lock:3: this line is damaged"),
        ("profile.yaml", "name: acme-1", "name: acme 1", "profile.yaml:1: name: 'acme 1' must be"),
        ("profile.yaml", "name: acme-1", "name: tensor-ops-1", "differs from the standard profile"),
        ("profile.yaml", "name: acme-1\n", "", "profile.yaml:1: a profile needs `name`"),
        ("profile.yaml", "dtypes:", "dtype:", "profile.yaml:3: a profile: unknown key 'dtype'; did you mean"),
        ("profile.yaml", "- float16", "- float17", "profile.yaml:5: dtypes: unknown dtype 'float17'"),
        ("profile.yaml", "  views:", "  core:", "profile.yaml:8: a feature's name: 'core' is reserved"),
        ("profile.yaml", "features:", "features:\n  a: {promise: fast}", "profile.yaml:8: promise: unknown"),
        (
            "profile.yaml",
            "features:",
            "features:\n  experts: Nothing.",
            "profile.yaml:8: the feature experts",
        ),
        ("profile.yaml", "- float16", "- float16\n- float64", "the core has no case in float64"),
    ],
)
def test_a_changed_profile_is_refused_with_its_place_and_cause(folder, file, old, new, said):
    edit(folder / file, old, new)
    assert said in kconform("validate", folder, code=2)


def test_pinning_anew_makes_another_profile(folder):
    before = load_profile(Suites(), folder).digest
    edit(folder / "model.yaml", "[1, 5]", "[1, 4]")
    assert before not in kconform("profile", "pin", folder)
    assert required(folder)[1].case.shapes["seq"] == 4


def test_a_private_suite_adds_profiles_but_replaces_no_standard_one(folder, tmp_path):
    for name in ("acme-1", "llm-inference-1"):
        shutil.copytree(folder, tmp_path / "suite/profiles" / name)
    suites = Suites([tmp_path / "suite"])
    assert not load_profile(suites, "acme-1").is_standard
    assert load_profile(suites, "llm-inference-1").digest == load_profile(Suites(), "llm-inference-1").digest


def test_nothing_is_written_over_or_left_half_made(folder, tmp_path):
    cases, lock = tmp_path / "model.yaml", (folder / "profile.lock").read_text()
    assert "exists already" in kconform("profile", "new", cases, "--out", folder, code=2)
    for options, said in (
        (["--feature", "view"], "did you mean 'views'"),
        (["--name", "llm-training-1"], "name of a standard profile"),
        (["--level", "smoke"], "no case is at level smoke"),
    ):
        assert said in kconform("profile", "new", cases, "--out", tmp_path / "other", *options, code=2)
    edit(folder / "model.yaml", "tags: wide, ", "tags: [wide, views], ")
    assert "the feature wide requires nothing" in kconform("profile", "pin", folder, code=2)
    assert not (tmp_path / "other").exists() and (folder / "profile.lock").read_text() == lock


def test_a_case_file_is_not_taken_for_a_profile(folder):
    with pytest.raises(InputError, match="`kconform profile new` makes one"):
        load_profile(Suites(), folder / "model.yaml")


@pytest.mark.slow
def test_the_cases_of_a_claim_are_listed_and_selfchecked(folder, workspace):
    claim = ["--profile", folder, "--feature", "views", "--dtype", "float16"]
    ids = kconform("list", "cases", *claim).split()
    assert ids == [each.case.id for each in required(folder, "float16", ["views"])]
    workspace.kconform("selfcheck", *claim, *FAULTY_AND_CORRECT).expect(1, "no case triggers it")
    [score] = json.loads((workspace.root / "scores.json").read_text())["scores"]
    caught = {case for fault in score["faults"] for case in fault["caught"].values()}
    assert (score["dtype"], score["cases"]) == ("float16", 3) and ids[-1] in caught and caught <= {*ids}
    assert "need --profile" in kconform("list", "cases", "--feature", "views", code=2)


@pytest.mark.slow
def test_a_vendor_meets_the_profile_of_a_model_on_the_pinned_inputs(workspace):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = {"model_type": "llama", "dtype": "bfloat16", "max_position_embeddings": 20, "vocab_size": 50}
    file, cases = workspace.write("config.json", json.dumps(config | sizes)), workspace.root / "model.yaml"
    kconform("from-model", file, "--train", "--tp", "2", "--out", cases)
    kconform("profile", "new", cases, "--out", folder := workspace.root / "tiny-llama-1")
    workspace.kconform("run", "--profile", folder, "--backend", "cpu", "--out", "out").expect(0)
    results = workspace.results("out/cpu.jsonl")
    assert sorted(results) == sorted(kconform("list", "cases", cases).split())
    assert {"all_reduce", "adamw", "sample"} <= {each["op"] for each in results.values()}
    workspace.kconform("repro", "--backend", "cpu", list(results)[-1]).expect(0)
