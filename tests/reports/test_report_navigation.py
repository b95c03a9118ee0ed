"""Finding one's way in a report: search, links, groups, and the browser's history."""

import html
import re

import pytest
from synthetic_runs import each, grid, kconform, result, write_run

pytestmark = pytest.mark.libraries

SHORT_ID = "norm-grid-float32-rows:4-width:6"
SUITE = {"suite_ops": ["norm", "rope", "scan", "sort", "cast"], "level": "standard"}


def norm_status(case):
    if case["dtype"] == "bfloat16" and case["width"] % 8:
        return "failed"
    return "failed" if case["rows"] == 300 and case["causal"] else "crashed" if case["rows"] == 0 else False


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    # One id is the start of another, whose failure would be listed first.
    twins = [result(shapes={"rows": 4, "width": 6}), result("crashed")]
    rope = each("failed", "passed", "failed", op="rope", check="gradients", function="acme.rotate_half")
    rope[1]["check"] = None
    rope[0]["promises"], rope[1]["promises"] = {"deterministic": "broken"}, {"deterministic": "kept"}
    scan = each(*["unsupported"] * 5, op="scan")
    for one, reason in zip(
        scan, ["rows 1 is odd", "no bias", "rows 3 is odd", "no bias", "no bias"], strict=True
    ):
        one["message"] = reason
    casts = [one for dtype in ("int8", "bool") for one in each("passed", "failed", op="cast", dtype=dtype)]
    kernels = {"kernels": ["norm", "rope", "scan", "cast"], "selection": {}}
    write_run(folder / "new", [*grid(norm_status), *twins, *rope, *scan, *casts], **SUITE, **kernels)
    no_scan = each("unsupported", op="scan", message="beta has no kernel for scan")
    chosen = {"selection": {"ops": ["norm", "scan"], "keyword": ["not big"]}, "kernels": ["norm", "rope"]}
    write_run(folder / "new", [twins[0], *no_scan], "beta (rev 2)", backend="beta", **SUITE, **chosen)
    write_run(folder / "new", [twins[1]], "older", level="smoke")
    write_run(folder / "old", grid(lambda case: False))
    kconform("report", folder / "new", "--baseline", folder / "old", "--out", folder)
    return folder / "index.html"


def test_an_op_that_never_ran_says_why(visit, expect, index):
    page = visit(index)
    page.get_by_label("rope in float32 on beta (rev 2): not selected").click()
    why = page.locator("#why-none")
    expect(why).to_contain_text(
        "rope: not selected. Selection: standard level, --op norm --op scan -k 'not big'."
    )
    page.select_option("[name=op]", "cast")
    expect(why).to_contain_text("cast: not selected, and the backend has no kernel for it.")
    page.select_option("[name=op]", "scan")
    page.select_option("[name=status]", "passed")
    expect(why).to_contain_text("no case was judged: beta has no kernel for scan")
    expect(
        page.get_by_label("scan in float32 on beta (rev 2): 1 unsupported, the backend has no")
    ).to_have_text("∅")

    page.click("#other-ops summary")
    page.click("#other-ops a")
    expect(why.locator("p")).to_contain_text(["sort: not selected"] * 3)
    expect(why).to_contain_text("smoke level (the file does not say what was selected)")
    for words in ("standard level, every case", "-k 'not big'"):
        expect(page.locator("#runs")).to_contain_text(words)


def test_a_pasted_id_finds_that_case_alone(visit, expect, index):
    page = visit(index)
    pytest_page = html.unescape(index.with_name("pytest.html").read_text(encoding="utf-8"))
    copied = re.search(rf'col-testId\\">([^<]*beta[^<]*{SHORT_ID}[^<]*)</td>', pytest_page)[1]
    for text, devices in {
        f" {SHORT_ID} ": ["acme", "beta (rev 2)"],
        copied: ["beta (rev 2)"],
        f"cases/norm.yaml::{SHORT_ID}[beta]": ["beta (rev 2)"],
        f"kconform repro --backend acme '{SHORT_ID}'": ["acme", "beta (rev 2)"],
    }.items():
        page.fill("[name=q]", text)
        expect(page.locator("#results td:nth-child(2)")).to_have_text(devices)
        expect(page.locator("#results a")).to_have_text([SHORT_ID] * len(devices))
    page.press("[name=q]", "Enter")
    expect(page.locator("#case-title")).to_have_text(SHORT_ID)
    page.keyboard.press("Escape")
    page.select_option("[name=status]", "failed")
    page.get_by_role("link", name="Without the other filters, the search finds 2 results").click()
    expect(page.locator("#found")).to_have_text("1 to 2 of 2")


def test_the_words_on_the_page_find_their_cases(visit, expect, index):
    page = visit(index)
    for words, found in {
        "fp16": 120,
        "float16": 120,
        "BF16 wrong values": 66,
        "gradients": 2,
        "rotate_half": 3,
        "rows = 1, width = 8": 12,
        "norm-*-rows:300-width:100*": 12,
        "new failures crashed": 60,
    }.items():
        page.fill("[name=q]", words)
        expect(page.locator("#found")).to_have_text(f"1 to {min(found, 25)} of {found}")


