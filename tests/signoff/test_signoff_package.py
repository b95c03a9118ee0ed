"""One run of a profile on two backends, and what `kconform verify` makes of it and of edited copies."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from kconform.results.stored import digest_of
from signoff.packages import edit, has, install, is_header, is_plain_pass, kconform, read_lines, write_lines

FEATURES = ("--feature", "collectives", "--feature", "batch_invariant")


@pytest.fixture(scope="module")
def run(module_workspace):
    options = (*install(module_workspace), *FEATURES, "--seed", "7", "--backend", "acme,shoddy")
    return module_workspace.kconform("run", *options, "--out", "out")


class Package:
    """A copy of one backend's part of the run."""

    def __init__(self, root, folder, backend):
        other = {"acme": "shoddy", "shoddy": "acme"}[backend]
        self.folder = shutil.copytree(root / "out", folder, ignore=shutil.ignore_patterns(f"*{other}*"))
        self.profile = root / "tiny"
        self.results = folder / f"{backend}.jsonl"
        self.certificate = folder / f"certificate-{backend}.json"

    def verify(self, *options):
        return kconform("verify", self.folder, "--profile", self.profile, *options)

    def refusals(self, *options):
        """Their kinds, once the certificate is out of the way."""
        for suffix in (".json", ".html"):
            self.certificate.with_suffix(suffix).unlink(missing_ok=True)
        self.said = self.verify(*options).expect(1, "fails its claim").text
        assert "conforms" not in self.said
        lines = (line.strip() for line in self.said.splitlines()[1:])
        return {line.partition(":")[0] for line in lines if line[0].islower()}

    def stored(self, op, rank=0, **more):
        line = next(filter(has("stored", op=op, status="passed", **more), read_lines(self.results)))
        return line, self.folder / f"outputs/{op}-{line['stored'][rank]}.safetensors"


@pytest.fixture
def acme(run, module_workspace, tmp_path):
    return Package(module_workspace.root, tmp_path / "first", "acme")


@pytest.fixture
def shoddy(run, module_workspace, tmp_path):
    return Package(module_workspace.root, tmp_path / "second", "shoddy")


def test_each_backend_gets_its_verdict(run):
    run.expect(
        1,
        "acme conforms to tiny-1 in bfloat16, with collectives and batch_invariant",
        "105 required cases of 5 ops: 104 passed, and 1 waived.",
        "Waiver ACME-17: 1 case of rms_norm until 2999-01-31",
        "shoddy fails its claim",
        "emulation: a stand-in for the hardware ran these cases: a simulator",
        "backward not checked: rms_norm-trained-",
        "declined cases: 2 cases of 2 ops",
        "failed cases: linear-tall-",
    )


def test_the_certificate_states_the_platform_the_claim_and_the_waivers(acme, module_workspace):
    stated = json.loads(acme.certificate.read_text())
    expected = {
        "verdict": "conforms",
        "profile": "tiny-1",
        "standard_profile": False,
        "seed": 7,
        "driver": "7.1",
        "toolkit": "AcmeKit 3",
        "features_met": ["collectives", "batch_invariant"],
        "features_not_claimed": ["wide"],
    }
    assert expected.items() <= stated.items()
    assert stated["libraries"]["torch"] == torch.__version__ and "rms_norm" in stated["composed"]
    assert [(each["issue"], len(each["cases"])) for each in stated["waivers"]] == [("ACME-17", 1)]
    page = acme.certificate.with_suffix(".html").read_text()
    for text in (
        "ACME-17",
        "Flips the sign.",
        "&lt;b&gt;1.0",
        stated["device"],
        "not which device made them",
    ):
        assert text in page
    for file in (module_workspace.root / "out").glob("certificate-shoddy.*"):
        assert "conforms" not in file.read_text() and "a simulator" in file.read_text()


def test_the_report_shows_each_verdict_and_links_to_its_certificate(acme, shoddy, module_workspace):
    page = (module_workspace.root / "out/index.html").read_text()
    assert 'href="./certificate-acme.html"' in page and "does not conform to tiny-1" in page

    def report(package):
        return kconform("report", package.folder, "--out", package.folder / "report")

    report(acme).expect(0, "Its claim: conforms to tiny-1")
    assert 'href="./../certificate-acme.html"' in (acme.folder / "report/index.html").read_text()
    edit(acme.results, has(status="xfailed"), waivers=[{"issue": "A", "expires": "2020-01-01"}])
    report(acme).expect(1, "does not conform to tiny-1: expired waivers")
    shoddy.certificate.write_text(shoddy.certificate.read_text().replace('"fails"', '"conforms"'))
    report(shoddy).expect(1, "does not conform to tiny-1: the certificate disagrees")


def test_an_honest_package_verifies_however_it_was_carried(acme):
    lines = read_lines(acme.results)
    acme.results.unlink()
    write_lines(renamed := acme.folder / "renamed.jsonl", [lines[0], *reversed(lines[1:])])
    for file in (renamed, *acme.folder.glob("certificate*")):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    write_lines(acme.folder / "other.jsonl", [{"kind": "run", "format": 1}])
    acme.verify(renamed, "--seed", "7", "--dtype", "bf16", *FEATURES).expect(
        0, "acme conforms", "in 5 ops", "not which device made them", "other.jsonl: no claim"
    )


