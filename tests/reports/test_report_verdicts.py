"""Every report states a run's findings and scope, in the same words."""

import csv
import html
import re
from xml.etree import ElementTree

import pytest
from synthetic_runs import each, kconform, write_run

from kconform.results.scope import Scope
from kconform.results.store import read_results, read_run

EMPTY = [{"name": "y", "shape": [0, 64], "ratio": 0}]
EXCUSED = [*each("passed", "unsupported", "xfailed"), *each("passed", op="other", forward_only=True)]


def reports(folder, *options):
    """The exit code, and the text of each place that gives a verdict."""
    code, printed = kconform("report", folder, "--out", folder, *options)
    texts = {"report": printed}
    for name in ("index.html", "pytest.html", "junit.xml", "summary.md"):
        texts[name] = html.unescape((folder / name).read_text(encoding="utf-8")).replace("\\", "")
    return code, texts


@pytest.mark.parametrize(
    ("results", "header", "code", "headline", "sentence"),
    [
        (each("passed", "unsupported"), {}, 0, "no findings", "Judged 1 of 2 cases, in 1 of 1 op"),
        (each("xfailed"), {}, 0, "no findings, but no case passed", "1 xfailed"),
        (each("passed", outputs=EMPTY), {}, 0, "no findings, but only weak passes", "Weak passes"),
        (each("passed", forward_only=True), {}, 0, "no findings", "backward was not checked in 1 case"),
        (each("passed", warnings=["slow"]), {}, 0, "no findings", "Warnings were recorded in 1 case"),
        (each("passed"), {"replaced_references": {"norm": "a.py"}}, 0, "no findings", "reference of norm"),
        (each("failed", "crashed", "timeout", "error", "xpassed", "not_run"), {}, 1, "5 findings", "4 of 6"),
        (EXCUSED, {"require_all": True}, 1, "3 findings", "With --require-all"),
        (each("passed", "not_run"), {}, 1, "incomplete", "Judged 1 of 2 cases"),
        (each("not_run"), {"unavailable": "no driver"}, 3, "could not start", "Judged 0 of 1 case"),
        (each("unsupported"), {}, 3, "nothing verified", "in 0 of 1 op"),
        ([], {}, 3, "nothing verified", "no results"),
    ],
)
def test_the_same_words_everywhere(tmp_path, results, header, code, headline, sentence):
    path = write_run(tmp_path, results, **header)
    scope = Scope.of(read_run(path), read_results(path))
    assert (scope.exit_code, scope.headline) == (code, headline)
    assert sentence in " ".join(scope.sentences)

    found, texts = reports(tmp_path)
    texts["diff"] = kconform("diff", path, path, "--html", tmp_path)[1]
    texts["diff.html"] = (tmp_path / "diff.html").read_text(encoding="utf-8")
    assert found == code
    for name, text in texts.items():
        assert all(words in text for words in (headline, *scope.sentences)), name
        assert not re.search(r"\bconforms?\b", text, re.IGNORECASE), name
    assert bool(re.search("<error|<failure", texts["junit.xml"])) == bool(code)


def test_the_scope_counts_the_cases_that_a_killed_run_never_wrote(tmp_path):
    write_run(tmp_path, each("passed"), planned=37)
    assert "Judged 1 of 37 cases, in 1 of 1 op: 1 passed, 36 not_run." in reports(tmp_path)[1]["report"]


def test_several_devices_share_a_headline(tmp_path):
    for label, status in {"a": "passed", "b": "passed", "c": "unsupported", "d": "failed"}.items():
        write_run(tmp_path, each(status), label)
    code, texts = reports(tmp_path)
    assert code == 1
    assert "Findings on 1 of 4 devices; nothing verified on 1; no findings on 2" in texts["summary.md"]


def test_a_report_can_require_all_afterwards(tmp_path):
    write_run(tmp_path, EXCUSED)
    assert reports(tmp_path)[0] == 0
    code, texts = reports(tmp_path, "--require-all")
    assert code == 1
    for name in ("index.html", "summary.md"):
        for finding in ("norm is unsupported", "norm has a known failure", "other ran forward only"):
            assert finding in texts[name]
    assert ElementTree.parse(tmp_path / "junit.xml").find("testsuite").get("failures") == "3"
    assert '<span class="failed">3 ' in texts["pytest.html"]
    with (tmp_path / "results.csv").open(encoding="utf-8") as file:
        assert [row["finding"] for row in csv.DictReader(file)] == ["0", "1", "1", "1"]


def test_the_files_carry_all_that_was_recorded_of_a_case(tmp_path):
    also = [{"check": "intact", "message": "x changed"}]
    said = {"warnings": ["on the host"], "backward_declined": "no bias", "fallback_check": "device"}
    write_run(tmp_path, each("failed", check="fallback", dtype="uint8", outputs=[], also_failed=also, **said))
    _, texts = reports(tmp_path)
    texts["csv"] = (tmp_path / "results.csv").read_text(encoding="utf-8")
    for name in ("index.html", "pytest.html", "junit.xml", "csv"):
        assert all(words in texts[name] for words in ("intact: x changed", "on the host", "no bias")), name
    assert "norm falls back" in texts["summary.md"]