def test_a_tile_and_a_case_lead_to_their_group(visit, expect, index):
    page = visit(index)
    titles = page.locator(".group summary .line:first-child").all_inner_texts()
    assert len(set(titles)) == len(titles)
    assert sum("norm gives wrong values" in title for title in titles) > 1

    page.get_by_label("rope in float32 on acme").click()
    page.locator("#its-groups a").click()
    group = page.locator(".group", has_text="rope gives wrong gradients")
    expect(group.locator("summary")).to_be_focused()
    expect(group.locator("dl")).to_be_in_viewport()

    page.get_by_label("norm in float16 on acme").click()
    page.locator("#results tr", has_text="failed").locator("a").first.click()
    link = page.locator("#case").get_by_role("link", name="norm gives wrong values")
    title = link.inner_text()
    assert "causal = true" in title
    link.click()
    expect(page.locator("#case")).to_be_hidden()
    expect(page.locator(".group", has_text=title).locator("dl")).to_be_in_viewport()


def test_every_count_links_to_just_those_cases(visit, index):
    followed = visit(index).evaluate(
        """async () => {
            const followed = [];
            for (const link of document.querySelectorAll("[href^='#cases?']:not(#cases a, th a)")) {
                const counter = link.closest("details.change")?.querySelector(".size") ?? link;
                const count = counter.textContent.match(/(?<![\\w,])[\\d,]+/)?.[0];
                if (!count || link.href === location.href) continue;
                link.click();
                await new Promise((done) => addEventListener("hashchange", done, { once: true }));
                const listed = document.getElementById("found").textContent.split(" of ")[1];
                followed.push([link.closest("section").id, link.hash, count, listed]);
            }
            return followed;
        }"""
    )
    assert [each for each in followed if each[2] != each[3]] == []
    assert {section for section, *_ in followed} == {"devices", "ops", "changes", "failures", "unsupported"}
    for name in ("promise=", "reason=", "what=", "dtype=bool%2Cint8", "status=crashed%2Cfailed"):
        assert any(name in address for _, address, *_ in followed), name


def test_no_filter_is_hidden(visit, expect, index):
    page = visit(index)
    page.locator(".group .button").first.click()
    chip = page.locator(".chip")
    expect(chip).to_contain_text("Group: norm crashes")
    chip.click()
    expect(chip).to_have_count(0)
    expect(page.locator("#found")).to_have_text("1 to 25 of 377")
    page.get_by_label("norm in float16 on acme").click()
    expect(page.locator("[name=status] :checked")).to_have_text("crashed or failed")


def test_back_undoes_one_step_and_a_reload_keeps_the_page(visit, expect, index):
    page = visit(f"{index.as_uri()}#cases")
    found = page.locator("#found")
    page.locator("[name=q]").press_sequentially("fp16")
    page.select_option("[name=status]", "passed")
    page.click("#later")
    page.locator("#results a").first.click()
    page.go_back()
    expect(page.locator("#results a").first).to_be_focused()
    page.reload()
    expect(found).to_have_text("26 to 50 of 84")
    expect(found).to_be_in_viewport()
    for earlier in ("1 to 25 of 84", "1 to 25 of 120", "1 to 25 of 377"):
        page.go_back()
        expect(found).to_have_text(earlier)
    expect(page.locator("[name=q]")).to_have_value("")


def test_back_returns_the_focus_to_the_link_that_was_followed(visit, expect, index):
    page = visit(index)
    page.click("#unsupported summary")
    for link in (page.get_by_label("rope in float32 on acme"), page.locator("#unsupported td a").first):
        link.press("Enter")
        expect(page.locator("#cases")).to_be_focused()
        page.go_back()
        expect(link).to_be_focused()
        expect(link).to_be_in_viewport()


def test_a_link_to_a_device_without_the_case_shows_no_other_result(visit, expect, index):
    panel = visit(f"{index.as_uri()}#cases?case={SHORT_ID}&on=older").locator("#case")
    expect(panel.locator("header")).to_contain_text("no result on older")
    expect(panel).to_contain_text("older has no result of this case: not selected.")
    expect(panel.locator(".metrics")).to_have_count(0)
    panel.get_by_role("link", name="acme").click()
    expect(panel.locator("header")).to_contain_text("passed on acme")


def test_nothing_is_cut_off_on_a_phone(visit, expect, index):
    page = visit(f"{index.as_uri()}#cases?status=failed")
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#results a").first.click()
    expect(page.locator("#case .metrics")).to_be_visible()
    cut_off = page.evaluate(
        """() => {
            document.querySelectorAll("details").forEach((details) => (details.open = true));
            return [...document.querySelectorAll("main *:not(#matrix, #matrix *), dialog *")]
                .filter((element) => element.getBoundingClientRect().right > innerWidth)
                .map((element) => element.outerHTML.slice(0, 100));
        }"""
    )
    assert cut_off == []
    assert page.evaluate("document.documentElement.scrollWidth") == 360