def test_a_large_output_is_stored_in_part(acme):
    line, file = acme.stored("linear")
    assert line["outputs"][0]["shape"] == [1, 800, 800] and 200_000 < file.stat().st_size < 1_001_000


@pytest.mark.parametrize(
    ("fits", "dropped", "changes", "kinds"),
    [
        (is_plain_pass, (), {"status": "not_run"}, {"missing cases"}),
        (is_plain_pass, (), {"case": "rms_norm-easier"}, {"missing cases", "foreign cases"}),
        (is_plain_pass, (), {"shapes": {"hidden": 1}}, {"changed cases"}),
        (is_plain_pass, (), {"params": {"eps": 1}}, {"changed cases"}),
        (is_plain_pass, (), {"reduced": ["int4"]}, {"changed cases"}),
        (is_plain_pass, (), {"tolerance": {"atol": 1, "rtol": 1}}, {"explicit tolerance"}),
        (is_plain_pass, (), {"lenient": True}, {"explicit tolerance"}),
        (is_plain_pass, (), {"inputs_hash": "0" * 16}, {"other inputs"}),
        (is_plain_pass, (), {"check": "bounds"}, {"contradicted status"}),
        (is_plain_pass, (), {"message": "the kernel takes float32"}, {"contradicted status"}),
        (is_plain_pass, ("outputs",), {}, {"contradicted status"}),
        (is_plain_pass, ("promises",), {}, {"promise not checked"}),
        (is_plain_pass, (), {"promises": {"batch_invariant": "not_applicable"}}, {"promise not checked"}),
        (is_plain_pass, (), {"device": "cpu", "device_name": "Other"}, {"unlike builds"}),
        (is_plain_pass, (), {"status": "xpassed"}, {"stale known failures"}),
        (
            has(status="xfailed"),
            (),
            {"status": "passed", "check": None, "message": ""},
            {"contradicted status"},
        ),
        (has(status="xfailed"), ("waivers",), {}, {"known failures without a waiver"}),
        (
            has(status="xfailed"),
            (),
            {"waivers": [{"expires": "2999-01-01"}]},
            {"known failures without a waiver"},
        ),
        (
            has(status="xfailed"),
            (),
            {"waivers": [{"issue": "A", "expires": "2020-01-01"}]},
            {"expired waivers"},
        ),
        (
            is_plain_pass,
            (),
            {"status": "xfailed", "waivers": [{"issue": "A", "expires": "2999-01-01"}]},
            {"too many waivers"},
        ),
        (has(name="trained"), (), {"outputs": [{"name": "y", "ratio": 0.1}]}, {"contradicted status"}),
        (has("stored", op="sample"), ("stored",), {}, {"missing stored outputs"}),
        (has("stored", op="sample"), (), {"stored": ["/../../acme.jsonl"]}, {"missing stored outputs"}),
        (is_header, (), {"emulation": ["a simulator"]}, {"emulation"}),
        (is_header, (), {"replaced_references": {"linear": "linear.py"}}, {"replaced reference"}),
        (is_header, (), {"references_hash": "0" * 16}, {"replaced reference"}),
        (is_header, (), {"no_fallback": True}, {"contradicted status"}),
    ],
)
def test_an_edited_line_is_refused_for_its_own_reason(acme, fits, dropped, changes, kinds):
    edit(acme.results, fits, *dropped, **changes)
    assert acme.refusals() == kinds


def test_lost_and_doubled_lines_are_refused(acme):
    lines = read_lines(acme.results)
    write_lines(acme.results, [*lines[:2], *lines[1:]])
    acme.results.write_bytes(acme.results.read_bytes()[:-20])
    assert acme.refusals() == {"missing cases", "doubled cases"}
    assert lines[1]["case"] in acme.said and lines[-1]["case"] in acme.said


def test_another_seed_has_other_inputs_and_another_sample(acme):
    edit(acme.results, is_header, seed=8)
    assert acme.refusals("--seed", "7") >= {
        "other seed",
        "other inputs",
        "missing stored outputs",
        "stored outputs fail when judged again",
    }


def test_the_reviewer_can_demand_more_than_was_claimed(acme):
    assert acme.refusals("--feature", "wide", "--dtype", "fp16") == {"smaller claim"}
    assert "lacks wide" in acme.said and "asks for float16" in acme.said


def test_a_feature_cannot_be_added_afterwards(acme):
    claimed = read_lines(acme.results)[0]["profile"]
    edit(acme.results, is_header, profile=claimed | {"features": [*claimed["features"], "wide"]})
    assert "missing cases" in acme.refusals() and "rms_norm-wide-" in acme.said


