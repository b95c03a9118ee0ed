"""`kconform fuzz`, on kernels with narrow faults."""

import signal

import pytest
import yaml

from workspace import wait_until

BACKEND = """
    import os
    import torch
    from kconform import Backend, Unsupported

    backend = Backend("acme")

    @backend.kernel("linear", backward=False)
    def linear(x, weight, bias=None):
        tokens, width = x.shape[:-1].numel(), x.shape[-1]
        y = torch.nn.functional.linear(x.double(), weight.double(), None if bias is None else bias.double())
        %s
        return y.to(x.dtype)
"""
ONE_TOKEN = "y = y + (tokens == 1 and bias is None and width > 40)"
PRIVATE_OP = """
    from kconform.contract import Choice, Data, Op, Real, Rows, Size

    params = {"by": Real(1.5), "way": Choice(("up", "down"))}
    op = Op("shifted", shapes={"rows": Rows(), "width": Size()}, params=params)

    @op.inputs
    def inputs(case):
        return {"x": Data((case.rows, case.width)), "by": case.by, "way": case.way}

    @op.reference
    def shifted(x, by, way):
        return x + by if way == "up" else x - by
"""


@pytest.fixture
def fuzz(workspace):
    def start(fault, *options, out="out"):
        workspace.write("suite/backends/acme.py", BACKEND % fault)
        command = ("fuzz", "--suite", "suite", "--backend", "acme", "--level", "smoke", "--out", out)
        return workspace.start("kconform", *command, *options)

    def run(*arguments, **options):
        return workspace.finish(start(*arguments, **options))

    run.start = start
    return run


def found(workspace):
    documents = yaml.safe_load_all((workspace.root / "out/found.yaml").read_text())
    return [document["cases"][0] for document in documents]


def test_a_right_kernel_has_no_findings_and_the_seed_decides_the_cases(fuzz, workspace):
    fuzz("", "--cases", 60).expect(0, "no findings", "triples")
    # A process of its own hashes strings differently.
    workspace.cold = True
    fuzz("", "--cases", 30, out="same").expect(0)
    workspace.cold = False
    fuzz("", "--cases", 30, "--seed", 1, "-n", 2, out="other").expect(0)
    first, same, other = (list(workspace.results(f"{out}/acme.jsonl")) for out in ("out", "same", "other"))
    assert len(first) == 60 and first[:30] == same and len(set(other) - set(first)) == 30
    assert not (workspace.root / "out/found.yaml").exists()
    workspace.kconform("report", "out", "--out", "again").expect(0)
    assert "A search drew these cases" in (workspace.root / "again/summary.md").read_text(encoding="utf-8")


def test_findings_are_shrunk_and_grouped_into_a_file_that_run_takes(fuzz, workspace):
    crash = "len(weight) == 1 and width > 1 and weight.stride(1) > 1 and os.abort()"
    fuzz(f"{ONE_TOKEN}; {crash}", "--cases", 400).expect(1, "2 causes")
    wrong, crashing = sorted(found(workspace), key=lambda entry: "layouts" in entry)
    assert wrong["shapes"] == {"batch": 1, "seq": 1, "in_features": 41, "out_features": 1}
    assert list(crashing["layouts"]) == ["weight"]
    command = ("run", "out/found.yaml", "--suite", "suite", "--backend", "acme", "--out", "again")
    workspace.kconform(*command).expect(1, "1 failed", "1 crashed")


def test_it_can_stop_at_the_first_finding(fuzz, workspace):
    fuzz(ONE_TOKEN, "--", "-x").expect(1, "1 finding")
    assert list(workspace.results("out/acme.jsonl").values())[-1]["status"] == "failed"


def test_known_failures_are_honoured(fuzz, workspace):
    entry = "{case: linear-*, where: {batch*seq: 1}, check: values, reason: one token}"
    workspace.write("suite/backends/acme.expect.yaml", f"known_failures: [{entry}]")
    fuzz(ONE_TOKEN, "--cases", 150).expect(0, "xfailed")


def test_few_draws_go_to_what_the_kernel_declines(fuzz, workspace):
    picky = "if width % 8 or x.dtype == torch.float32 or not weight.is_contiguous(): raise Unsupported('no')"
    fuzz(picky, "--cases", 500).expect(0)
    late = [each["status"] for each in workspace.results("out/acme.jsonl").values()][250:]
    assert late.count("passed") > 0.6 * len(late)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_search_goes_on_where_it_was(fuzz, workspace, stop):
    process, file = fuzz.start(""), workspace.root / "out/acme.jsonl"
    wait_until(lambda: file.exists() and file.read_text().count("\n") > 10)
    process.send_signal(stop)
    workspace.finish(process)
    earlier = list(workspace.results(file))
    fuzz("").expect(2, "holds an earlier run")
    fuzz("", "--resume", "--seed", 5).expect(2, "not a search with --seed 5")
    fuzz("", "--resume", "--cases", len(earlier) + 20).expect(0)
    cases = list(workspace.results(file))
    assert cases[:-20] == earlier and workspace.header(file)["search"]["ops"]["linear"]["cases"] == len(cases)


def test_a_private_op_needs_only_its_contract(workspace):
    workspace.write("suite/references/shifted.py", PRIVATE_OP)
    workspace.write(
        "suite/backends/acme.py",
        """
        from kconform import Backend

        backend = Backend("acme")
        backend.kernel("shifted")(lambda x, by, way: x + by if way == "up" or len(x) > 100 else x - by)
        """,
    )
    workspace.kconform("fuzz", "--suite", "suite", "--backend", "acme", "--out", "out", "-x").expect(1)
    (entry,) = found(workspace)
    assert (entry["shapes"], entry["params"]) == ({"rows": 101, "width": 1}, {"way": "down"})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--minutes", "1", "--cases", "5"], "not both"),
        (["--minutes", "soon"], "number of minutes"),
        (["--op", "linaer"], "did you mean"),
        (["--", "-k", "x"], "takes only -x"),
    ],
)
def test_bad_options_are_refused(workspace, options, cause):
    workspace.kconform("fuzz", "--backend", "cpu", *options).expect(2, cause)
