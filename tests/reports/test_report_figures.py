"""In Chromium: what the pages say of accuracy, of changes and of other devices is true."""

import re

import pytest
from synthetic_runs import each, kconform, result, retired, write_run

from kconform.reports import pytest_page, write_reports

pytestmark = pytest.mark.libraries


def build(folder):
    return write_reports(sorted(folder.glob("*.jsonl")), folder)


def tensor(name, error, ratio=0.3, **more):
    figures = dict.fromkeys(("max_abs", "diff1", "diff2", "mare", "mere", "rmse", "rmse_all"), error)
    return {"name": name, "shape": [4, 64], "ratio": ratio, **figures, **more}


def cases(sizes, *outputs, status="passed", **more):
    return [result(status, shapes={"rows": size}, outputs=list(outputs), **more) for size in sizes]


def comparisons(page, op):
    """Each one's heading, with each device's cases and RMSE."""
    return page.locator(f".plot[data-op={op}] .figures tbody").evaluate_all(
        """bodies => bodies.map(body => [
            body.querySelector("th").textContent,
            ...[...body.rows].map(row => [0, 1, 8].map(i => row.querySelectorAll("td")[i].textContent)),
        ])"""
    )


def test_accuracy_compares_like_with_like(visit, expect, tmp_path):
    half, grad = {"dtype": "float16"}, tensor("grad x", 0.5, ratio=0.9)
    wide = cases([1, 2], tensor("y", 1e-4, 0.1), grad, **half) + cases([3], tensor("y", 0.452, 0.8), **half)
    wide += cases(range(20), tensor("y", 1e-4), op="tiers") + cases([1], tensor("y", 1e-7))
    narrow = cases([1, 2], tensor("y", 6e-4, 0.4), forward_only=True, **half)
    narrow += cases(range(20), tensor("y", 2e-4), op="tiers")
    write_run(tmp_path, wide + cases([1], tensor("y", 1e-4), op="inputs", inputs_hash="a"), "a")
    write_run(tmp_path, narrow + cases([1], tensor("y", 2e-4), op="inputs", inputs_hash="b"), "b")
    write_run(tmp_path, cases([0], tensor("y", 3e-4), op="tiers"), "smoke")
    write_run(tmp_path, cases(range(20), tensor("y", 4e-4), op="tiers"), "seeded", seed=7)
    page = visit(build(tmp_path))

    assert comparisons(page, "norm") == [
        ["float16 outputs 2 shared cases", ["a", "2 of 3", "0.0001"], ["b", "2", "0.0006"]],
        ["float16 gradients nothing to compare with", ["a", "2", "0.5"]],
        ["float32 outputs nothing to compare with", ["a", "1", "1e-7"]],
    ]
    plot = page.locator(".plot[data-op=norm]")
    expect(plot.locator("figcaption")).to_contain_text("2 shared cases")
    expect(plot.locator("a.number")).to_have_text(["0.1", "0.9", "0.4", "0.4"])
    # A device with few cases does not shrink the comparison of the others.
    assert [[line[:2] for line in lines] for _, *lines in comparisons(page, "tiers")] == [
        [["a", "20"], ["b", "20"]],
        [["seeded", "20"]],
        [["a", "1 of 20"], ["b", "1 of 20"], ["smoke", "1"]],
    ]
    assert [len(lines) for _, *lines in comparisons(page, "inputs")] == [1, 1]


