"""`kconform run`: exit codes, results files, shards and devices."""

import csv
import os
import pty
import re
import signal
from contextlib import suppress

import pytest
from toy_suite import RUN, install, sibling, statuses

from workspace import wait_until


def test_backends_and_labels_share_a_folder_and_nothing_is_overwritten(workspace):
    install(workspace, ["none", "none"])
    # Neither another project's settings nor its tests have a say.
    workspace.write("pytest.ini", "[pytest]\naddopts = --no-such-option\n")
    workspace.write("conftest.py", "raise SystemExit(9)")
    workspace.write("toy/cases/test_theirs.py", "raise SystemExit(9)")
    both = workspace.kconform(*RUN, "--backend", "tame", "--backend", "unruly", "--out", "my results")
    both.expect(0, "tame: no findings", "unruly: no findings", "2 passed", "my results/index.html")
    first = (file := workspace.root / "my results/tame.jsonl").read_bytes()
    header = workspace.header(file)
    assert (header["kind"], header["format"], header["device"], header["planned"]) == ("run", 1, "cpu", 2)
    assert header["versions"]["torch"] and header["suite_hash"]
    assert header["selection"] == {"paths": ["toy/cases"]}
    assert header["kernels"] == ["gate"] and {"gate", "twin", "rms_norm"} < set(header["suite_ops"])

    again = (*RUN, "--backend", "tame", "--out", "my results")
    workspace.kconform(*again).expect(2, "tame.jsonl: holds an earlier run", "--resume")
    workspace.kconform(*again, "--label", "nightly", "-k", "not none_such").expect(0, "nightly: no findings")
    assert workspace.header("my results/nightly.jsonl")["selection"]["keyword"] == ["not none_such"]
    assert file.read_bytes() == first and len(workspace.results("my results/nightly.jsonl")) == 2
    with (workspace.root / "my results/results.csv").open(encoding="utf-8-sig", newline="") as sheet:
        assert len(list(csv.DictReader(sheet))) == 6


def test_a_run_of_skips_is_not_green(workspace):
    install(workspace, ["refuse"])
    skipped = workspace.kconform("run", "toy", "--backend", "unruly")
    skipped.expect(3, "nothing verified", "not on this chip")


def test_each_backend_that_cannot_start_says_why_and_the_others_run(workspace):
    install(workspace)
    causes = {
        "absent": ("@backend.setup\ndef setup(session):\n    raise Unavailable('No chip.')", "No chip."),
        "crashes": ("unruly.BEFORE['segfault']()", "SIGSEGV"),
        "exits": ("raise SystemExit(0)", "exits.py:4: SystemExit"),
        "lacks": ("import no_such_library", "lacks.py:4: ModuleNotFoundError"),
        "garbled": ("def (", "garbled.py:4: SyntaxError"),
        "misspelt": ("backend.kernel('gat')(lambda x: x)", "did you mean 'gate'?"),
        "misnamed": ("backend.kernel('gate')(lambda x, wieght: x)", "did you mean 'weight'?"),
    }
    for name, (body, _) in causes.items():
        sibling(workspace, name, body)
    finished = workspace.kconform(*RUN, "--backend", ",".join([*causes, "tame"]), "--out", "out")
    finished.expect(3, "tame: no findings")
    for name, (_, cause) in causes.items():
        assert cause in workspace.header(f"out/{name}.jsonl")["unavailable"]
        assert f"{name} cannot start" in finished.text and statuses(workspace, f"out/{name}.jsonl") == [
            "not_run"
        ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--backend", "cdua"], "did you mean 'cuda'?"),
        (["--level", "smok"], "did you mean 'smoke'?"),
        (["--shard", "0/2"], "--shard takes I/N"),
        (["--timeout", "nan"], "--timeout takes"),
        (["--device", "cuda:0,cuda:1"], "need -n 2"),
        (["--device", "cuda;0"], "--device takes"),
        (["--resume"], "--resume needs --out"),
        (["--suite", "nowhere"], "no such suite folder"),
        (["nowhere.yaml"], "nowhere.yaml: no such file"),
        (["--", "--nonsense"], "unrecognized arguments"),
    ],
)
def test_bad_usage_exits_2(workspace, arguments, words):
    workspace.kconform("run", *arguments).expect(2, words)
    assert not (workspace.root / "reports").exists()


def test_a_keyword_that_matches_nothing_exits_2(workspace):
    install(workspace)
    workspace.kconform(*RUN, "--backend", "tame", "-k", "absent").expect(2, "No case matches")