def test_the_profile_is_the_verifiers_own(acme):
    claimed = read_lines(acme.results)[0]["profile"]
    kconform("verify", acme.folder).expect(1, "give your own copy with --profile")
    edit(acme.results, is_header, profile=claimed | {"name": str(acme.profile)})
    kconform("verify", acme.folder).expect(1, "give your own copy with --profile")
    edit(acme.results, is_header, profile=claimed | {"digest": "0" * 16})
    assert acme.refusals() == {"other profile"}


def test_failures_that_were_edited_with_care_fail_when_judged_again(shoddy):
    figures = [{"name": "y", "ratio": 0.5}]
    kept = {"batch_invariant": "kept"}
    edit(
        shoddy.results,
        has(op="linear"),
        status="passed",
        check=None,
        message="",
        outputs=figures,
        promises=kept,
    )
    refusals = shoddy.refusals()
    assert "stored outputs fail when judged again" in refusals
    assert not {"failed cases", "contradicted status"} & refusals


@pytest.mark.parametrize(
    ("op", "more", "name", "spoil"),
    [
        ("rms_norm", {"name": "widths"}, "y", lambda values: values * 1.1),
        ("rms_norm", {"name": "trained"}, "grad weight", torch.neg),
        ("rms_norm", {"name": "trained"}, "grad x", None),
        ("linear", {}, "y", lambda values: torch.cat([values[:-1], values[-1:] + 9])),
        ("dropout", {}, "grad x", torch.neg),
        ("dropout", {}, "y of draw 3", torch.zeros_like),
        ("sample", {}, "ids of draw 2", lambda ids: ids + 16),
        ("all_reduce", {"rank": 1}, "y in step 1", torch.neg),
    ],
)
def test_wrong_stored_outputs_fail_even_under_their_right_digest(acme, op, more, name, spoil):
    line, file = acme.stored(op, **more)
    tensors = load_file(file)
    values = tensors.pop(name)
    save_file(tensors | ({name: spoil(values)} if spoil else {}), forged := file.with_name("forged"))
    digests = list(line["stored"])
    digests[more.get("rank", 0)] = digest = digest_of(forged.read_bytes())
    forged.rename(file.with_name(f"{op}-{digest}.safetensors"))
    edit(acme.results, has(case=line["case"]), stored=digests)
    assert acme.refusals() == {"stored outputs fail when judged again"}


def test_lost_cut_and_replaced_files_are_refused(acme):
    acme.stored("sample")[1].unlink()
    cut = acme.stored("linear")[1]
    cut.write_bytes(cut.read_bytes()[:1000])
    wider = acme.stored("dropout")[1]
    save_file({name: each.double() for name, each in load_file(wider).items()}, wider)
    saved_again = acme.stored("rms_norm")[1]
    save_file({name: each.clone() for name, each in load_file(saved_again).items()}, saved_again, {"a": "b"})
    assert acme.refusals() == {"missing stored outputs", "damaged stored outputs"}
    assert "damaged stored outputs: 3 cases" in acme.said


@pytest.mark.parametrize(
    ("suffix", "old", "new", "said"),
    [
        (".json", '"7.1"', '"8.0"', "differs from the results in `driver`"),
        (".json", '"acme"', '"other"', "`label`"),
        (".json", "{", "[", "is not a certificate"),
        (".html", "ACME-17", "None", "is not the page that the results give"),
    ],
)
def test_an_edited_certificate_is_refused(acme, suffix, old, new, said):
    file = acme.certificate.with_suffix(suffix)
    file.write_text(file.read_text().replace(old, new))
    assert "conforms" not in acme.verify().expect(1, "certificate disagrees", said).text


def test_only_unreadable_input_exits_2(acme, tmp_path):
    kconform("verify", tmp_path / "nowhere").expect(2, "no such file or folder")
    edit(acme.results, is_plain_pass, outputs=7)
    acme.verify().expect(2, "acme.jsonl", "is malformed")
    edit(acme.results, is_header, profile="tiny-1")
    acme.verify().expect(2, "acme.jsonl:1", "is malformed")
    edit(acme.results, is_header, "profile")
    acme.verify().expect(1, "no claim")


def test_a_refusal_beside_the_vendors_certificate_decides_the_report(acme):
    acme.stored("sample")[1].unlink()
    acme.verify("--out", acme.folder / "verified").expect(1)
    done = kconform("report", acme.folder, "--out", acme.folder / "report")
    done.expect(1, "does not conform to tiny-1: missing stored outputs")
    for name in ("junit.xml", "pytest.html"):
        assert "missing stored outputs" in (acme.folder / "report" / name).read_text()


def test_a_record_of_a_refusal_does_not_cover_another_page(acme):
    acme.verify("--seed", "8", "--out", acme.folder / "old").expect(1)
    (acme.folder / "old/certificate.html").write_text("acme conforms, with every feature")
    acme.verify().expect(1, "certificate disagrees")


def test_a_mistake_of_the_reviewer_does_not_spoil_the_package(acme):
    acme.verify("--seed", "8", "--out", acme.folder).expect(1, "other seed")
    acme.verify("--seed", "7", "--out", acme.folder).expect(0, "acme conforms")