def test_figures_do_not_contradict_their_case(visit, expect, tmp_path):
    small = tensor("y", 7e-6, ratio=900.0, mare=0.0, mere=0.0, rmse=0.0)
    [tiny] = cases([1], small, status="failed")
    message = "y: 3 of 256 elements beyond the limit; worst at [0, 1] got 2, expected 1, 13.5 times the limit"
    [old] = cases(
        [1], tensor("y", 1, 13.5), tensor("grad x", 1, 2e4), status="failed", op="old", message=message
    )
    [judged] = cases([1], tensor("y", 1e-7), status="failed", op="judged")
    write_run(tmp_path, [tiny, old, judged])
    address = build(tmp_path).as_uri()

    page = visit(f"{address}#cases?case={tiny['case']}")
    expect(page.locator("#case .metrics td.number")).to_have_text(
        ["900", *["7.00e-6"] * 3, "", "", "", "7.00e-6"]
    )
    assert comparisons(page, "norm") == [["float32 outputs", ["acme", "1", ""]]]
    expect(page.locator(".unseen")).to_have_text(re.compile("On acme, 1 case failed in a way"))
    page.goto(f"{address}#cases?case={old['case']}")
    expect(page.locator("#case")).to_contain_text("2e4 is the case's worst: that of grad x")
    page.goto(f"{address}#cases?case={judged['case']}")
    expect(page.locator("#case")).to_contain_text("0.3 does not measure this failure")


def test_a_run_that_another_filled_in_gets_no_warning(visit, expect, tmp_path):
    results = each("passed", "passed", "passed")
    write_run(tmp_path, each("passed", "not_run", "not_run"))
    write_run(tmp_path, results[1:2])
    expect(visit(build(tmp_path)).locator("body")).to_contain_text("finished 1 more, which leaves 1")
    write_run(tmp_path, results[2:])
    body = visit(build(tmp_path)).locator("body")
    expect(body).to_contain_text("no findings")
    expect(body).not_to_contain_text(re.compile("cut short|incomplete"))


def bug_report(page, title):
    """The text that the group's button copies."""
    page.evaluate("() => { navigator.clipboard.writeText = async (text) => { window.copied = text; }; }")
    page.locator(".group", has_text=title).locator(".copy-group").dispatch_event("click")
    return page.evaluate("window.copied")


def test_a_bug_report_counts_only_devices_that_made_the_check(visit, expect, tmp_path):
    both = tensor("y", 1e-7), tensor("grad x", 1e-7)

    def run(label, status, *outputs, **more):
        results = cases([1, 2], *outputs, status=status, **more)
        others = [each for op in ("dies", "varies") for each in cases([1], *outputs, op=op, **more)]
        write_run(tmp_path, results + (others if status == "passed" else []), label, backend=label)

    own = cases([1, 2], *both, status="failed", check="gradients")
    own += cases([1], status="crashed", op="dies", phase="backward")
    own += cases([1], *both, status="failed", op="varies", check="deterministic")
    write_run(tmp_path, own, "own")
    run("right", "passed", *both)
    run("forward", "passed", both[0], forward_only=True)
    run("writes", "failed", *both, check="intact")
    run("raises", "failed", check="raised")
    write_run(tmp_path, cases([1], *both, status="failed", check="gradients"), "twin")
    page = visit(build(tmp_path))

    def elsewhere(title):
        return re.search("Elsewhere: (.*)", bug_report(page, title))[1]

    assert elsewhere("norm gives wrong gradients on own") == (
        "The same cases pass on right. They fail in the same way on twin (1 of 2)."
        " They fail another check (intact) on writes. They fail another check (raised) on raises."
        " They ran no backward on forward."
    )
    assert elsewhere("dies crashes") == "The same cases pass on right. They ran no backward on forward."
    assert "pass" not in elsewhere("varies fails")
    # The exception came before any backward, so a forward that passes does speak against it.
    assert "pass on forward and right." in elsewhere("norm raises an exception")
    page.goto(f"{page.url}#cases?case={own[0]['case']}&on=own")
    expect(page.locator(".elsewhere tr", has_text="forward only")).to_contain_text("passed")


def test_no_two_groups_share_a_title(visit, tmp_path):
    results = each(*["failed"] * 4, *["xfailed"] * 3, "passed", check="raised")
    for number, record in enumerate(results[:7]):
        record |= {
            "message": f"{'ABCDAAA'[number]}Error: no",
            "reason": ["", "", "", "", "x", "y", "z"][number],
        }
    write_run(tmp_path, results)
    titles = visit(build(tmp_path)).locator(".group summary b:first-child").all_text_contents()
    assert len(titles) == len(set(titles)) == 7


