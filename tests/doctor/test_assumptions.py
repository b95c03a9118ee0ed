import json

import click
import pytest

from workspace import CHECKOUT

SUITE = CHECKOUT / "tests/doctor/suite"


def examine(doctor, backend, file):
    return doctor("--deep", "--suite", SUITE, "--backend", backend, "--out", file)


@pytest.fixture(scope="module")
def examined(doctor, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("examined"))
        done = doctor("--deep", "--suite", SUITE, "--backend", "assuming").expect(1)
    [file] = folder.glob("reports/doctor-*.json")
    assert f"Send this file: {file}" in done.text
    return done.text, json.loads(file.read_text())


@pytest.mark.parametrize(
    ("text", "standing", "reason"),
    [
        ("mode true", "confirmed", "4 cases passed, in float16 and float32"),
        ("every case rests on this", "confirmed", "passed"),
        ("an op's own judge passes this", "confirmed", "1 case passed"),
        ("mode false", "in doubt", "4 of 4 cases that rest on it failed"),
        ("mode fatal", "in doubt", "1 of 1 case"),
        ("mode twins", "in doubt", "4 of 4"),
        ("the other twin", "in doubt", "4 of 4"),
        ("mode zeros", "unsettled", "1 passed weakly"),
        ("mode listed", "unsettled", "1 failed as known"),
        ("the kernel's own fault hides this", "unsettled", "so did similar cases without it"),
        ("a declined case shows nothing", "not met", ""),
        ("no case has {x.dtype}", "not met", ""),
    ],
)
def test_each_assumption_gets_the_standing_that_its_cases_support(examined, text, standing, reason):
    printed, record = examined
    [found] = [each for each in record["backends"][0]["assumptions"] if each["text"] == text]
    assert (found["standing"], reason in found.get("reason", "")) == (standing, True), found
    assert any(line.strip().startswith(standing) and line.endswith(text) for line in printed.splitlines())


def test_the_file_holds_the_evidence_and_calls_that_raised(examined):
    printed, record = examined
    [backend] = record["backends"]
    statuses = {each["case"]: each["status"] for each in backend["results"]}
    [doubted] = [each for each in backend["assumptions"] if each["text"] == "mode false"]
    assert {statuses[case] for case in doubted["failed"]} == {"failed"}
    assert {statuses[case] for case in doubted["controls"]} == {"passed"}
    assert doubted["stated_at"][0].endswith("assuming.py:20") and len(backend["assumptions"]) == 12
    assert any("unexpected keyword" in each["message"] for each in backend["results"])
    assert record["complete"] and backend["survey"] == {"cases": 28, "called": 28}
    assert "kconform repro --backend assuming" in printed


def test_an_assumption_across_ranks_is_confirmed_and_that_exits_0(doctor, tmp_path):
    done = examine(doctor, "across_ranks", tmp_path / "sent.json")
    done.expect(0, "passed       3 ranks", "confirmed    all_reduce: the library has max")


def test_a_backend_that_cannot_start_still_gives_a_file_which_is_never_overwritten(doctor, tmp_path):
    file = tmp_path / "sent.json"
    options = ("--backend", "cuda_gemm", "--device", "xla:0", "--out", file)
    doctor("--deep", *options).expect(3, "cuda_gemm cannot start: torch finds no xla device")
    doctor("--deep", *options).expect(2, "sent.json: exists already")
    doctor(*options).expect(2, "--out needs --deep")
    [backend] = json.loads(file.read_text())["backends"]
    assert backend["run"]["unavailable"] == "torch finds no xla device"


def test_ctrl_c_keeps_what_was_found(doctor, tmp_path, monkeypatch):
    def echo(text, echo=click.echo, **options):
        if "copies" in text:
            raise KeyboardInterrupt
        echo(text, **options)

    monkeypatch.setattr(click, "echo", echo)
    examine(doctor, "assuming", tmp_path / "sent.json").expect(3, "Stopped")
    record = json.loads((tmp_path / "sent.json").read_text())
    assert not record["complete"] and record["backends"][0]["probes"][-1]["name"] == "copies"
