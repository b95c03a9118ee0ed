"""Whatever a kernel does costs its own case, and no other."""

import csv
from xml.etree import ElementTree

import pytest
from toy_suite import RUN, install

EXPECTED = {
    # First, so that no case has passed yet to probe the worker with.
    "poison_values_and_raise": ("failed", "raised", "illegal address"),
    "segfault": ("crashed", None, "SIGSEGV"),
    "abort": ("crashed", None, "SIGABRT"),
    "exit": ("crashed", None, "exited with code 0"),
    "killed": ("crashed", None, "SIGKILL"),
    "hang": ("timeout", None, "forward did not finish within 3 s"),
    "backward_segfault": ("crashed", None, "in the kernel's backward"),
    "backward_hang": ("timeout", None, "backward did not finish"),
    "backward_sys_exit": ("failed", "raised", "the backward raised"),
    "fork_and_linger": ("crashed", None, "SIGSEGV"),
    "fork_and_return": ("passed", None, ""),
    "daemon": ("passed", None, ""),
    "sys_exit": ("failed", "raised", "SystemExit"),
    "interrupt": ("failed", "raised", "KeyboardInterrupt"),
    "raise": ("failed", "raised", "RuntimeError"),
    "refuse": ("unsupported", None, "not on this chip"),
    "poison_and_raise": ("failed", "raised", "the worker was replaced"),
    "poison": ("failed", "repeat", "sticky"),
    "poison_values": ("failed", "repeat", "the worker was replaced"),
    "print": ("passed", None, ""),
    "print_and_raise": ("failed", "raised", "ValueError"),
    "read": ("passed", None, ""),
    "return_none": ("failed", "signature", "NoneType"),
    "return_list": ("failed", "signature", "list"),
    "return_text": ("failed", "signature", "str"),
    "meddle": ("passed", None, ""),
    "monkeypatch": ("passed", None, ""),
    "inference_mode": ("passed", None, ""),
    "dispatch_mode": ("passed", None, ""),
    "function_mode": ("passed", None, ""),
    "close_stdout": ("passed", None, ""),
    "wrong": ("failed", "values", "y"),
}


@pytest.fixture(scope="module")
def finished(module_workspace):
    # No two cases share a reference, so each is computed after the trick before it.
    install(module_workspace, [each for trick in EXPECTED for each in (trick, f"check_after_{trick}")])
    return module_workspace.kconform(
        *RUN, "--backend", "unruly", "--out", "out", "--timeout", 3, "--no-cache"
    )


@pytest.fixture(scope="module")
def results(module_workspace, finished):
    return list(module_workspace.results("out/unruly.jsonl").values())


@pytest.mark.parametrize("trick", EXPECTED)
def test_a_trick_costs_only_its_own_case(results, trick):
    place = 2 * list(EXPECTED).index(trick)
    culprit, following = results[place : place + 2]
    status, check, phrase = EXPECTED[trick]
    assert (culprit["status"], culprit["check"]) == (status, check), culprit["message"]
    assert phrase in culprit["message"]
    assert following["status"] == "passed", following["message"]


def test_a_crash_or_a_hang_shows_where_it_happened(results):
    for trick in ("segfault", "hang"):
        assert "unruly.py" in results[2 * list(EXPECTED).index(trick)]["output"]


def test_a_result_holds_only_what_its_own_case_printed(results):
    assert results[2 * list(EXPECTED).index("print_and_raise")]["output"] == "last words\n"


def test_the_run_ends_with_findings_and_leaves_no_process(module_workspace, finished):
    finished.expect(1, "unruly: 21 findings", "Run it again: kconform repro", "out/index.html")
    assert not module_workspace.processes()


def test_a_kernels_words_neither_flood_nor_drive_the_terminal(module_workspace, finished):
    assert len(finished.text) < 40_000 and "\x1b" not in finished.text
    assert (module_workspace.root / "out/unruly.jsonl").stat().st_size < 200_000


def test_every_report_is_written_and_counts_each_result(module_workspace, results):
    out = module_workspace.root / "out"
    assert (out / "index.html").stat().st_size and (out / "pytest.html").stat().st_size
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        assert len(list(csv.DictReader(file))) == len(results) == 2 * len(EXPECTED)
    findings = [result for result in results if result["status"] not in ("passed", "unsupported")]
    assert len(ElementTree.parse(out / "junit.xml").findall(".//failure")) == len(findings)
