"""Whatever one rank does costs one case, is laid at that rank's door, and leaves nothing behind."""

import signal
import time

import psutil
import pytest

from workspace import wait_until

MISBEHAVING = """
@backend.setup
def announce(session):
    if dist.is_initialized():
        open(f"{os.path.dirname(__file__)}/{dist.get_world_size()}-{os.getpid()}.pid", "w").close()

@backend.kernel("all_reduce")
def all_reduce(x, group):
    if x.shape[1] == 5:
        raise Unsupported("not five")
    if x.shape[1] == 13 and group.rank() == 1:
        ACTION
    return summed(x)
"""


def misbehaving(action):
    return MISBEHAVING.replace("ACTION", action)


def ranks_started(lab, size=3):
    return {int(file.stem.split("-")[1]) for file in (lab.folder / "backends").glob(f"{size}-*.pid")}


def run_between_good_cases(lab, action, **options):
    """The bad case's result, and whether the group was kept."""
    runner = lab.start(misbehaving(action), **options)
    good = lab.case(ranks=3)
    assert runner.run(good)["status"] == "passed"
    first = ranks_started(lab)
    started = time.monotonic()
    result = runner.run(lab.case(ranks=3, hidden=13))
    assert time.monotonic() - started < 100, "it waited for the default timeout"
    assert runner.run(good)["status"] == "passed"
    kept = ranks_started(lab) == first
    assert len(first) == 3 and all(psutil.pid_exists(pid) == kept for pid in first)
    runner.close()
    assert not any(map(psutil.pid_exists, ranks_started(lab)))
    return result, kept


@pytest.mark.parametrize(
    "action, cause",
    [
        ("os.abort()", "was killed by SIGABRT"),
        ("os._exit(0)", "exited with code 0"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "was killed by SIGKILL"),
    ],
)
def test_a_death_names_the_rank_and_not_the_peers_that_raised(lab, action, cause):
    result, kept = run_between_good_cases(lab, action)
    assert (result["status"], result["rank"], kept) == ("crashed", 1, False)
    assert result["message"].startswith(f"rank 1 of 3 {cause}")


@pytest.mark.parametrize(
    "action, state",
    [
        ("time.sleep(1000)", "rank 1 was stuck at acme.py:"),
        ("os.kill(os.getpid(), signal.SIGSTOP)", "rank 1 did not respond"),
        ("return x", None),
        ("dist.recv(torch.empty(1), 0)", "rank 1 waited for a peer"),
    ],
)
def test_a_stall_names_the_rank_and_not_the_peers_that_waited(lab, action, state):
    result, kept = run_between_good_cases(lab, action, timeout=3)
    assert (result["rank"], kept) == (1, False)
    if state is None:
        # Its result is wrong, so nothing is gained by waiting for the others.
        assert result["check"] == "values" and "left ranks 0 and 2 waiting" in result["message"]
    else:
        assert result["status"] == "timeout"
        assert f"within 3 s, held up by rank 1 of 3: {state}" in result["message"]
        assert "ranks 0 and 2 waited for a peer" in result["message"]


def test_a_deadlock_of_all_names_all(lab):
    source = """
        @backend.kernel("all_reduce")
        def all_reduce(x, group):
            dist.recv(x, 1 - group.rank())
    """
    result = lab.start(source, timeout=1).run(lab.case(ranks=2))
    assert result["status"] == "timeout" and "rank" not in result
    assert "held up by ranks 0 and 1 of 2" in result["message"]


def test_one_rank_raising_does_not_cost_a_timeout(lab):
    result, kept = run_between_good_cases(lab, "print('about to'); raise ValueError('no such luck')")
    assert (result["check"], result["rank"], kept) == ("raised", 1, False)
    assert "step 1 raised ValueError: no such luck" in result["message"]
    assert "about to" in result["output"]


def test_one_rank_refusing_is_unsupported(lab):
    result, kept = run_between_good_cases(lab, "raise Unsupported('not thirteen')")
    assert (result["status"], result["message"], kept) == ("unsupported", "not thirteen", False)


def test_a_group_outlives_a_refusal_by_all_and_a_wrong_value(lab):
    runner = lab.start(misbehaving("return summed(x) + 1"))
    statuses = [runner.run(lab.case(ranks=2, hidden=hidden))["status"] for hidden in (1, 5, 13, 1)]
    assert statuses == ["passed", "unsupported", "failed", "passed"]
    assert len(ranks_started(lab, 2)) == 2


def test_a_message_left_behind_does_not_reach_the_next_case(lab):
    runner = lab.start("""
        pending = []

        @backend.kernel("all_gather")
        def all_gather(x, group):
            peer, other = 1 - group.rank(), torch.empty(x.shape)
            pending.append(dist.isend(x, peer))
            if x.shape[1] == 13:
                raise Unsupported("too late")
            dist.recv(other, peer)
            pending.pop().wait()
            return torch.cat([other, x] if group.rank() else [x, other])
    """)
    statuses = [runner.run(lab.case("all_gather", ranks=2, hidden=each))["status"] for each in (1, 13, 1)]
    assert statuses == ["passed", "unsupported", "passed"]


def test_a_rank_that_cannot_start_stops_only_its_size_of_group(lab):
    runner = lab.start("""
        @backend.setup
        def start(session):
            if dist.is_initialized():
                if dist.get_rank() == 2:
                    raise Unavailable("the third link is down")
                dist.barrier()

        backend.kernel("all_reduce")(summed)
    """)
    result = runner.run(lab.case(ranks=3))
    assert result["status"] == "not_run" and "rank 2 of 3: the third link is down" in result["message"]
    assert runner.run(lab.case(ranks=2))["status"] == "passed"


def test_ranks_listen_on_loopback_only(lab):
    assert lab.start(misbehaving("pass")).run(lab.case(ranks=2))["status"] == "passed"
    sockets = [each for pid in ranks_started(lab, 2) for each in psutil.Process(pid).net_connections()]
    assert sockets and {each.laddr.ip for each in sockets} <= {"127.0.0.1", "::1"}


def test_killing_pytest_leaves_no_process_and_no_file(lab, workspace):
    lab.write_backend(misbehaving("open('stuck', 'w'); time.sleep(1000)"))
    file = lab.case(ranks=3, hidden=13).place.file
    (scratch := workspace.root / "scratch").mkdir()
    workspace.env["TMPDIR"] = str(scratch)
    run = workspace.start("kconform", "run", file, "--suite", lab.folder, "--backend", "acme", "--out", "out")
    wait_until(lambda: (workspace.root / "stuck").exists() or run.poll() is not None)
    assert len(ranks_started(lab)) == 3
    run.send_signal(signal.SIGKILL)
    workspace.finish(run)
    wait_until(lambda: not workspace.processes(), 60)
    assert not [each for each in scratch.rglob("*") if each.is_file()]
