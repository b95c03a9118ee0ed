"""Clicks through reports of made-up results in headless Chromium."""

import re

import pytest
from synthetic_runs import AWKWARD, awkward_run, each, grid, write_run

from kconform.reports import failure_details, page_data, write_reports

pytestmark = pytest.mark.libraries


def build(folder):
    return write_reports(sorted(folder.glob("*.jsonl")), folder)


@pytest.fixture(scope="module", params=["plain", "compressed"])
def index(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    write_run(
        folder, grid(lambda c: c["dtype"] == "bfloat16" and c["width"] % 8), emulation=["an interpreter"]
    )
    write_run(folder, grid(lambda c: "unsupported" if c["dtype"] == "float16" else False), "other")
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "compressed":
            patch.setattr(page_data, "PLAIN_UP_TO", 0)
            patch.setattr(page_data, "BLOCK", 50)
        return build(folder)


def test_from_the_matrix_to_a_case_and_back_by_its_link(visit, expect, index):
    page = visit(index)
    expect(page.locator(".device").first).to_contain_text("Emulated: an interpreter")
    page.get_by_label("norm in bfloat16 on acme: 60 failed, 60 passed").click()
    expect(page.locator("#found")).to_have_text("1 to 25 of 60")
    expect(page.locator("#results")).to_be_in_viewport()
    case = page.locator("#results a").first.inner_text()
    page.locator("#results a").first.click()

    panel = visit(page.url).locator("#case")
    expect(panel.locator("h2")).to_have_text(case)
    expect(panel).to_contain_text("rows = 0, width = 13")
    expect(panel).to_contain_text(f"kconform repro --backend acme --suite 'my suite' {case}")
    expect(panel.locator(".worst td")).to_have_text(["[3, 63]", "nan", "1.25", "0.001"])
    expect(panel.get_by_role("img")).to_have_attribute("aria-label", re.compile("4 of 16 blocks"))
    expect(panel.locator(".metrics")).to_contain_text("MERE")
    panel.locator(".elsewhere").get_by_role("link", name="other").click()
    expect(panel.locator("header")).to_contain_text("passed on other")


def test_search_filters_and_groups(visit, expect, index):
    page = visit(index)
    found = page.locator("#found")
    page.get_by_role("link", name="List 60 cases").click()
    expect(found).to_have_text("1 to 25 of 60")
    page.click("#clear")
    page.fill("[name=q]", "WIDTH:13 rows:300")
    expect(found).to_have_text("1 to 24 of 24")
    page.select_option("[name=status]", "findings")
    expect(found).to_have_text("1 to 4 of 4")
    page.reload()
    expect(found).to_have_text("1 to 4 of 4")
    page.select_option("[name=device]", "other")
    expect(found).to_have_text("No result to list")


def test_the_keyboard_alone_will_do(visit, expect, index):
    page = visit(index)
    page.locator("#matrix a").first.focus()
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("[name=dtype]")).to_have_value("bfloat16")
    page.keyboard.press("/")
    page.keyboard.type("failed")
    expect(page.locator("#found")).to_have_text("1 to 25 of 60")
    cases = page.locator("#results a")
    for key in ("Enter", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#case-title")).to_have_text(cases.nth(1).inner_text())
    page.keyboard.press("j")
    expect(page.locator("#case-title")).to_have_text(cases.nth(2).inner_text())
    page.keyboard.press("Escape")
    expect(cases.nth(2)).to_be_focused()


def test_a_phone_needs_no_sideways_scrolling(visit, index):
    page = visit(index)
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_only_a_clean_sweep_looks_like_a_pass(visit, tmp_path):
    results = []
    for status in ("passed", "unsupported", "xfailed", "not_run", "failed"):
        results += each("passed", status, op=status)
    write_run(
        tmp_path, results + each("passed", op="forward", forward_only=True) + each("unsupported", op="none")
    )
    write_run(tmp_path, each("passed", op="extra"), "other")
    rows = visit(build(tmp_path)).locator("#matrix tbody tr").all()
    signs = {row.locator("th").inner_text(): row.locator("td").first.inner_text()[0] for row in rows}
    assert signs.pop("forward") == signs["unsupported"]
    assert signs["passed"] == "✓"
    assert len(set(signs.values())) == len(signs) == 7


def test_a_case_shows_all_that_was_recorded_of_it(visit, expect, tmp_path):
    said = {"also_failed": [{"check": "intact", "message": "x changed"}], "warnings": ["<b>ran on the host"]}
    [judged] = each("failed", dtype="int64", outputs=[{"name": "y", "shape": [2], "ratio": "inf"}], **said)
    [declined] = each("passed", forward_only=True, backward_declined="no bias gradient")
    write_run(tmp_path, [judged, declined, *each("passed", "unsupported", dtype="bool")], require_all=True)
    address = build(tmp_path).as_uri()
    panel = visit(f"{address}#cases?case={judged['case']}").locator("#case")
    for text in ("intact: x changed", "<b>ran on the host"):
        expect(panel).to_contain_text(text)
    expect(visit(f"{address}#cases?status=findings").locator("#found")).to_have_text("1 to 3 of 3")
    page = visit(address)
    page.locator("#required tr", has_text="forward only").get_by_role("link").click()
    expect(page.locator("#found")).to_have_text("1 to 1 of 1")
    page.locator("#results a").click()
    expect(page.locator("#case")).to_contain_text("no bias gradient")


def test_awkward_text_stays_text_in_both_pages(visit, expect, tmp_path):
    awkward_run(tmp_path)
    shown = AWKWARD.partition("\x00")[0]
    page = visit(build(tmp_path))
    page.locator(".group .id").first.click()
    expect(page.locator("#case .message")).to_contain_text(shown)
    expect(page.locator("#planted")).to_have_count(0)
    page = visit(tmp_path / "pytest.html")
    expect(page.locator(".col-testId").first).to_contain_text(shown)
    expect(page.locator("#environment")).to_contain_text(shown)
    expect(page.locator("#planted")).to_have_count(0)


def test_a_rare_failure_keeps_its_picture_when_space_runs_out(visit, expect, tmp_path, monkeypatch):
    monkeypatch.setattr(failure_details, "BUDGET_BYTES", 1000)
    common, [rare] = each(*["failed"] * 50), each("failed", op="rare")
    write_run(tmp_path, [*common, rare])
    address = build(tmp_path).as_uri()
    expect(visit(f"{address}#cases?case={rare['case']}").locator(".map")).to_be_visible()
    expect(visit(f"{address}#cases?case={common[-1]['case']}").locator("#case")).to_contain_text("left out")


def test_the_matrix_groups_ops_by_family_and_the_arrow_keys_cross_the_headings(visit, expect, tmp_path):
    results = [one for op in ("alpha", "beta", "gamma", "mine") for one in each("passed", op=op)]
    write_run(tmp_path, results, families={"alpha": "norms", "beta": "experts", "gamma": "norms"})
    page = visit(build(tmp_path))
    expect(page.locator("#matrix tbody th")).to_have_text(
        ["experts", "beta", "norms", "alpha", "gamma", "other", "mine"]
    )
    page.locator("#matrix .tile").first.focus()
    page.keyboard.press("ArrowDown")
    expect(page.locator("#matrix .tile").nth(1)).to_be_focused()
