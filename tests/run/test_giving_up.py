import pytest

from kconform.contract.case import Case
from kconform.run.circuit_breaker import CircuitBreaker

CASES = [
    Case(op, "c", dtype, {"width": width}, {}, id=f"{op}-{width}-{dtype}")
    for op in ("a", "b", "c")
    for width in range(40)
    for dtype in ("float32", "float16", "bfloat16")
]


def run(status_of, timeout=300, cases=CASES):
    """The cases that were left out, and how many calls died, scouts included."""
    deaths, left_out = [], []

    def attempt(case):
        deaths.append(status_of(case) in ("crashed", "timeout"))
        return {"backend": "acme", "status": status_of(case), "message": "died"}

    giving_up = CircuitBreaker(cases, timeout, attempt)
    for case in cases:
        if case.op in giving_up.reasons:
            left_out.append(case)
        else:
            giving_up.note(case, attempt(case))
    return left_out, sum(deaths)


@pytest.mark.parametrize(
    ("status", "timeout", "most"), [("crashed", 300, 15), ("timeout", 300, 4), ("timeout", 2, 10)]
)
def test_a_backend_that_always_dies_is_soon_given_up(status, timeout, most):
    left_out, deaths = run(lambda case: status, timeout)
    assert deaths <= most and len(left_out) >= len(CASES) - 6


@pytest.mark.parametrize("status", ["crashed", "timeout"])
@pytest.mark.parametrize(
    "dies",
    [lambda case: case.shapes["width"] < 20, lambda case: case.dtype != "bfloat16"],
    ids=["first_sizes", "most_dtypes"],
)
def test_a_backend_that_dies_on_some_cases_runs_them_all(status, dies):
    assert run(lambda case: status if dies(case) else "passed")[0] == []


@pytest.mark.parametrize("dead", ["a", "b"])
def test_one_dead_op_does_not_stop_the_others(dead):
    left_out, _ = run(lambda case: "crashed" if case.op == dead else "passed")
    assert {case.op for case in left_out} == {dead} and len(left_out) == 114


def test_deaths_that_are_known_failures_do_not_count():
    assert run(lambda case: "xfailed")[0] == []


def test_a_few_cases_are_all_run():
    assert run(lambda case: "crashed", cases=CASES[:12])[0] == []
