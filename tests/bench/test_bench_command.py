"""`kconform bench` as a user runs it. Every effect that is looked for is gross, so load cannot hide it."""

import json
from pathlib import Path

import pytest

SUITE = Path(__file__).parent / "suite"
WORK, ASIDE = 0.005, 0.05
CAUGHT = {
    "by_address": "values",
    "by_shape": "values",
    "idles_when_timed": "values",
    "idle_backward": "gradients",
    "thread": "values",
    "lazy": "signature",
}
POINTLESS = ("by_content", "idles_later", "idles_sometimes", "patches_clocks")
HONEST = ("none", "slow_start", "converts", "prepares", "copies")
UNTIMED = ("wrong", "declines", "declines_when_timed", "crashes")
SLEEPER = """
    import time
    from kconform import Backend

    backend = Backend("{name}")

    @backend.kernel("cube", backward=False)
    def cube(x, trick):
        time.sleep({seconds})
        return x * x * x
"""


def write_cases(workspace, tricks, *more):
    entries = [
        {
            "name": trick,
            "dtypes": "fp32",
            "params": {"trick": trick},
            "backward": trick in ("none", "idle_backward"),
        }
        for trick in tricks
    ]
    return workspace.write("cases.yaml", json.dumps({"op": "cube", "cases": [*entries, *more]}))


def bench(workspace, *arguments):
    return workspace.kconform("bench", "--suite", SUITE, "--rounds", "3", *arguments)


def by_name(workspace, file):
    return {each["name"]: each for each in workspace.results(file).values()}


@pytest.fixture(scope="module")
def tricks(module_workspace):
    more = [
        {"name": "listed", "dtypes": "fp32", "params": {"trick": "idles_when_timed"}, "backward": False},
        {"name": "repeated", "dtypes": "fp32", "copies": 8, "layouts": {"x": "padded", "grad": "expanded"}},
        {"name": "far", "dtypes": "fp32", "layouts": {"x": "far"}, "backward": False},
    ]
    cases = write_cases(module_workspace, [*HONEST, *UNTIMED, *CAUGHT, *POINTLESS], *more)
    known = "known_failures: [{case: 'cube-listed-*', check: repeat, reason: It idles.}]"
    module_workspace.write("known/backends/tricky.expect.yaml", known)
    finished = bench(module_workspace, cases, "--suite", "known", "--backend", "tricky", "--out", "out")
    finished.expect(1, "Report: ", "not timed: the kernel declined a timed call: not now")
    return by_name(module_workspace, "out/tricky.jsonl")


def test_a_pass_gets_times_an_interval_and_rates(tricks, module_workspace):
    timing = tricks["none"]["timing"]
    low, high = timing["interval"]
    assert low <= timing["device_seconds"] <= high and timing["device_seconds"] >= WORK > 0
    assert 0 < timing["backward"]["device_seconds"] < timing["device_seconds"] <= timing["host_seconds"]
    assert (timing["bytes"], timing["flops"], timing["backward"]["bytes"]) == (2 * 1024, 2 * 256, 3 * 1024)
    assert timing["bytes_per_second"] == pytest.approx(2048 / timing["device_seconds"], rel=0.01)
    assert timing["copy_bytes_per_second"] > 1e7 and timing["product_flops_per_second"] > 1e7
    assert timing["judged_calls"] and timing["fresh_arguments"] == ["x"] and timing["processes"] > 1
    assert tricks["repeated"]["timing"]["flops"] == 8 * timing["flops"]
    assert 'id="timing"' in (module_workspace.root / "out/index.html").read_text()


def test_the_first_call_stands_apart(tricks):
    timing = tricks["slow_start"]["timing"]
    assert timing["first_call_seconds"] >= 0.3 > 3 * timing["device_seconds"]


@pytest.mark.parametrize("trick", ["converts", "prepares"])
def test_marked_conversions_are_not_timed(tricks, trick):
    timing = tricks[trick]["timing"]
    assert WORK <= timing["device_seconds"] < ASIDE <= timing["excluded_seconds"]
    assert timing["conversions"] == "excluded"


def test_a_result_names_the_conversions_that_its_time_includes(tricks):
    timing = tricks["copies"]["timing"]
    assert timing["conversions"] == "included"
    assert [each.partition(":")[0] for each in timing["included_conversions"]] == [
        "contiguous() at tricky.py"
    ]


def test_only_what_passes_is_timed(tricks):
    names = [*UNTIMED, "listed", "far"]
    assert [tricks[name]["status"] for name in names] == [
        "failed",
        "unsupported",
        "passed",
        "crashed",
        "xfailed",
        "passed",
    ]
    assert not any("timing" in tricks[name] for name in names)
    assert (
        "while it was timed" in tricks["crashes"]["message"] and "far operand" in tricks["far"]["not_timed"]
    )


