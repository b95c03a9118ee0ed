"""The promises, across ranks."""

from kconform.backend import PROMISES

FIRST_COME = """
    @backend.kernel("all_reduce")
    def all_reduce(x, group):
        arrivals = [torch.zeros(1, dtype=torch.int64) for _ in range(group.size())]
        dist.all_gather(arrivals, torch.tensor([time.monotonic_ns()]))
        dist.all_gather(parts := [torch.empty(x.shape) for _ in arrivals], x.contiguous())
        return sum(parts[rank] for rank in torch.cat(arrivals).argsort())
"""


def test_a_sum_in_the_order_of_arrival_is_right_but_not_deterministic(lab):
    source, case = FIRST_COME, lab.case(ranks=3, hidden=64)
    assert lab.start(source).run(case)["status"] == "passed"
    result = lab.start(source, promises=["deterministic"]).run(case)
    assert (result["check"], result["promises"]) == ("deterministic", {"deterministic": "broken"})
    assert "gave other bits than the first: y in step" in result["message"]


def test_the_rank_that_breaks_a_declared_promise_is_named_and_its_group_goes_on(lab):
    runner = lab.start("""
        calls = []

        @backend.kernel("all_reduce", promises=["deterministic"])
        def all_reduce(x, group):
            calls.append(x.shape[1])
            y = summed(x)
            if group.rank() == 1 and calls.count(13) == 20:
                y = y.nextafter(y + 1)
            if group.rank() == 1 and calls.count(5) >= 18 and x.shape[1] == 5:
                raise Unsupported("not so often")
            return y
    """)
    broken, kept, declined = (runner.run(lab.case(ranks=2, hidden=hidden)) for hidden in (13, 1, 5))
    assert (broken["check"], broken["rank"]) == ("deterministic", 1)
    assert (kept["status"], kept["promises"]) == ("passed", {"deterministic": "kept"})
    assert (declined["status"], declined["message"]) == ("unsupported", "deterministic: not so often")


def test_the_other_promises_say_why_they_do_not_apply(lab, workspace):
    file = lab.case("pipeline_exchange", "params: {direction: forward}", ranks=2).place.file
    said = "The promise batch_invariant does not apply to 1 case: an op across ranks has no batch"
    run = workspace.kconform("run", file, "--backend", "cpu", "--promise", ",".join(PROMISES), "--out", "out")
    run.expect(0, said, "The promise graph_safe does not apply")
    (result,) = workspace.results("out/cpu.jsonl").values()
    assert result["promises"] == dict.fromkeys(PROMISES, "not_applicable") | {"deterministic": "kept"}
    assert said in (workspace.root / "out/summary.md").read_text()