def test_a_backend_that_always_dies_stops_early_with_one_message(workspace):
    for op in ("gate", "twin"):
        install(workspace, ["segfault"], op, widths=range(1, 200))
    finished = workspace.kconform(*RUN, "--backend", "unruly", "--out", "out")
    finished.expect(1, "6 crashed, 392 not_run")
    assert finished.text.count("stopped early, because unruly dies on every case") == 1


def test_each_worker_takes_one_of_the_devices(workspace):
    install(workspace, ["note_device", "segfault"], widths=range(1, 5))
    options = ("--backend", "unruly", "--out", "out", "--shard", "1/1", "--device", "cpu:0,1", "-n", 2)
    workspace.kconform(*RUN, *options).expect(1, "4 passed, 4 crashed")
    assert {file.name.partition("-")[0] for file in workspace.root.glob("*.seen")} == {"cpu:0", "cpu:1"}
    results = workspace.results("out/unruly.jsonl").values()
    assert {result["device"] for result in results} == {"cpu:0", "cpu:1"}
    assert not workspace.processes()


@pytest.mark.slow
def test_a_missing_device_among_several_exits_3(workspace):
    install(workspace)
    check = "@backend.setup\ndef setup(session):\n    assert session.device == 'cpu:0', 'no such chip'"
    sibling(workspace, "single", check)
    finished = workspace.kconform(*RUN, "--backend", "single", "--device", "cpu:0,1", "-n", 2)
    finished.expect(3, "single cannot start on cpu:1", "no such chip")


def test_known_failures_run_are_inherited_and_go_stale(workspace):
    install(workspace, ["none", "wrong", "segfault", "raise", "slow"])
    sibling(workspace, "heir")
    workspace.write(
        "toy/backends/unruly.expect.yaml",
        """
        - {case: "gate-c1-*", check: values, reason: Adds one., versions: {toylib: "<1.3"}, devices: cpu}
        - {case: "gate-c2-*", check: crashed, reason: Reads address 0.}
        - {case: "gate-c3-*", check: raised, reason: Only in the next release., versions: {toylib: ">=1.3"}}
        - {case: "gate-c4-*", check: values, reason: Mended since.}
        - {case: "gate-gone-*", check: values, reason: Its case was deleted.}
        """,
    )
    finished = workspace.kconform(*RUN, "--backend", "unruly,heir", "--out", "out")
    finished.expect(1, "unruly.expect.yaml:4", "unruly.expect.yaml:5: stale?")
    assert finished.text.count("stale?") == 1
    for backend in ("unruly", "heir"):
        assert statuses(workspace, f"out/{backend}.jsonl") == [
            "passed",
            "xfailed",
            "xfailed",
            "failed",
            "xpassed",
        ]


def test_a_terminal_gets_a_progress_bar(workspace):
    install(workspace, ["slow"], widths=(1, 2, 3))
    workspace.env["TERM"] = "xterm"
    ours, theirs = pty.openpty()
    process = workspace.start("kconform", *RUN, "--backend", "unruly", stdout=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert re.search(rb"about \d+ s left: 2/3 cases", shown) and b"0 findings" in shown and b"%]" not in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l"), "the cursor is left hidden"


def test_a_log_gets_lines_of_progress_even_during_one_case_and_no_dots(workspace):
    install(workspace, ["none", "wrong", "wait", "none"])
    closed, log = workspace.write("closed", ""), workspace.root / "log"
    with log.open("w") as file:
        process = workspace.start("kconform", *RUN, "--backend", "unruly", stdout=file.fileno())
    line = r"^\[ 50%\] \d+ s, about \d+ s left: 2/4 cases, 1 finding, \d+ s in gate-c2-\S+\[unruly\]$"
    wait_until(lambda: re.search(line, log.read_text(), re.MULTILINE) or process.poll() is not None)
    assert process.poll() is None, log.read_text()
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 1 and ".F" not in log.read_text()

    closed.unlink()
    listed = workspace.kconform(*RUN, "--backend", "unruly", "--", "-vv")
    listed.expect(1, "gate-c0-float32[unruly] PASSED")


def test_shards_may_share_a_folder(workspace):
    for shard in ("2/2", "1/2"):
        options = ("--backend", "cpu", "--op", "linear", "--level", "smoke", "--out", "out", "--shard", shard)
        workspace.cold = shard == "2/2"
        workspace.kconform("run", *options).expect(0)
    assert workspace.header("out/cpu.jsonl")["shard"] == [2, 2]
    assert workspace.header("out/cpu-1of2.jsonl")["shard"] == [1, 2]
    workspace.kconform("run", *options).expect(2, "holds an earlier run")
