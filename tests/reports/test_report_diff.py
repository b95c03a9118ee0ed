import pytest
from synthetic_runs import awkward_run, each, kconform, result, retired, write_run


def diff(folder, old, new, *options):
    return kconform("diff", write_run(folder / "old", old), write_run(folder / "new", new), *options)


@pytest.mark.parametrize(
    ("old", "new", "heading", "code"),
    [
        ("passed", "failed", "New failures: 1", 1),
        ("passed", "crashed", "New failures: 1", 1),
        ("passed", "error", "New failures: 1", 1),
        ("passed", "xfailed", "New failures: 1", 1),
        ("unsupported", "timeout", "Newly run cases that fail: 1", 1),
        ("xfailed", "failed", "New failures: 1", 1),
        ("passed", "unsupported", "Lost coverage: 1", 1),
        ("failed", "unsupported", "Lost coverage: 1", 1),
        ("passed", "not_run", "Lost coverage: 1", 1),
        ("failed", "passed", "Fixes: 1", 0),
        ("xfailed", "xpassed", "Fixes: 1", 0),
        ("unsupported", "passed", "New coverage: 1", 0),
        ("failed", "failed", "Still failing: 1", 0),
        ("failed", "xfailed", "No regression", 0),
        ("passed", "passed", "No regression", 0),
    ],
)
def test_a_change_of_status(tmp_path, old, new, heading, code):
    found, printed = diff(tmp_path, each(old), each(new))
    assert found == code
    assert heading in printed


def test_a_case_that_is_gone_is_lost_coverage(tmp_path):
    code, printed = diff(tmp_path, each("passed", "passed"), each("passed"))
    assert code == 1
    assert "passed -> absent" in printed
    assert "rows:2" in printed


@pytest.mark.parametrize("old", ["passed", "failed"])
@pytest.mark.parametrize("flag", ["forward_only", "lenient"])
def test_a_weaker_pass_is_lost_coverage(tmp_path, old, flag):
    code, printed = diff(tmp_path, each(old), each("passed", **{flag: True}))
    assert code == 1
    assert "Lost coverage: 1" in printed


@pytest.mark.parametrize(
    ("dtype", "old", "new", "grew"),
    [
        ("float32", 1e-7, 5e-7, True),
        ("float32", 1e-7, 1.5e-7, False),
        ("float32", 0, 3e-8, False),
        ("float32", 0, 1e-6, True),
        ("bfloat16", 1e-5, 2e-3, False),
    ],
)
def test_grown_error_ignores_rounding_noise(tmp_path, dtype, old, new, grew):
    runs = [[result(dtype=dtype, error=error)] for error in (old, new)]
    code, printed = diff(tmp_path, *runs)
    assert (code, "Grown error: 1" in printed) == (0, grew)
    assert diff(tmp_path, *runs, "--strict")[0] == grew


def test_devices_are_paired_across_an_upgrade_and_a_new_label(tmp_path):
    write_run(tmp_path / "old", each("passed"), "v1")
    write_run(tmp_path / "old", each("failed"), "other", backend="other")
    write_run(tmp_path / "new", each("passed"), "v2", versions={"torch": "2.4.0", "acme": "2.0"})
    write_run(tmp_path / "new", each("failed"), "other", backend="other")
    code, printed = kconform("diff", tmp_path / "old", tmp_path / "new")
    assert code == 0
    assert "v2: was v1, acme 1.0 -> 2.0" in printed


def test_a_device_that_is_gone_is_a_regression(tmp_path):
    write_run(tmp_path / "old", each("passed"))
    write_run(tmp_path / "old", each("passed"), "other", backend="other")
    code, printed = kconform("diff", tmp_path / "old", write_run(tmp_path / "new", each("passed")))
    assert code == 1
    assert "other: only in the old runs" in printed


def test_a_new_run_that_is_cut_short_is_a_regression(tmp_path):
    old, new = write_run(tmp_path, each("passed")), write_run(tmp_path, each("passed"), planned=5)
    code, printed = kconform("diff", old, new)
    assert code == 1
    assert "cut short" in printed


@pytest.mark.parametrize(
    ("header", "warning"),
    [
        ({"seed": 7}, "the seeds differ (none before, 7 now)"),
        (
            {"replaced_references": {"norm": "mine.py"}},
            "of norm differ (the standard one before, mine.py now)",
        ),
    ],
)
def test_other_seeds_and_references_are_pointed_out(tmp_path, header, warning):
    old, new = write_run(tmp_path, each("passed")), write_run(tmp_path, each("passed"), **header)
    code, printed = kconform("diff", old, new)
    assert (code, warning in printed) == (0, True)
    assert "differ" not in kconform("diff", new, new)[1]


def test_the_page_shows_the_changes_as_text(tmp_path):
    old = write_run(tmp_path, each("passed"))
    code, _ = kconform("diff", old, awkward_run(tmp_path), "--html", tmp_path / "diff.html")
    page = (tmp_path / "diff.html").read_text(encoding="utf-8")
    assert code == 1
    assert "Regression: coverage lost in 1 case; also 1 newly run case that fails" in page
    assert "&lt;img id=planted" in page
    assert "<img" not in page


def test_a_report_shows_the_changes_since_its_baseline(tmp_path):
    write_run(tmp_path / "old", each("passed", "failed"))
    write_run(tmp_path / "new", each("failed", "passed"))
    kconform("report", tmp_path, "--baseline", tmp_path / "old", "--out", tmp_path)
    for name in ("index.html", "summary.md"):
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert "Regression since the baseline: 1 new failure" in text
        assert "failed (values) → passed" in text


def test_a_newly_run_case_that_fails_is_no_regression_and_exits_1(tmp_path):
    code, printed = diff(tmp_path, each("passed"), each("passed", "failed"))
    assert (code, printed.splitlines()[-1]) == (1, "1 newly run case that fails")
    assert printed.startswith(f"Baseline: {tmp_path / 'old/run0.jsonl'} (1 result of acme; run 2026-01-02)")


def test_a_promise_is_not_mended_by_no_longer_being_checked(tmp_path):
    broken = each("failed", check="deterministic", promises={"deterministic": "broken"})
    assert "Lost coverage: 1" in diff(tmp_path, broken, each("passed"))[1]
    assert "Fixes: 1" in diff(tmp_path, broken, each("passed", promises={"deterministic": "kept"}))[1]


def test_a_retired_case_is_not_lost(tmp_path):
    kept, *gone = results = each("passed", "passed", "failed")
    old, new = write_run(tmp_path, results), write_run(tmp_path, [kept], retired=retired(gone))
    code, printed = kconform("diff", old, new, "--strict")
    assert (code, "Retired: 2" in printed, "Lost" in printed) == (0, True, False)
    assert f"To run it: kconform repro --backend acme --suite 'my suite' {gone[1]['case']}" in printed
    assert "Retired: 2" in kconform("report", new, "--baseline", old, "--out", tmp_path)[1]
    summary = (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert "**Retired: 2**" in summary and "1 retired case failed in the baseline" in summary

    code, printed = kconform("diff", old, write_run(tmp_path, [kept], retired=retired(gone[1:])))
    assert (code, "Retired: 1" in printed, "Lost coverage: 1" in printed) == (1, True, True)
    code, printed = kconform("diff", old, write_run(tmp_path, [kept], retired={"norm": 5}))
    assert (code, "malformed" in printed) == (2, True)


def test_the_terminal_says_how_to_see_the_rest(tmp_path):
    runs = each(*["passed"] * 8), each(*["failed"] * 8)
    assert "and 3 more\nTo list every case, add: --html" in diff(tmp_path, *runs)[1]
