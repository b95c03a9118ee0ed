import csv
import html
import json
import re
from xml.etree import ElementTree

import pytest
from synthetic_runs import AWKWARD, awkward_run, each, kconform, result, write_run

from kconform.reports import pytest_page, write_reports
from kconform.results.records import STATUSES


def written(folder, name):
    write_reports(sorted(folder.glob("*.jsonl")), folder)
    return (folder / name).read_text(encoding="utf-8")


def pytest_counts(page):
    return {kind: int(number) for kind, number in re.findall(r'<span class="(\w+)">([1-9]\d*) ', page)}


def pytest_tests(page):
    return json.loads(html.unescape(re.search(r'data-jsonblob="([^"]*)"', page)[1]))["tests"]


def test_pytest_html_counts_crashes_and_timeouts_as_failures(tmp_path):
    write_run(tmp_path, each(*STATUSES))
    page = written(tmp_path, "pytest.html")
    assert pytest_counts(page) == {
        "failed": 3,
        "passed": 1,
        "skipped": 1,
        "xfailed": 1,
        "xpassed": 1,
        "error": 2,
    }
    assert len(pytest_tests(page)) == len(STATUSES)


def test_pytest_html_carries_the_metrics_and_the_time_of_the_run(tmp_path):
    write_run(tmp_path, [result(error=1.25e-7, seconds=125)])
    page = written(tmp_path, "pytest.html")
    [[test]] = pytest_tests(page).values()
    assert "<td>1.25e-7</td>" in test["resultsTableRow"]
    assert "MARE 1.25e-7" in test["log"]
    assert "1 test took 00:02:" in page


def test_a_long_pytest_html_lists_the_failures_and_counts_everything(tmp_path, monkeypatch):
    monkeypatch.setattr(pytest_page, "ALL_ROWS_UP_TO", 5)
    monkeypatch.setattr(pytest_page, "GRAVEST_ROWS", 2)
    write_run(tmp_path, each("passed", "passed", "unsupported", "crashed", "passed", "failed"))
    page = written(tmp_path, "pytest.html")
    assert pytest_counts(page) == {"failed": 2, "passed": 3, "skipped": 1}
    assert [test["result"] for [test] in pytest_tests(page).values()] == ["Failed", "Failed"]


def test_pytest_html_ignores_the_users_pytest_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-n 2 --no-such-option")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conftest.py").write_text("raise SystemExit")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option")
    write_run(tmp_path, each("passed"))
    assert pytest_counts(written(tmp_path, "pytest.html")) == {"passed": 1}


def test_junit_fails_on_every_finding(tmp_path):
    write_run(tmp_path, each(*STATUSES))
    [suite] = ElementTree.fromstring(written(tmp_path, "junit.xml"))
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["9", "4", "2", "2"]
    failures = {failure.get("type"): failure.text for failure in suite.iter("failure")}
    assert set(failures) == {"failed", "crashed", "timeout", "xpassed"}
    assert "kconform repro --backend acme --suite 'my suite' norm-grid-" in failures["crashed"]


def test_the_csv_gives_the_worst_figure_and_takes_nan_for_the_worst(tmp_path):
    outputs = [{"name": "y", "ratio": 0.5, "mare": 0.25}, {"name": "grad x", "ratio": "nan", "mare": 0.75}]
    bare_nan = [{"name": "y", "ratio": float("nan")}]
    write_run(tmp_path, [result("failed", outputs=outputs), result("failed", op="z", outputs=bare_nan)])
    first, second = csv.DictReader(written(tmp_path, "results.csv").splitlines())
    assert (first["ratio"], first["mare"], first["rmse"], second["ratio"]) == ("inf", "0.75", "", "inf")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\n=1", "a\n=1"])
def test_no_csv_cell_starts_a_formula(tmp_path, text):
    awkward_run(tmp_path, text)
    written(tmp_path, "results.csv")
    with (tmp_path / "results.csv").open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    assert len(rows) == 4
    assert not [cell for row in rows for cell in row if cell.lstrip(" ").startswith(tuple("=+-@\t\r\n"))]


def test_awkward_text_stays_text(tmp_path):
    awkward_run(tmp_path)
    case = ElementTree.fromstring(written(tmp_path, "junit.xml")).find(".//testcase")
    assert case.get("name").startswith(AWKWARD.partition("\x00")[0] + r"\x00\ud800")
    for name in ("index.html", "pytest.html", "summary.md"):
        assert "<img id=planted" not in (tmp_path / name).read_text(encoding="utf-8")
    summary = (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert "[a](b)" not in summary
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in summary.splitlines() if line[:1] == "|"} == {3, 5}


def test_a_watched_scripts_text_may_hold_any_bytes(tmp_path):
    wrong = result("failed", **dict.fromkeys(("module", "line", "function", "message"), AWKWARD))
    watch = {"ended": AWKWARD, "unjudged": [[AWKWARD, AWKWARD, 1]]}
    assert kconform("report", write_run(tmp_path, [wrong], watch=watch), "--out", tmp_path)[0] == 1
    for name in ("index.html", "summary.md"):
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert "is wrong" in text and "<img" not in text and "\x00" not in text