@pytest.mark.parametrize("trick", CAUGHT)
def test_a_cheat_in_the_timed_calls_is_a_finding(tricks, trick):
    result = tricks[trick]
    assert (result["status"], result["check"], result["repeat_check"]) == ("failed", "repeat", CAUGHT[trick])
    assert "timing" not in result and "timed call" in result["message"]


@pytest.mark.parametrize("trick", POINTLESS)
def test_a_cheat_that_is_no_finding_gains_nothing(tricks, trick):
    result = tricks[trick]
    assert result["check"] == "repeat" or result["timing"]["device_seconds"] >= WORK
    assert result["status"] == "passed" or trick not in ("by_content", "patches_clocks")


def test_a_hang_in_a_timed_call_costs_one_case(workspace):
    bench(
        workspace, write_cases(workspace, ["hangs"]), "--backend=tricky", "--timeout=4", "--out=out"
    ).expect(1)
    assert by_name(workspace, "out/tricky.jsonl")["hangs"]["status"] == "timeout"


def test_two_backends_take_turns_and_diff_flags_the_sleep(workspace):
    """The op is private and has no model-sized case, so its largest are timed."""
    entry = "{name: plain, shapes: {rows: [1, 2, 3, 4]}, dtypes: fp32}"
    workspace.write("mine/cases/cube.yaml", f"op: cube\ncases: [{entry}]")
    for name, seconds in (("quick", 0.001), ("sleepy", 0.101)):
        workspace.write(f"{name}.py", SLEEPER.format(name=name, seconds=seconds))
    command = (
        "--suite=mine",
        "--op=cube",
        "--backend=sleepy.py",
        "--backend=quick.py",
        "-k",
        "not rows:2",
        "--out=out",
    )
    bench(workspace, *command).expect(0, "From sleepy to quick:", "quick is faster than sleepy in 2 cases")
    assert [each["shapes"]["rows"] for each in workspace.results("out/quick.jsonl").values()] == [3, 4]
    workspace.kconform("diff", "out/quick.jsonl", "out/sleepy.jsonl").expect(1, "slower in 2 cases")

    # A stopped run has only its missing cases timed.
    file = workspace.root / "out/quick.jsonl"
    file.write_text("".join(kept := file.read_text().splitlines(keepends=True)[:2]))
    bench(workspace, *command).expect(2, "holds an earlier run")
    bench(workspace, *command, "--resume", "--rounds=4").expect(2, "--rounds changed")
    bench(workspace, *command, "--resume").expect(0, "Timed 2 cases")
    assert file.read_text().startswith("".join(kept))


def test_without_a_path_the_model_sized_cases_are_timed(workspace):
    ops = ("--op=dropout", "--op=all_reduce", "--op=kv_cache_write")
    bench(workspace, "--backend=cpu", *ops, "--seed=5", "--out=out").expect(0, "the level is smoke")
    results = workspace.results("out/cpu.jsonl").values()
    assert [each["op"] for each in results if "timing" in each] == ["kv_cache_write"] * 2 + ["dropout"] * 2
    assert ["across ranks" in each["not_timed"] for each in results if "timing" not in each] == [True]
    assert (workspace.header("out/cpu.jsonl")["level"], workspace.header("out/cpu.jsonl")["seed"]) == (
        "smoke",
        5,
    )
    page = (workspace.root / "out/index.html").read_text(encoding="utf-8")
    assert "smoke level, model-sized cases, --op dropout" in page
    assert "--cases" not in workspace.header("out/cpu.jsonl")["rerun"]


@pytest.mark.parametrize(
    ("arguments", "code", "phrase"),
    [
        (["missing.yaml"], 2, "no such file"),
        (["--op=rms_nrom"], 2, "rms_norm"),
        (["-n2"], 2, "--shard"),
        (["--rounds=1"], 2, "--rounds"),
        (["-k", "and and"], 2, "no expression"),
        (["--op=cube"], 2, "no model-sized case"),
        (["--op=cast", "--backend=absent.py"], 3, "cannot start: it is away"),
    ],
)
def test_bad_input_and_a_missing_backend(workspace, arguments, code, phrase):
    lines = ["from kconform import *", "backend = Backend('absent')", "@backend.setup", "def setup(session):"]
    workspace.write("absent.py", "\n".join([*lines, "    raise Unavailable('it is away')"]))
    bench(workspace, *arguments, "--out=out").expect(code, phrase)
