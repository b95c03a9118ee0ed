import ast
import re
import shutil
import sys
from pathlib import Path

import pytest

from repro.planted import ROWS, BareEnvironment, repro

FLOAT32, BFLOAT16 = (f"rms_norm-a-{dtype}-{ROWS}" for dtype in ("float32", "bfloat16"))
QUICK = ("strides", "routes")
OPTIONS = {"hangs": ["--timeout", 5], "falls_back": ["--no-fallback"], "warns": ["--no-fallback"]}
FAULTS = {
    "strides": (f"{FLOAT32}-x:transposed-grad:expanded", "(values) y: "),
    "routes": ("moe_topk-a-float16-tokens:9-experts:6-k:2-values:flat_rows", "(values) weights: "),
    "raises": (FLOAT32, "(raised) the forward raised RuntimeError: no tile fits 200"),
    "widens": (FLOAT32, "(signature) y: expected dtype torch.float32"),
    "drifts": (f"{BFLOAT16}-forward", "a small error throughout"),
    "truncates": (f"{BFLOAT16}-forward", "rounded toward zero"),
    "detaches": (FLOAT32, "(gradients) grad weight: "),
    "overwrites": (f"{FLOAT32}-forward", "(intact) x was overwritten"),
    "overruns": (f"{FLOAT32}-forward", "(bounds) the kernel wrote outside weight"),
    "tires": (FLOAT32, "(repeat) the first call passed"),
    "remembers": (f"{FLOAT32}-after+eps:0.1-forward", "also calls the kernel on other inputs"),
    "wraps": (f"{FLOAT32}-copies:3-forward", "in copy 3 of 3"),
    "crashes": (FLOAT32, "was killed by signal 11"),
    "hangs": (FLOAT32, "the kernel's forward did not finish within 5 s"),
    "patches": (FLOAT32, "(values) y: "),
    "keeps": (f"{FLOAT32}-after", "(gradients) grad x: "),
    "replays": (f"{FLOAT32}-after-forward", "(values) y: "),
    "wraps_lazily": (FLOAT32, "(signature) y: expected a plain tensor, not a subclass"),
    "falls_back": (f"{FLOAT32}-forward", "(fallback) torch's own aten::"),
    "warns": (f"{FLOAT32}-forward", "(fallback) the work left the device: acme: "),
    "declines": (FLOAT32, "no gradient was checked: no backward on this chip"),
    "spoils": (f"{FLOAT32}-forward", "Also failed (intact): weight was overwritten"),
    "accumulates": ("accumulate-a-float32-rows:4", "(intact) total is neither untouched nor equal"),
    "counts": ("count-a-int64-rows:4", "and it must be exact"),
    "pads": ("pad-a-float16-rows:6", "(values) y: 5 of 30 elements"),
    "picks": ("pick-a-float32-rows:40", "(values) y: "),
    "tosses": ("toss-a-float32-rows:4", "(values) a coin always falls alike"),
    "sums": ("all_reduce-a-float32-ranks:3-rows:4-x:offset", "(values) y in step 1: "),
}


@pytest.mark.parametrize(
    "fault", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in FAULTS]
)
def test_the_script_fails_until_the_library_is_mended(vendor, torch_alone, fault):
    case_id, complaint = FAULTS[fault]
    if fault == "picks":
        # The reference runs in this script.
        torch_alone = BareEnvironment(vendor.root / "bare", "numpy")
    script = vendor.root / "bug.py"
    vendor.repro(fault, case_id, "--script", script, *OPTIONS.get(fault, ())).expect(
        1, "it exits 1, as it should"
    )
    shutil.rmtree(vendor.suite)

    broken = torch_alone.run(script)
    assert (broken.code, complaint in broken.text) == (1, True), broken.text
    torch_alone.run(script, library=vendor.mended).expect(0, "PASSES")


