"""Times in `diff`, in the spreadsheet and on the page. The times are made up, from a seed."""

import csv
import math
import random
import statistics

import pytest
from synthetic_runs import AWKWARD, kconform, result, write_run

from kconform.reports import write_reports
from kconform.results.timing import interval, t_quantile


def times(seconds, draw, noise=0.03, machine=1.0, follows=1.0, size=1e6):
    """Ten rounds on a CPU whose speed wanders. The kernel `follows` that to this power."""
    slowness = [machine * draw.lognormvariate(0, 0.08) for _ in range(10)]
    device = [seconds * each**follows * draw.lognormvariate(0, noise) for each in slowness]
    probes = {
        name: [each * draw.lognormvariate(0, 0.02) / 1e3 for each in slowness]
        for name in ("memory", "compute")
    }
    low, middle, high = interval(device)
    return {
        "device_seconds": middle,
        "interval": [low, high],
        "host_seconds": middle,
        "first_call_seconds": 0.25,
        "bytes": size,
        "flops": 2 * size,
        "rounds": {"device": device, "host": device, **probes},
        "clock": "cpu",
        "threads": 1,
        "conversions": "unmarked",
        "copy_bytes_per_second": 1e10,
        "product_flops_per_second": 5e10,
    }


def timed(*timings, **more):
    return [result(shapes={"rows": rows}, timing=each, **more) for rows, each in enumerate(timings, 1)]


def diff(folder, old, new):
    return kconform("diff", write_run(folder, old), write_run(folder, new))


def test_the_quantiles_of_t_are_the_published_ones():
    published = {
        (0.95, 1): 12.706,
        (0.95, 2): 4.303,
        (0.95, 5): 2.571,
        (0.99, 10): 3.169,
        (0.999, 100): 3.390,
    }
    assert {key: round(t_quantile(*key), 3) for key in published} == published


def test_the_interval_holds_the_true_time_19_times_in_20():
    draw = random.Random(0)
    ends = [interval([draw.lognormvariate(0, 0.1) for _ in range(10)]) for _ in range(600)]
    assert 0.92 < statistics.fmean(low < 1 < high for low, _, high in ends) < 0.98


def test_diff_gives_each_case_one_of_four_answers(tmp_path):
    draw = random.Random(1)
    old = timed(*(times(0.002, draw) for _ in range(5)))
    backward = times(0.002, draw) | {"backward": times(0.004, draw)}
    new = timed(
        *(times(each, draw) for each in (0.102, 0.001, 0.002)), times(0.002, draw, noise=0.5), backward
    )
    old[4]["timing"]["backward"] = times(0.003, draw)
    code, text = diff(tmp_path, old, new)
    assert code == 1 and "Regression: slower in 2 cases" in text
    lines = {line.split()[0][-1]: line for line in text.splitlines() if "norm-grid" in line}
    for rows, word in zip("1234", ("slower", "faster", "the same", "unclear"), strict=True):
        assert f", {word}: " in lines[rows]
    assert (
        "the same" in lines["5"].partition("; backward")[0]
        and "slower" in lines["5"].partition("; backward")[2]
    )

    code, text = diff(tmp_path, old[1:4], new[1:4])
    assert code == 0 and "slower" not in text.lower()


def test_many_cases_on_a_machine_of_another_speed_raise_no_alarm_and_hide_no_slowdown(tmp_path):
    draw = random.Random(2)
    old = timed(*(times(0.002, draw) for _ in range(200)))
    busy = [times(0.002, draw, machine=1.2) for _ in range(200)]
    code, text = diff(tmp_path, old, timed(*busy))
    assert code == 0 and "Faster" not in text
    code, text = diff(tmp_path, old, timed(times(0.0025, draw), *busy[1:]))
    assert code == 1 and "slower in 1 case" in text


def test_a_kernel_that_does_not_follow_the_machine_is_not_corrected_for_it(tmp_path):
    def sleeper(seconds, machine):
        return timed(times(seconds, draw, noise=0.005, machine=machine, follows=0))

    draw = random.Random(3)
    assert diff(tmp_path, sleeper(0.004, 1.3), sleeper(0.004, 1.0))[0] == 0
    assert diff(tmp_path, sleeper(0.004, 1.0), sleeper(0.005, 1.3))[0] == 1


def test_the_answer_is_corrected_for_the_number_of_cases(tmp_path):
    draw = random.Random(4)
    old = [times(0.002, draw, noise=0.08) for _ in range(300)]
    grown = [1.17 * each for each in old[0]["rounds"]["device"]]
    new = [old[0] | {"rounds": old[0]["rounds"] | {"device": grown, "host": grown}}, *old[1:]]
    assert diff(tmp_path, timed(old[0]), timed(new[0]))[0] == 1
    assert diff(tmp_path, timed(*old), timed(*new))[0] == 0


def test_diff_says_what_it_could_not_compare(tmp_path):
    draw = random.Random(5)
    old = timed(times(0.002, draw), times(0.002, draw))
    new = [*timed(times(0.002, draw) | {"threads": 4}), result(shapes={"rows": 2})]
    _, text = diff(tmp_path, old, new)
    assert (
        "1 case timed in the baseline only" in text and "1 case timed with another number of threads" in text
    )


