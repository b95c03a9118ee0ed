import csv
import json
import shutil
import subprocess
import sys

import pytest
from synthetic_runs import each, kconform, result, write_run


def report(folder, *paths):
    code, printed = kconform("report", *(paths or [folder]), "--out", folder / "out")
    with (folder / "out/results.csv").open(encoding="utf-8", newline="") as file:
        return code, printed, list(csv.DictReader(file))


def test_a_device_that_could_not_start_is_not_green(tmp_path):
    write_run(tmp_path, each("passed"))
    write_run(tmp_path, [], "absent", unavailable="no driver", planned=1)
    code, printed, _ = report(tmp_path)
    assert code == 3
    assert "absent could not start: no driver" in printed


def test_shards_make_one_column_even_on_unlike_machines(tmp_path):
    results = each("passed", "passed")
    write_run(tmp_path / "a", results[:1], shard=[1, 2])
    write_run(tmp_path / "b/deeper", results[1:], shard=[2, 2], device_name="Acme 200")
    code, printed, rows = report(tmp_path)
    assert (code, [row["label"] for row in rows]) == (0, ["acme", "acme"])
    assert "shards ran on different hardware" in printed


def test_one_label_on_other_hardware_or_versions_makes_other_columns(tmp_path):
    write_run(tmp_path, each("passed"))
    write_run(tmp_path, each("failed"), device_name="Acme 200")
    write_run(tmp_path, each("crashed"), versions={"torch": "2.4.0", "acme": "2.0"})
    assert {row["label"]: row["status"] for row in report(tmp_path)[2]} == {
        "acme (Acme 100, acme 1.0)": "passed",
        "acme (Acme 200)": "failed",
        "acme (Acme 100, acme 2.0)": "crashed",
    }


def test_a_file_given_twice_or_copied_counts_once(tmp_path):
    path = write_run(tmp_path, each("passed", "failed"))
    shutil.copy(path, tmp_path / "copy.jsonl")
    _, printed, rows = report(tmp_path, tmp_path, path, path)
    assert len(rows) == 2
    assert "Warning" not in printed


@pytest.mark.parametrize("order", [("passed", "failed"), ("failed", "passed"), ("xfailed", "failed")])
def test_a_clash_never_hides_a_failure(tmp_path, order):
    for status in order:
        write_run(tmp_path, each(status))
    code, printed, rows = report(tmp_path)
    assert (code, [row["status"] for row in rows]) == (1, ["failed"])
    assert "1 case ran more than once with different outcomes" in printed


def test_a_later_run_makes_good_what_was_not_run(tmp_path):
    write_run(tmp_path, each("passed", "not_run"))
    write_run(tmp_path, each("passed", "passed"))
    code, printed, _ = report(tmp_path)
    assert code == 0
    assert "Warning" not in printed


def test_a_missing_shard_is_a_finding(tmp_path):
    write_run(tmp_path, each("passed"), shard=[2, 3])
    code, printed, _ = report(tmp_path)
    assert code == 1
    assert "shards 1/3 and 3/3 are missing" in printed
    assert "<error" in (tmp_path / "out/junit.xml").read_text()


def test_a_run_killed_in_mid_line_is_cut_short(tmp_path):
    path = write_run(tmp_path, each("passed", "passed", "passed"))
    path.write_bytes(path.read_bytes()[:-40])
    code, printed, rows = report(tmp_path)
    assert (code, len(rows)) == (1, 2)
    assert "cut short, after 2 of 3 cases" in printed


def test_different_suites_and_inputs_are_pointed_out(tmp_path):
    write_run(tmp_path, each("passed", inputs_hash="1"))
    write_run(tmp_path, each("passed", inputs_hash="2"), "other", suite_hash="def456")
    report(tmp_path)
    for name in ("index.html", "summary.md", "pytest.html"):
        text = (tmp_path / "out" / name).read_text(encoding="utf-8")
        assert "different suites (abc123 on acme; def456 on other)" in text
        assert "different inputs for 1 case" in text


def test_a_forward_only_kernel_has_fewer_inputs_not_different_ones(tmp_path):
    write_run(tmp_path, each("passed", inputs_hash="1"))
    write_run(tmp_path, each("passed", inputs_hash="2", forward_only=True), "other")
    assert "Warning" not in report(tmp_path)[1]


def test_the_least_that_the_format_promises_is_enough(tmp_path):
    keys = ("kind", "backend", "op", "case", "dtype", "status", "check", "message")
    results = [{key: full[key] for key in keys} for full in each("passed", "failed", "unsupported")]
    lines = [json.dumps(record) for record in [{"kind": "run", "format": 1}, *results]]
    (tmp_path / "bare.jsonl").write_text("\r\n".join(lines), encoding="utf-8-sig")
    code, _, rows = report(tmp_path)
    assert (code, len(rows), rows[0]["label"], rows[0]["ratio"]) == (1, 3, "bare", "")


@pytest.mark.parametrize(
    ("results", "header", "cause"),
    [
        ([result(outputs=[{"ratio": "many"}])], {}, "is malformed"),
        ([result(shapes={"a": 1}) | {"params": [1]}], {}, "is malformed"),
        ([], {"shard": [3, 2]}, "there is no shard 3/2"),
        ([], {"format": 99}, "format 99"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, results, header, cause):
    write_run(tmp_path, results, **header)
    code, printed = kconform("report", tmp_path, "--out", tmp_path / "out")
    assert code == 2
    assert "run0.jsonl" in printed
    assert cause in " ".join(printed.split())
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["nowhere", "."])
def test_a_path_without_results_is_bad_input(tmp_path, name):
    assert kconform("report", tmp_path / name, "--out", tmp_path / "out")[0] == 2


def test_no_command_overwrites_results(tmp_path):
    path = write_run(tmp_path, each("failed"))
    disguised = shutil.copy(path, tmp_path / "results.csv")
    before = path.read_bytes()
    assert kconform("report", path, "--out", tmp_path)[0] == 2
    assert kconform("report", path, "--out", path)[0] == 2
    assert kconform("diff", path, path, "--html", path)[0] == 2
    assert kconform("draft", path, "--out", path)[0] == 2
    assert path.read_bytes() == disguised.read_bytes() == before
    assert not list(tmp_path.glob(".*"))


def test_reports_load_pandas_late_and_torch_never(tmp_path):
    script = f"""
import pathlib, sys, kconform.reports as reports
assert "pandas" not in sys.modules
reports.write_reports([pathlib.Path({str(write_run(tmp_path, each("failed")))!r})], pathlib.Path("out"))
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    names = {"index.html", "results.csv", "summary.md", "pytest.html", "junit.xml"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == names