@pytest.mark.slow
def test_a_script_that_cannot_run_says_so(vendor, torch_alone):
    script = vendor.root / "bug.py"
    vendor.repro("tail", FLOAT32, "--shrink", "--script", script).expect(1)
    heading = script.read_text().partition("\n\n")[0]
    assert "fails at hidden 65, passes at 64" in heading and "strides [65, 65, 1]" in heading
    torch_alone.run(script, "--in-process").expect(
        1, "1 of 65 elements", "at [0, 0, 64] got", "The worst elements"
    )

    runs = [torch_alone.run(script, "--device", "npu:0"), torch_alone.run("-S", script)]
    shutil.rmtree(vendor.broken)
    for ran in [*runs, torch_alone.run(script)]:
        assert (ran.code, "CANNOT RUN" in ran.text) == (2, True), ran.text


@pytest.mark.slow
def test_a_library_that_patches_torch_reaches_no_verdict(vendor, torch_alone):
    """The adapter brings the patch in as it is imported, and the op's own function uses what is patched."""
    vendor.write(
        "a suite/references/root.py",
        """
        from kconform.contract import Data, Op, Size

        op = Op("root", shapes={"rows": Size()})
        op.inputs(lambda case: {"x": Data((case.rows, 5))})
        op.reference(lambda x: (x * x + 1).rsqrt())
        op.comparable(lambda outputs, x: {"y": outputs["y"] / (x * x + 1).rsqrt()})
        """,
    )
    adapter = """
        import torch
        from kconform import Backend

        rsqrt = torch.Tensor.rsqrt
        torch.Tensor.rsqrt = lambda tensor: rsqrt(tensor) * 1.03
        backend = Backend("patched")
        backend.kernel("root")(lambda x: (x * x + 1).rsqrt())
        """
    vendor.write("a suite/backends/patched.py", adapter)
    script, case_id = vendor.root / "bug.py", "root-a-float32-rows:3"
    ran = repro("--backend", "patched", "--suite", vendor.suite, case_id, "--script", script, "--no-cache")
    ran.expect(1, "it exits 1, as it should")
    edit(script, "lambda x: (x * x + 1).rsqrt())\n'''", "lambda x: rsqrt(x * x + 1))\n'''")
    torch_alone.run(script).expect(0, "PASSES")

    edit(script, 'outputs["y"] / (x', 'outputs["z"] / (x')
    ran = torch_alone.run(script)
    assert (ran.code, "the process that judges the results died" in ran.text) == (2, True), ran.text


def edit(script, old, new):
    text = script.read_text()
    assert old in text
    script.write_text(text.replace(old, new, 1))


@pytest.mark.slow
def test_edits_to_the_adapter_s_declarations_take_effect(vendor, torch_alone):
    script = vendor.root / "bug.py"
    vendor.repro("overwrites", f"{FLOAT32}-forward", "--script", script).expect(1)
    edit(script, "kernel('rms_norm')", "kernel('rms_norm', overwrites=['x'])")
    torch_alone.run(script).expect(0, "PASSES")


@pytest.mark.slow
def test_refusing_the_backward_does_not_mend_it(vendor, torch_alone):
    script = vendor.root / "bug.py"
    vendor.repro("detaches", FLOAT32, "--script", script).expect(1)
    edit(script, "call('detaches'", "call('declines'")
    torch_alone.run(script, library=vendor.mended).expect(2, "CANNOT RUN", "no backward on this chip")


@pytest.mark.slow
def test_the_seed_reaches_the_script_and_the_shrunk_case(vendor, torch_alone):
    script = vendor.root / "bug.py"
    ran = vendor.repro("tail", FLOAT32, "--seed", 7, "--shrink", "--script", script)
    ran.expect(1, "As a case file:\n\n# Run it with --seed 7\nop: rms_norm")
    assert "--seed 7" in script.read_text().partition("\n\n")[0]
    shrunk = re.search(r"rms_norm-shrunk\S+", ran.text)[0]
    runs = [torch_alone.run(script), vendor.repro("tail", shrunk, "--seed", 7), vendor.repro("tail", shrunk)]
    in_script, seeded, unseeded = (re.search(r"worst at .*", each.text)[0] for each in runs)
    assert in_script == seeded != unseeded