def test_a_case_that_can_no_longer_be_timed_is_lost_coverage(tmp_path):
    declined = result(shapes={"rows": 1}, not_timed="the kernel declined a timed call")
    code, text = diff(tmp_path, timed(times(0.002, random.Random(5))), [declined])
    assert code == 1 and "Lost coverage: 1" in text and "declined a timed call" in text


@pytest.mark.parametrize(
    "damage",
    [
        {"device_seconds": 0},
        {"device_seconds": "nan"},
        {"interval": [1]},
        {"rounds": {"device": [1.0], "host": [1.0]}},
        {"rounds": {"device": [1, -1], "host": [1, 1]}},
        {"backward": "quick"},
    ],
    ids=str,
)
def test_a_damaged_timing_is_bad_input(tmp_path, damage):
    good = times(0.002, random.Random(6))
    code, text = diff(tmp_path, timed(good), timed(good | damage))
    assert code == 2 and "run1.jsonl" in text and "norm-grid-float32-rows:1" in text


def a_dozen_devices(folder):
    draw = random.Random(7)
    for number in range(12):
        sizes = [10.0**power for power in range(4, 9)]
        timings = [times(1e-5 + size / 1e9 / 1.5**number, draw, size=size) for size in sizes]
        for size, timing in zip(sizes, timings, strict=True):
            timing["backward"] = times(3e-5 + 2 * size / 1e9 / 1.5**number, draw, size=size)
            timing |= {"batch": "one" * (number < 2)}
        timings[0] |= {"included_conversions": [f"contiguous() at {AWKWARD}"] * (number == 3)}
        results = [
            *timed(*timings),
            result(op="exchange", not_timed="it spans ranks"),
            result("failed", op="wrong"),
        ]
        write_run(folder, results, label=f"chip {number:02}")
    return write_reports(sorted(folder.glob("*.jsonl")), folder)


def test_the_spreadsheet_has_the_times(tmp_path):
    timing = times(0.002, random.Random(8))
    file = write_run(tmp_path, [*timed(timing), result(op="exchange", not_timed="=it spans ranks")])
    with (write_reports([file], tmp_path).parent / "results.csv").open() as sheet:
        exchange, norm = csv.DictReader(sheet)
    assert float(norm["device_seconds"]) == timing["device_seconds"] and norm["backward_device_seconds"] == ""
    assert math.isclose(float(norm["bytes_per_second"]), 1e6 / timing["device_seconds"])
    assert (exchange["device_seconds"], exchange["not_timed"]) == ("", "'=it spans ranks")


@pytest.mark.libraries
def test_the_page_plots_time_against_size(visit, expect, tmp_path):
    page = visit(a_dozen_devices(tmp_path))
    page.get_by_role("link", name="Time", exact=True).click()
    figure = page.locator(".time-plot")
    expect(figure).to_have_attribute("data-op", "norm")
    expect(page.locator(".race summary")).to_contain_text("chip 01 is faster than chip 00")
    expect(page.locator(".not-timed").first).to_contain_text("it spans ranks")
    expect(figure.locator(".legend tr", has_text="with conversions")).to_contain_text("chip 03")
    expect(page.locator("#planted")).to_have_count(0)

    forward = figure.locator(".directions svg").first
    series = forward.locator(".series").evaluate_all(
        """groups => groups.map(group => [...group.querySelectorAll(".mark")].map(mark => {
            const { x, y } = mark.getBoundingClientRect();
            return { x, y, fill: getComputedStyle(mark).fill };
        }))"""
    )
    assert len({marks[0]["fill"] for marks in series}) == 12
    assert [mark["x"] for mark in series[0]] == sorted(mark["x"] for mark in series[0])
    # Larger takes longer, and each chip is quicker than the one before.
    assert series[0][-1]["y"] < series[0][0]["y"]
    assert [marks[-1]["y"] for marks in series] == sorted(marks[-1]["y"] for marks in series)

    figure.locator(".legend tr", has_text="chip 05").hover()
    shown = forward.locator(".series").evaluate_all(
        "all => all.map(each => getComputedStyle(each).opacity == 1)"
    )
    assert shown == [number == 5 for number in range(12)]
    forward.locator(".series .mark").nth(4).click()
    expect(page.locator("dialog")).to_contain_text("norm-grid-float32-rows:5")

    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.libraries
def test_a_case_with_two_changes_is_listed_under_both(visit, expect, tmp_path):
    draw = random.Random(9)
    old = write_run(tmp_path / "old", timed(times(0.002, draw)))
    new = write_run(tmp_path / "new", timed(times(0.2, draw), error=1e-5))
    kconform("report", new, "--baseline", old, "--out", tmp_path)
    page = visit(tmp_path / "index.html")
    links = page.locator("#changes a[href^='#cases']").evaluate_all("all => all.map(each => each.href)")
    assert len(links) == 2
    for link in links:
        expect(visit(link).locator("#found")).to_have_text("1 to 1 of 1")
