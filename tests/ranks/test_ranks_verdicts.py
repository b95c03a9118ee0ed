"""Each check, on the one rank that is wrong."""

import pytest

from kconform.contract import GroupOp
from kconform.contract.operands import Operand
from kconform.contract.share import share_of
from kconform.errors import InputError
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from kconform.verdict.oracle import LocalOracle

SUITES = Suites()
OPS = [name for name in SUITES.op_names() if isinstance(SUITES.op(name), GroupOp)]


def test_torch_passes_the_smoke_and_upstream_cases(lab):
    runner = lab.start()
    cases = load_cases(SUITES, Selection(level="smoke", ops=OPS))
    cases += load_cases(SUITES, Selection(ops=OPS, tags=["upstream"]))
    assert {case.op for case in cases} == set(OPS)
    for case in sorted(cases, key=lambda case: case.shapes["ranks"]):
        result = runner.run(case)
        assert result["status"] == "passed" and not result.get("weak"), (case.id, result["message"])
        assert [each["name"] for each in result["outputs"]] == sorted(SUITES.op(case.op).outputs)


def test_torch_passes_with_one_rank_and_with_nothing_to_send(lab):
    runner = lab.start()
    for case in (
        lab.case("pipeline_exchange", ranks=1),
        lab.case("pipeline_exchange", "params: {ring: true}", ranks=1),
        lab.case("all_reduce", "params: {reduce: avg}, layouts: {x: stepped}", ranks=1),
        lab.case("pipeline_exchange", "params: {lengths: fixed}", ranks=2, seq=0),
        lab.case("all_to_all", "params: {splits: one}", ranks=2, rows=0),
    ):
        assert runner.run(case)["status"] == "passed", case.id


def test_each_check_names_the_rank_and_the_step(lab):
    runner = lab.start("""
        calls = []

        @backend.kernel("all_gather")
        def all_gather(x, group):
            parts = [torch.empty(x.shape) for _ in range(group.size())]
            dist.all_gather(parts, x.contiguous())
            y, fault = torch.cat(parts), x.shape[1]
            calls.append(fault)
            if group.rank() != 2:
                return y
            if fault == 2 and len(x) > 4:
                y[3, 1] += 1e-6
            if fault == 3:
                x[0, 0] = 7
            if fault == 4:
                x.as_strided((1,), (1,), x.storage_offset() - 1).zero_()
            if fault == 5 and calls.count(5) > 3:
                y.neg_()
            return y.double() if fault == 6 else (y,) if fault == 7 else y
    """)
    expected = {
        2: ("values", "y in step 2: 1 of 36 elements"),
        3: ("intact", "declare overwrites=['x']"),
        4: ("bounds", "outside x of rank 2 in step 1"),
        5: ("repeat", "a second one failed values"),
        6: ("signature", "y in step 1: expected dtype torch.float32"),
        7: ("signature", "expected one tensor, got a tuple of 1"),
    }
    for fault, (check, phrase) in expected.items():
        assert runner.run(lab.case("all_gather", ranks=3, hidden=1))["status"] == "passed"
        result = runner.run(lab.case("all_gather", ranks=3, hidden=fault))
        assert (result["status"], result["check"], result["rank"]) == ("failed", check, 2), result
        assert result["message"].startswith("on rank 2 of 3, ") and phrase in result["message"]


def test_a_rank_that_receives_nothing_is_judged_too(lab):
    runner = lab.start("""
        @backend.kernel("pipeline_exchange")
        def exchange(to_next, recv_prev, dtype, group):
            received = torch.empty(0, 2, 3)
            if to_next is not None:
                dist.send(torch.tensor(to_next.shape), 1)
                dist.send(to_next, 1)
            if recv_prev:
                dist.recv(shape := torch.empty(3, dtype=torch.int64), 0)
                dist.recv(received := torch.empty(shape.tolist()), 0)
            return received, None
    """)
    for ranks in (1, 2):
        result = runner.run(lab.case("pipeline_exchange", "params: {direction: forward}", ranks=ranks))
        assert (result["check"], result["rank"]) == ("signature", 0)
        assert "from_prev in step 1: expected None" in result["message"]
    fixed = runner.run(lab.case("pipeline_exchange", "params: {lengths: fixed}", ranks=2))
    assert (fixed["status"], fixed["message"]) == ("unsupported", "the kernel does not take shape")


def test_declarations_hold_across_ranks(lab):
    runner = lab.start("""
        @backend.kernel("all_gather", overwrites=["x"])
        def all_gather(x):
            parts = [torch.empty(x.shape) for _ in range(2)]
            dist.all_gather(parts, x.contiguous())
            x.zero_()
            return torch.cat(parts)

        backend.kernel("all_reduce", dtypes=["float16"])(summed)
    """)
    assert runner.run(lab.case("all_gather", "layouts: {x: expanded}", ranks=2))["status"] == "passed"
    assert runner.run(lab.case(ranks=2))["status"] == "unsupported"
    assert runner.run(lab.case("all_to_all", ranks=2))["message"] == "acme has no kernel for all_to_all"


def test_payloads_and_lengths_differ_by_rank_direction_and_step(lab):
    case = lab.case("pipeline_exchange", "params: {ring: true}", ranks=4)
    oracles = [LocalOracle(*share_of(SUITES.op(case.op), case, rank)) for rank in (0, 3)]
    sent = {
        name: oracles[0].arguments()[name]
        for name, value in oracles[0].inputs.described.items()
        if isinstance(value, Operand)
    }
    values = [value for tensor in sent.values() for value in tensor.flatten().tolist()]
    assert len(sent) == 24 and len(set(values)) == len(values)
    for step in "123":
        assert len({len(tensor) for name, tensor in sent.items() if name.endswith(step)}) == 8
    assert oracles[0].expectation().inputs_hash == oracles[1].expectation().inputs_hash


@pytest.mark.parametrize("ranks, cause", [(0, "at least 1"), (17, "at most 16"), (10**9, "at most 16")])
@pytest.mark.parametrize("op", ["all_reduce", "all_to_all"])
def test_a_group_of_an_impossible_size_is_refused(lab, op, ranks, cause):
    with pytest.raises(InputError, match=f"case.yaml:2: .*{cause}"):
        lab.case(op, ranks=ranks)


@pytest.mark.parametrize(
    ("calls", "check"), [("acme.all_reduce", "fallback"), ("torch.distributed.all_reduce", None)]
)
def test_torchs_own_reduction_is_a_fallback_unless_it_is_named(lab, calls, check):
    source = f"backend.kernel('all_reduce', calls={calls!r})(lambda x: summed(x))"
    assert lab.start(source, no_fallback=True).run(lab.case(ranks=2))["check"] == check


def test_ranks_stay_in_step_when_the_other_calls_have_other_outputs(lab):
    case = lab.case("pipeline_exchange", "after: {direction: forward}", ranks=3)
    assert lab.start(timeout=20).run(case)["status"] == "passed"


def test_a_judge_that_a_group_would_ignore_is_refused(lab):
    (lab.folder / "references").mkdir()
    (lab.folder / "references/shared.py").write_text(
        "from kconform.contract import GroupOp\n"
        "op = GroupOp('shared', shapes={})\n"
        "op.rank_inputs(dict); op.reference(dict); op.judge()(dict)"
    )
    with pytest.raises(InputError, match="a GroupOp cannot have"):
        Suites([lab.folder]).op("shared")