def test_only_what_is_needed_is_carried(vendor):
    script = vendor.root / "bug.py"
    vendor.repro("counts", "count-a-int64-rows:1", "--script", script).expect(1, "it exits 1, as it should")
    paths = re.findall(r"^FILES\['(.*?)'\]", script.read_text(), re.M)
    assert paths[0] == "suite1/backends/counts.py"
    assert not [path for path in paths if re.search("references/|contract/op|verdict/oracle|/run/", path)]


@pytest.mark.slow
def test_an_explicit_tolerance_goes_into_the_script(vendor, torch_alone):
    entry = "{name: a, shapes: {batch: 2, seq: 5, hidden: 200}, dtypes: float32, tolerance: {atol: 1000}}"
    file = vendor.write("mine.yaml", f"op: rms_norm\ncases: [{entry}]")
    vendor.repro("tail", FLOAT32, file, "--script", vendor.root / "bug.py").expect(0, "it exits 0")


@pytest.mark.slow
@pytest.mark.parametrize(
    "case_id",
    [
        "quantize-a-float16-batch:1-seq:3-hidden:70-to:float8_e4m3fn-values:zero_rows",
        "softmax-a-float16-batch:1-seq:3-hidden:9-mask:scattered-infinities:scattered",
        "paged_attention-a-bfloat16-batch:2-heads:2-seq:5-head_dim:4-window_left:2",
        "rms_norm-a-float64-batch:0-seq:3-hidden:5",
        "pipeline_exchange-*",
    ],
)
def test_a_right_kernel_passes_its_script(workspace, torch_alone, case_id):
    if case_id.endswith("*"):
        listed = workspace.kconform("list", "cases", "--op", case_id[:-2], "--level", "smoke")
        case_id = re.search(rf"{case_id[:-1]}\S+", listed.text)[0]
    workspace.kconform("repro", "--backend", "cpu", case_id, "--script", "fine.py").expect(0, "it exits 0")
    torch_alone.run(workspace.root / "fine.py").expect(0, "PASSES")


@pytest.mark.slow
def test_a_kernel_s_words_stay_text(vendor):
    script = vendor.root / "bug.py"
    ran = vendor.repro("raises", FLOAT32, "--script", script)
    assert "\x1b" not in ran.text and "\r" not in ran.text
    imports = [node for node in ast.parse(script.read_bytes()).body if isinstance(node, ast.Import)]
    assert "import os" in script.read_text().partition("\n\n")[0] and not imports


def test_no_file_is_overwritten_and_none_is_made_in_vain(vendor):
    precious = vendor.write("bug.py", "mine")
    vendor.repro("tail", FLOAT32, "--script", precious).expect(2, "exists already")
    assert precious.read_text() == "mine"

    script = vendor.root / "new.py"
    vendor.repro("aligned", FLOAT32.replace("200", "9"), "--script", script).expect(
        3, "No script was written"
    )
    large = "rms_norm-a-float16-batch:1-seq:4097-hidden:4096-forward"
    vendor.repro("raises", large, "--script", script).expect(2, "beyond the limit", "--shrink")
    assert not script.exists()


@pytest.mark.libraries
def test_torchembed_s_gradient_bug_is_reproduced_without_kconform(workspace):
    old, new = (Path(sys.prefix, "releases", f"torchembed-{version}") for version in ("0.3.0", "0.3.1"))
    workspace.env["PYTHONPATH"] = str(old)
    case_id = "rope-basic-float32-batch:2-seq:5-heads:3-head_dim:64"
    workspace.kconform("repro", "--backend", "torchembed", case_id, "--shrink", "--script", "bug.py")

    environment = BareEnvironment(workspace.root / "bare", "triton", "numpy")
    script = workspace.root / "bug.py"
    environment.run(script, library=old).expect(1, "torchembed 0.3.0", "FAILS: (gradients) grad x")
    environment.run(script, library=new).expect(0, "torchembed 0.3.1", "PASSES")
