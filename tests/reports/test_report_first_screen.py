"""The first screen says whether a release may ship, and why not."""

import io

import pytest
from synthetic_runs import each, write_run

from kconform.reports import page as report_page
from kconform.reports.changes import compare
from kconform.reports.columns import ProfileVerdict
from kconform.reports.merge import merge

pytestmark = pytest.mark.libraries

LAPTOP = {"width": 1366, "height": 660}
OPS = [f"op_{number:02}" for number in range(70)]
TROUBLES = {
    "crasher": {"op_03": "crashed"},
    "hanger": {"op_69": "timeout"},
    "sloppy": dict.fromkeys(OPS[10:40], "failed") | {"op_41": "error", "op_42": "xpassed"},
    "listed": {"op_01": "xfailed"},
}
ANSWERS = [
    (["passed"], {}, None, "Ready to ship, as far as tested", "No profile was claimed"),
    (["passed"], {"selection": {"ops": ["norm"]}}, None, "◐", "Selected: --op norm"),
    (["passed"], {"emulation": ["a simulator"]}, None, "Review before shipping", "emulated hardware"),
    (["xfailed"], {}, None, "Review before shipping", "no case passed"),
    (["unsupported"], {}, None, "Not ready to ship", "nothing verified"),
    (["passed", "unsupported"], {"require_all": True}, None, "Not ready", "Unsupported (1) in norm"),
    (["passed"], {}, ProfileVerdict("core-1", True, "", "a b.html"), "Ready to ship\n", "conforms"),
    (["passed"], {}, ProfileVerdict("core-1", None, "run verify"), "Review before", "core-1: run verify"),
    (["passed"], {}, ProfileVerdict("core-1", False, "2 are missing"), "Not ready", "core-1: 2 are missing"),
]


def results(statuses, error=1e-7):
    return [
        one
        for op in OPS
        for dtype in ("float16", "float32")
        for one in each(
            statuses.get(op, "passed") if dtype == "float32" else "passed", op=op, dtype=dtype, error=error
        )
    ]


def written(folder, merged, changes=None):
    with (folder / "index.html").open("w", encoding="utf-8") as file:
        report_page.write(merged, file, io.StringIO(), changes)
    return folder / "index.html"


@pytest.fixture(scope="module")
def dozen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dozen")
    for label in [*TROUBLES, "dead", "killed", "mended", "looser", "a", "b", "c", "d"]:
        write_run(folder / "old", results({"op_05": "failed"} if label == "mended" else {}), label)
        now = results(TROUBLES.get(label, {}), 1e-5 if label == "looser" else 1e-7)
        if label == "dead":
            write_run(folder / "new", [], label, unavailable="no driver for this chip")
        elif label == "killed":
            write_run(folder / "new", now[:100], label, planned=len(now))
        else:
            write_run(folder / "new", now, label)
    old, new = (merge(sorted(folder.glob(f"{age}/*"))) for age in ("old", "new"))
    return written(folder, new, compare(old, new, [folder / "old"], [folder / "new"]))


def row(page, name):
    return page.locator(f".device:has(h2[title='{name}'])")


def tile(page, words):
    return page.locator(f".tile[title^='{words}']")


def test_a_dozen_devices_and_their_reasons_fit_a_laptop_and_lead_to_their_cases(visit, expect, dozen):
    page = visit(dozen)
    page.set_viewport_size(LAPTOP)
    expect(page.locator(".answer strong")).to_have_text("Not ready to ship")
    expect(page.locator(".answer")).to_contain_text("140 cases in 70 ops")
    expect(page.locator(".verdicts")).to_be_in_viewport(ratio=1)
    names = page.locator(".device h2").all_inner_texts()
    assert names[:5] == ["sloppy", "crasher", "hanger", "dead", "killed"]
    shown = dict(zip(names, page.locator(".device").all_inner_texts(), strict=True))
    for name, phrases in {
        "crasher": ["1 finding", "Crashes (1) in op_03", "New failures (1)"],
        "hanger": ["Timeouts (1) in op_69"],
        "sloppy": ["Wrong values (30) in op_10, op_11 and 28 more", "Harness errors", "Unexpected passes"],
        "dead": ["could not start", "no driver for this chip"],
        "killed": ["incomplete", "cut short, after 100 of 140 cases"],
        "listed": ["no findings", "Known failures (1)"],
        "mended": ["Every case passed", "Fixes (1)"],
        "looser": ["Grown error (70)"],
    }.items():
        assert all(phrase in shown[name] for phrase in phrases), shown[name]

    for device, status in (("crasher", "crashed"), ("hanger", "timed out")):
        row(page, device).locator(".why a").press("Enter")
        expect(page.locator("#results td").nth(1)).to_have_text(device)
        page.locator("#results a").press("Enter")
        expect(page.locator("#case header")).to_contain_text(f"{status} on {device}")
        expect(page.locator("#case .elsewhere")).to_contain_text("the device could not start")
        page.keyboard.press("Escape")
    expect(page.locator("#case .elsewhere")).to_contain_text("no result, and the run is incomplete")
    page.click("#clear")
    for change, device, found in (("fixed", "mended", "1 to 1 of 1"), ("grew", "looser", "1 to 25 of 70")):
        page.select_option("[name=change]", change)
        expect(page.locator("#found")).to_have_text(found)
        expect(page.locator("#results td").nth(1)).to_have_text(device)


def test_the_matrix_of_a_dozen_devices_keeps_its_header_in_view(visit, expect, dozen):
    page = visit(dozen)
    last = tile(page, "op_69 on hanger: 1 timed out, 1 passed")
    is_on_top = """(cell) => {
        const { x, y, width, height } = cell.getBoundingClientRect();
        return cell.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    for width in (360, 1366):
        page.set_viewport_size({"width": width, "height": 660})
        last.evaluate("(tile) => tile.scrollIntoView({ block: 'center', inline: 'center' })")
        for cell in (last, *(page.locator("#matrix th", has_text=name) for name in ("hanger", "op_69"))):
            page.wait_for_function(is_on_top, arg=cell.element_handle())
        assert page.evaluate("document.documentElement.scrollWidth") == width

    # So many devices show one dtype at a time.
    expect(tile(page, "op_03 on crasher")).to_have_text("✕ 1 fp32")
    page.select_option("[name=show]", "float16")
    page.check("[name=only]")
    assert page.url.endswith("#ops?show=float16&only=findings")
    expect(page.locator("#matrix .tile:visible")).to_have_count(34 * 12)
    tile(page, "op_03 in float16 on crasher: 1 passed").press("ArrowDown")
    page.keyboard.press("ArrowRight")
    expect(tile(page, "op_10 in float16 on d:")).to_be_focused()


def test_the_answer_says_no_more_than_was_shown(visit, tmp_path):
    page = None
    for statuses, header, profile, answer, more in ANSWERS:
        merged = merge([write_run(tmp_path, each(*statuses), **header)])
        merged.devices[0].profile = profile
        index = written(tmp_path, merged)
        page = page or visit(index)
        page.reload()
        shown = page.locator("#devices").inner_text()
        assert answer in shown and more in shown
        assert ("conform" in shown) == bool(profile and profile.holds is not None)
        links = page.locator(".profile a").evaluate_all("links => links.map((link) => link.href)")
        assert links == [(tmp_path / "a b.html").as_uri()] * bool(profile and profile.certificate)