def test_a_rerun_command_says_what_it_needs(visit, expect, tmp_path):
    [own] = each("failed", tolerance={"atol": 1, "rtol": 0}, device="npu:3")
    [group] = [result("crashed", op="gather", shapes={"ranks": 4})]
    words = "kconform repro --backend /home/me/acme.py --suite mine --device npu:2,npu:3 --cases model.yaml"
    write_run(tmp_path, [own, group], kconform="0.1.0", device="npu:2", hosts=2, rerun=words.split())
    write_run(tmp_path, each("failed", op="plain"), "plain", rerun=None, seed=7)
    write_run(tmp_path, each("failed", op="lost"), "watch", watch={})
    page = visit(build(tmp_path))

    report = bug_report(page, "norm gives")
    for need in ("kconform 0.1.0", "one npu device", "backend file /home/me/acme.py", "private suite mine"):
        assert need in report
    assert "tolerance from model.yaml" in report and "ran on npu:3" in report and "hosts" not in report
    report = bug_report(page, "gather crashes")
    assert "4 npu devices" in report and "spanned 2 hosts" in report and "tolerance" not in report
    report = bug_report(page, "plain gives")
    assert "--backend acme --seed 7 plain-" in report and "paths" not in report
    assert "inputs were not saved" in bug_report(page, "lost gives")
    page.locator(".group", has_text="gather crashes").locator("a.id").dispatch_event("click")
    expect(page.locator("#case")).to_contain_text("4 npu devices")
    for name in ("junit.xml", "pytest.html"):
        assert "the private suite mine" in (tmp_path / name).read_text(encoding="utf-8")


def test_changes_name_the_baseline_and_every_case(visit, expect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept, gone = each("passed"), each(*["passed"] * 33, "failed", op="gone")
    fresh = [one for number in range(42) for one in each("failed", op=f"fresh{number}")]
    write_run(tmp_path / "release-1.4", kept + gone)
    write_run(tmp_path / "today", kept + fresh, retired=retired(gone))
    assert kconform("diff", "release-1.4", "today", "--html", "out")[0] == 1
    kconform("report", "today", "--baseline", "release-1.4", "--out", "out")

    page = visit(tmp_path / "out/index.html")
    for name in ("index.html", "diff.html"):
        page.goto((tmp_path / "out" / name).as_uri())
        changes = page.locator("#changes")
        expect(changes).to_contain_text("release-1.4 35 results of acme; run 2026-01-02")
        expect(page.locator("body")).to_contain_text("42 newly run cases that fail")
        expect(page.locator("body")).not_to_contain_text(re.compile("egression"))
        expect(changes.locator(".tally li", has_text="Retired").locator("b")).to_have_text("34")
        expect(changes.locator(".warnings")).to_contain_text(f"'my suite' {gone[-1]['case']}")
        for summary in ("passed → retired", "Show the other 23 cases", "Show the other 2 groups", "fresh9"):
            changes.locator("summary", has_text=summary).click()
        assert {one["case"] for one in (*gone[:-1], fresh[9])} <= set(changes.inner_text().split())


def test_pytest_html_lists_every_kind_that_it_counts(visit, expect, tmp_path, monkeypatch):
    monkeypatch.setattr(pytest_page, "ALL_ROWS_UP_TO", 5)
    write_run(tmp_path, each(*["passed"] * 9, "unsupported", *["failed"] * 9, "not_run", "error"))
    write_run(tmp_path, each("passed"), "killed", planned=2)

    def listed(most):
        monkeypatch.setattr(pytest_page, "GRAVEST_ROWS", most)
        page = visit(build(tmp_path).with_name("pytest.html"))
        return page, sorted(page.locator(".col-result").all_text_contents())

    page, results = listed(4)
    assert results == ["Error"] * 3 + ["Failed"] * 2
    expect(page.locator(".filters .error")).to_contain_text("3 Errors")
    expect(page.locator(".prefix")).to_contain_text("2 of 9 failed")
    expect(page.locator(".col-testId", has_text="killed")).to_have_text("killed::run is complete")
    assert listed(13)[1] == ["Error"] * 3 + ["Failed"] * 9 + ["Passed", "Skipped"]
