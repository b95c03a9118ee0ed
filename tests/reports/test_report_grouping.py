import html
import random
import re

import pytest
from synthetic_runs import each, grid, result, write_run

from kconform.reports import write_reports


def page_of(folder):
    return html.unescape(write_reports(sorted(folder.glob("*.jsonl")), folder).read_text(encoding="utf-8"))


def sentences(folder, results):
    write_run(folder, results)
    return re.findall(r'class="line shared">(.*?)</span>', page_of(folder))


@pytest.mark.parametrize(
    ("bug", "shared"),
    [
        (
            lambda c: c["dtype"] == "bfloat16" and c["width"] % 8,
            "All 60 have dtype bfloat16 and width not a multiple of 8",
        ),
        (lambda c: c["rows"] == 0, "All 72 have rows = 0"),
        (lambda c: c["rows"] > 7 and c["causal"], "All 72 have causal = true and rows > 7"),
        (
            lambda c: c["dtype"] != "float32" and c["rows"] > 1 and c["x"] == "transposed",
            "All 72 have dtype float16 or bfloat16, rows > 1 and x transposed",
        ),
    ],
)
def test_one_bug_is_one_group(tmp_path, bug, shared):
    assert sentences(tmp_path, grid(bug)) == [f"{shared}; no passing case does."]


def test_three_overlapping_bugs_are_three_groups(tmp_path):
    def bugs(c):
        return (
            c["rows"] == 0
            or (c["dtype"] == "bfloat16" and c["width"] % 8)
            or (c["causal"] and c["width"] > 30)
        )

    found = sentences(tmp_path, grid(bugs))
    assert sorted(re.sub(r"All \d+ have |; no passing case does.", "", sentence) for sentence in found) == [
        "causal = true and width > 30",
        "dtype bfloat16 and width not a multiple of 8",
        "rows = 0",
    ]


def test_unsupported_cases_do_not_spoil_a_rule(tmp_path):
    results = grid(lambda c: "unsupported" if c["width"] == 13 else c["causal"])
    assert sentences(tmp_path, results) == ["All 150 have causal = true; no passing case does."]


def test_unequal_sizes_are_found(tmp_path):
    sizes = [{"seq_q": q, "seq_k": k} for q in (3, 17, 64) for k in (3, 17, 64)]
    results = [
        result("failed" if size["seq_q"] != size["seq_k"] else "passed", shapes=size) for size in sizes
    ]
    assert sentences(tmp_path, results) == ["All 6 have seq_q ≠ seq_k; no passing case does."]


def test_an_option_that_is_not_set_counts_against_an_inequality(tmp_path):
    windows = {None: "passed", 3: "failed", 7: "passed", 9: "failed"}
    results = [result(status, params={"window": window}) for window, status in windows.items()]
    assert sentences(tmp_path, results) == ["Both have window set; so does 1 passing case."]


def test_empty_inputs_are_one_group(tmp_path):
    sizes = [{"batch": batch, "seq": seq} for batch in (0, 1, 3) for seq in (0, 5, 9)]
    results = [result("passed" if all(size.values()) else "failed", shapes=size) for size in sizes]
    assert sentences(tmp_path, results) == ["All 5 have a size of 0; no passing case does."]


def test_a_rule_admits_the_passing_cases_that_meet_it(tmp_path):
    lucky = {"dtype": "float16", "rows": 7, "width": 24, "causal": True, "x": "contiguous"}
    results = grid(lambda c: c["dtype"] == "float16" and c != lucky)
    assert sentences(tmp_path, results) == ["All 119 have dtype float16; so does 1 passing case."]


def test_scattered_failures_get_no_invented_rule(tmp_path):
    rng = random.Random(0)
    [sentence] = sentences(tmp_path, grid(lambda _: rng.random() < 0.1))
    assert sentence.startswith("No simple rule sets them apart")


def test_different_exceptions_are_different_groups(tmp_path):
    results = each("failed", "failed", "failed", "passed", check="raised")
    for record, message in zip(results, ["bad stride 3", "bad stride 12", "out of memory", ""], strict=True):
        record["message"] = message
    assert [sentence.split()[0] for sentence in sentences(tmp_path, results)] == ["Both", "It"]


def test_the_length_of_a_number_does_not_split_a_group(tmp_path):
    results = each("failed", "failed", check="raised")
    for record, size in zip(results, (9, 10**12), strict=True):
        record["message"] = f"the size {size} is {'far ' * 30}too large"
    assert len(sentences(tmp_path, results)) == 1


def test_a_group_says_whom_it_is_for(tmp_path):
    write_run(tmp_path, each("failed", "passed", function="acme.fused_norm"))
    write_run(tmp_path, each("passed", "error"), "other")
    page = page_of(tmp_path)
    assert "The maintainers of acme.fused_norm." in page
    assert "The same cases pass on other." in page
    assert "The suite's maintainers" in page


def test_cases_that_every_backend_fails_cast_doubt_on_the_reference(tmp_path):
    for name in "abc":
        write_run(tmp_path, each("failed"), name, backend=name)
    assert "have the case and its reference checked first" in page_of(tmp_path)
