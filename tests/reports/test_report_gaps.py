"""Results that do not add up never merge as a whole run."""

import json

import pytest
from synthetic_runs import each, kconform, write_run

from kconform.results.store import selection_hash

NORM, ROPE = (each(*["passed"] * 20, op=op) for op in ("norm", "rope"))


def report(folder):
    return kconform("report", folder, "--out", folder / "out")


def shard(folder, index, results, **header):
    return write_run(folder, results, shard=[index, 2], **header)


def assert_incomplete(folder, cause):
    code, printed = report(folder)
    assert (code, "no findings" in printed) == (1, False)
    assert ": incomplete" in printed
    assert cause in printed
    assert "<error" in (folder / "out/junit.xml").read_text()


@pytest.mark.parametrize("named", [False, True])
def test_the_shards_of_two_selections_add_up(tmp_path, named):
    for results in (NORM, ROPE):
        header = {"whole_selection_hash": results[0]["op"]} if named else {}
        shard(tmp_path, 1, results[::2], **header)
        shard(tmp_path, 2, results[1::2], **header)
        code, printed = report(tmp_path)
        assert (code, "Warning" in printed) == (0, False)


@pytest.mark.parametrize(
    "other",
    [
        {"whole_selection_hash": "b"},
        {"whole_selection_hash": None},
        {"suite_hash": "def456"},
        {"seed": 7},
        {"seed": 0},
        {"require_all": True},
        {"no_fallback": True},
    ],
)
def test_shards_of_different_runs(tmp_path, other):
    shard(tmp_path, 1, NORM[::2], whole_selection_hash="a")
    shard(tmp_path, 2, NORM[1::2], **{"whole_selection_hash": "a"} | other)
    assert_incomplete(tmp_path, "shard 2/2 is missing")


@pytest.mark.parametrize(
    ("second", "level", "cause"),
    [(NORM[1::2], "smoke", "another selection"), (NORM[2:], "full", "both hold"), (ROPE, "full", "no op in")],
)
def test_shards_that_do_not_name_their_selection(tmp_path, second, level, cause):
    shard(tmp_path, 1, NORM[::2], level="full")
    shard(tmp_path, 2, second, level=level)
    assert_incomplete(tmp_path, cause)


def test_one_shard_does_not_complete_two_selections(tmp_path):
    for index, results in [(1, NORM[::2]), (2, NORM[1::2]), (1, ROPE[::2])]:
        shard(tmp_path, index, results)
    assert_incomplete(tmp_path, "more selections than others")


def test_runs_with_other_seeds_get_columns_of_their_own(tmp_path):
    write_run(tmp_path, each("passed"))
    write_run(tmp_path, each("failed"), seed=7)
    printed = report(tmp_path)[1]
    assert "acme (default options): no findings" in printed
    assert "acme (seed 7): 1 finding" in printed


@pytest.mark.parametrize(
    ("kept", "cause"),
    [
        (NORM[:5] + NORM[6:], "cut short, after 19 of 20"),
        (NORM + NORM[:1], "holds 1 case more than once"),
        (NORM[:1] + NORM[:-1], "holds 1 case more than once"),
        (NORM[:-1] + ROPE[:1], "holds other cases than its run planned"),
        (NORM + ROPE[:1], "holds 21 cases, but its run planned 20"),
    ],
)
def test_lines_missing_doubled_or_exchanged(tmp_path, kept, cause):
    path = write_run(tmp_path, NORM)
    path.write_text("\n".join([path.read_text().splitlines()[0], *map(json.dumps, kept)]))
    assert_incomplete(tmp_path, cause)


def test_without_a_plan_only_the_hash_shows_that_a_file_is_whole(tmp_path):
    path = write_run(tmp_path, NORM, planned=None)
    assert report(tmp_path)[0] == 0
    path.write_text("\n".join(path.read_text().splitlines()[:5]))
    assert_incomplete(tmp_path, "does not say how many cases were planned")


@pytest.mark.parametrize(("skipped", "cause"), [(0, "a second run starts"), (1, "this result is of backend")])
def test_joined_files_are_refused(tmp_path, skipped, cause):
    path, other = write_run(tmp_path, each("passed")), write_run(tmp_path, each("failed"), backend="other")
    path.write_text(path.read_text() + "".join(other.read_text().splitlines(True)[skipped:]))
    for command in (["report", "--out", tmp_path], ["diff", other], ["draft"]):
        code, printed = kconform(*command, path)
        assert code == 2
        assert f"{path}:3: {cause}" in printed


def killed(folder, results, after, **header):
    path = write_run(folder, results, **header)
    path.write_text("".join(path.read_text().splitlines(True)[: after + 1]))


@pytest.mark.parametrize(
    "later",
    [
        [(NORM[5:], {})],
        [(NORM[5:9], {}), (NORM[9:], {})],
        [(NORM[5:], {}), (ROPE, {})],
        [(NORM + ROPE, {"selection": {}})],
    ],
)
def test_other_runs_fill_in_a_killed_one(tmp_path, later):
    killed(tmp_path, NORM, 5)
    for results, header in later:
        write_run(tmp_path, results, **header)
    code, printed = report(tmp_path)
    assert (code, "Warning" in printed) == (0, False)


@pytest.mark.parametrize(
    ("results", "header"),
    [
        (NORM[6:], {}),
        (NORM[:5] + ROPE, {"selection": {"tags": ["some"]}}),
        (NORM[:5] + ROPE, {"selection": {}, "level": "smoke"}),
        (NORM[:5] + ROPE, {"selection": {}, "search": {"seed": 0, "ops": {}}}),
    ],
)
def test_runs_that_may_lack_some_of_its_cases_do_not(tmp_path, results, header):
    killed(tmp_path, NORM, 5)
    write_run(tmp_path, results, **header)
    assert_incomplete(tmp_path, "Finish it with --resume")


def test_a_whole_run_fills_in_for_a_missing_shard(tmp_path):
    killed(tmp_path, NORM[::2], 3, shard=[1, 2], whole_selection_hash=selection_hash(r["case"] for r in NORM))
    write_run(tmp_path, NORM)
    assert report(tmp_path)[0] == 0
