"""A claim that is made in parts: shards, a narrowed run, and a run that is resumed."""

import json
import shutil

import pytest

from signoff.packages import edit, install, is_header, is_plain_pass, kconform, read_lines, write_lines


@pytest.fixture(scope="module")
def options(module_workspace):
    return (*install(module_workspace), "--backend", "acme", "--dtype", "fp16")


@pytest.fixture(scope="module")
def shard_runs(module_workspace, options):
    """The first with the command, and the second with plain pytest."""
    module_workspace.write("conftest.py", 'pytest_plugins = ["kconform.plugin"]\n')
    return [
        module_workspace.kconform("run", *options, "--shard", "1/2", "--out", "shards/1"),
        module_workspace.pytest(*options, "--shard", "2/2", "--out", "shards/2", "-q"),
    ]


@pytest.fixture
def shards(shard_runs, module_workspace, tmp_path):
    return shutil.copytree(module_workspace.root / "shards", tmp_path / "shards")


@pytest.fixture
def verify(module_workspace):
    return lambda *arguments: kconform("verify", "--profile", module_workspace.root / "tiny", *arguments)


def test_a_shard_alone_is_only_a_part(shard_runs, shards, verify):
    for number, run in enumerate(shard_runs, 1):
        run.expect(0, f"acme, shard {number}/2: only a part of the claim to tiny-1 in float16")
        written = "".join(file.read_text() for file in (shards / str(number)).glob("certificate.*"))
        assert "only a part" in written and "conforms" not in run.text + written
    assert "conforms" not in verify(shards / "1").expect(1, "missing cases", "shard 2/2").text


def test_shards_verify_together_from_their_folders_or_from_one(shards, verify, tmp_path):
    report = ("report", shards, "--out", tmp_path / "report")
    kconform(*report).expect(0, "not decided for tiny-1")
    verify(shards / "1", shards / "2", "--out", shards / "whole").expect(0, "acme conforms", "no --seed")
    assert json.loads((shards / "whole/certificate.json").read_text())["cases"]["required"] == 104
    verify(shards).expect(0, "acme conforms")
    kconform(*report).expect(0, "conforms to tiny-1")
    for number in "12":
        shutil.copytree(shards / number, tmp_path / "one", dirs_exist_ok=True)
        (tmp_path / "one/acme.jsonl").rename(tmp_path / f"one/{number}.jsonl")
    verify(tmp_path / "one").expect(0, "acme conforms")


def test_a_shard_that_comes_late_completes_the_claim(shards, verify, tmp_path):
    (shards / "2").rename(tmp_path / "late")
    verify(shards, "--out", shards).expect(1, "missing cases")
    (tmp_path / "late").rename(shards / "2")
    verify(shards, "--out", shards).expect(0, "acme conforms")


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"versions": {"torch": "2.4.0"}}, "the versions"),
        ({"backend_hash": "0"}, "the backend's files"),
        ({"device_name": "Other"}, "the device"),
        ({"engine_hash": "0"}, "kconform's files"),
        ({"seed": 0}, "the seed"),
    ],
)
def test_shards_of_unlike_builds_are_refused(shards, verify, changes, said):
    edit(shards / "2/acme.jsonl", is_header, **changes)
    verify(shards).expect(1, f"unlike builds: the shards 1/acme.jsonl and 2/acme.jsonl differ in {said}")


def test_a_shard_twice_and_unpinned_inputs_are_refused(shards, verify):
    shutil.copytree(shards / "1", shards / "again")
    edit(shards / "2/acme.jsonl", is_plain_pass, inputs_hash="0" * 16)
    verify(shards).expect(1, "doubled cases", "not the one that the profile pins")


def test_two_devices_under_one_label_make_two_claims(shards, verify):
    for number in "12":
        shutil.copytree(
            shards / number, other := shards / f"other{number}", ignore=shutil.ignore_patterns("cert*")
        )
        edit(other / "acme.jsonl", is_header, device_name="Other")
    assert verify(shards).expect(0, "Device: Other.").text.count("acme conforms") == 2


@pytest.mark.slow
def test_a_resumed_shard_that_completes_its_folder_ends_with_the_whole(
    shards, module_workspace, options, verify
):
    folder = shards / "1"
    shutil.copytree(shards / "2/outputs", folder / "outputs", dirs_exist_ok=True)
    write_lines(folder / "acme-2of2.jsonl", read_lines(shards / "2/acme.jsonl")[:5])
    again = ("run", *options, "--shard", "2/2", "--out", folder, "--resume")
    module_workspace.kconform(*again, "--feature", "batch_invariant").expect(2, "cannot resume: the profile")
    module_workspace.kconform(*again, "-n", "2").expect(0, "acme conforms")
    verify(folder).expect(0, "acme conforms")


def test_a_narrowed_run_fails_its_claim(module_workspace, options):
    done = module_workspace.kconform(
        "run", *options, "--op", "dropout,sample", "-k", "dropout", "--out", "few"
    )
    done.expect(1, "acme fails its claim", "missing cases: 103 cases", "cannot narrow a claim")
    assert "conforms" not in done.text


@pytest.mark.slow
def test_a_private_suite_cannot_replace_a_reference(workspace):
    options = install(workspace)
    source = "from kconform.suite.discovery import Suites\nop = Suites().op('sample')\n"
    workspace.write("vendor/references/sample.py", source)
    workspace.kconform("run", *options, "--backend", "acme").expect(1, "replaced reference", "sample anew")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--profile", "llm-inferance-1"], "did you mean 'llm-inference-1'"),
        (["--profile", "llm-inference-1", "--feature", "expert"], "unknown feature"),
        (["--profile", "llm-inference-1", "--dtype", "float32"], "unknown dtype"),
        (["--dtype", "float16"], "need --profile"),
    ],
)
def test_a_claim_that_cannot_be_read_runs_nothing(workspace, arguments, said):
    workspace.pytest("-p", "kconform.plugin", *arguments).expect(4, said)
