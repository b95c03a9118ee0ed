"""The promises, the far layout and the isolation of NaN rows, as a user meets them."""

import csv

import pytest

ROWS = "op: rms_norm\ncases: [{name: rows, shapes: {batch: 5, seq: 2, hidden: 24}, dtypes: float32%s}]"
OPENING = """
    import itertools
    import torch
    from kconform import Backend

    backend, calls = Backend("acme"), itertools.count()

    def norm(x, weight, eps):
        rows = [row * (row.square().mean() + eps).rsqrt() * weight for row in x.contiguous().flatten(0, -2)]
        return torch.stack(rows).view(x.shape)

    def nudged(y):
        return y * (1 + 2**-23)
"""


@pytest.fixture
def run(workspace):
    def run(body, *options, code, case="", declared=""):
        kernel = f"""
    @backend.kernel("rms_norm", backward=False{declared})
    def rms_norm(x, weight, eps):
        {body}
"""
        workspace.write("suite/backends/acme.py", OPENING + kernel)
        workspace.write("rows.yaml", ROWS % case)
        command = ("run", "rows.yaml", "--suite", "suite", "--backend", "acme", "--out", "out")
        workspace.kconform(*command, *options).expect(code)
        (result,) = workspace.results("out/acme.jsonl").values()
        return result

    return run


def test_kept_promises_are_columns_of_the_reports(run, workspace):
    result = run("return norm(x, weight, eps)", "--promise", "deterministic,batch_invariant", code=0)
    assert result["promises"] == {"deterministic": "kept", "batch_invariant": "kept"}
    with (workspace.root / "out/results.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert (row["deterministic"], row["batch_invariant"], row["graph_safe"]) == ("kept", "kept", "")
    assert ">batch invariant</th>" in (workspace.root / "out/index.html").read_text(encoding="utf-8")


LATE = "return (nudged if next(calls) % 7 == 6 else torch.clone)(norm(x, weight, eps))"
ALONE = "return (nudged if len(x) == 1 else torch.clone)(norm(x, weight, eps))"
CROWDED = "return (nudged if len(x) > 64 else torch.clone)(norm(x, weight, eps))"
PLACED = "y = norm(x, weight, eps); y[-1] = nudged(y[-1]); return y"


@pytest.mark.parametrize(
    ("body", "promise", "words"),
    [
        (LATE, "deterministic", "under load"),
        (ALONE, "batch_invariant", "when entry 9 is alone"),
        (CROWDED, "batch_invariant", "a batch of 130"),
        (PLACED, "batch_invariant", "the bits of a batch of 10 change"),
    ],
)
def test_a_broken_promise_fails_under_its_name(run, body, promise, words):
    result = run(body, code=1, declared=f", promises=[{promise!r}]")
    assert (result["check"], result["promises"]) == (promise, {promise: "broken"})
    assert words in result["message"]


def test_without_the_promise_such_a_kernel_passes(run):
    assert "promises" not in run(ALONE, code=0)


def test_a_reproducer_breaks_the_promise_too(run, workspace):
    case = run(ALONE, "--promise", "batch_invariant", code=1)["case"]
    command = ("repro", case, "--suite", "suite", "--backend", "acme", "--promise", "batch_invariant")
    workspace.kconform(*command, "--script", "bug.py").expect(1, "batch_invariant", "as it should")


def test_graphs_are_unsupported_on_the_cpu(run):
    result = run("return norm(x, weight, eps)", "--promise", "graph_safe", code=3)
    assert (result["status"], result["message"]) == ("unsupported", "graph_safe: cpu has no graphs")


def test_a_misspelt_promise_is_refused(workspace):
    workspace.kconform("run", "--promise", "determinstic").expect(2, "did you mean")


@pytest.mark.parametrize(
    ("offset", "code"),
    [("at", 0), ("(at + 2**31) % 2**32 - 2**31", 1), ("at % 2**32", 1), ("4 * at % 2**32 // 4", 1)],
)
def test_far_rows_show_offsets_that_wrap_round(run, offset, code):
    starts = f"[x.storage_offset() + ({offset}) for at in range(0, len(x) * x.stride(0), x.stride(0))]"
    rows = f"torch.stack([x.as_strided(x.shape[1:], x.stride()[1:], start) for start in {starts}])"
    result = run(f"return norm({rows}, weight, eps)", code=code, case=", layouts: {x: far}")
    assert ("got nan" in result["message"]) == bool(code)


def test_a_write_at_a_wrapped_offset_is_out_of_bounds(run):
    write = "x.as_strided([1], [1], x.storage_offset() + 4 * x.stride(0) % 2**32).zero_()"
    result = run(f"{write}; return norm(x, weight, eps)", code=1, case=", layouts: {x: far}")
    assert result["check"] == "bounds"


def test_a_copy_of_a_far_operand_s_whole_span_is_unsupported(run):
    body = "return norm(torch.empty_strided(x.shape, x.stride()).copy_(x), weight, eps)"
    assert "ran out of memory" in run(body, code=3, case=", layouts: {x: far}")["message"]


@pytest.mark.parametrize(("leak", "code"), [("0", 0), ("0 * x.roll(1, 0)", 1)])
def test_nan_must_stay_in_its_row(run, leak, code):
    result = run(f"return norm(x, weight, eps) + {leak}", code=code, case=", values: nan_rows")
    assert ("with NaN in every third row" in result["message"]) == bool(code)


def test_torch_s_float32_linear_is_not_batch_invariant(workspace):
    shapes = "{batch: 2, seq: 9, in_features: 512, out_features: 64}"
    workspace.write("rows.yaml", f"op: linear\ncases: [{{shapes: {shapes}, dtypes: float32}}]")
    run = workspace.kconform("run", "rows.yaml", "--backend", "cpu", "--promise", "batch_invariant")
    run.expect(1, "failed (batch_invariant)")
