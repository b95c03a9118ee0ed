"""Clicks through one report of real runs on four backends."""

import json
import shlex
import subprocess
import sys

import pytest

pytestmark = [pytest.mark.libraries, pytest.mark.slow]

BACKENDS = ("cpu", "liger", "megatron", "onnxruntime")
TAIL_BUG = """
from kconform import Backend

backend = Backend("tail_bug", device="cpu")

@backend.kernel("softmax", backward=False)
def softmax(x):
    y = x.softmax(-1)
    y[..., x.shape[-1] // 8 * 8 :] = 0
    return y
"""
CASES = """
op: softmax
cases:
  - {name: widths, shapes: {batch: 2, seq: 3, hidden: [24, 30, 64, 77]}, dtypes: [float32, float16]}
"""


def kconform(*arguments, cwd):
    return subprocess.run([sys.executable, "-m", "kconform", *arguments], cwd=cwd).returncode


def test_from_the_verdicts_to_a_bug_and_its_rerun(tmp_path, visit, expect):
    (tmp_path / "mine/backends").mkdir(parents=True)
    (tmp_path / "mine/backends/tail_bug.py").write_text(TAIL_BUG)
    (tmp_path / "widths.yaml").write_text(CASES)
    for name in (*BACKENDS, "tail_bug"):
        run = ["run", "widths.yaml", "--suite", "mine", "--backend", name, "--out", f"runs/{name}"]
        assert kconform(*run, cwd=tmp_path) == (name == "tail_bug")
    assert kconform("report", "runs", "--out", "merged", cwd=tmp_path) == 1

    page = visit(tmp_path / "merged/index.html")
    expect(page.locator("h1")).to_have_text("Findings on 1 of 5 devices; no findings on 4")
    expect(page.locator(".warnings")).to_have_count(0)
    for name in BACKENDS:
        run = json.loads((tmp_path / f"runs/{name}/{name}.jsonl").read_text().partition("\n")[0])
        card = page.locator(".device").filter(has=page.get_by_role("heading", name=name, exact=True))
        for fact in ("no findings", run["device_name"], run["versions"]["torch"], *run["emulation"]):
            expect(card).to_contain_text(fact)
        page.get_by_label(f"softmax in float32 on {name}: 4 passed").click()
        expect(page.locator("#results tbody td:nth-child(2)")).to_have_text([name] * 4)
    expect(page.locator(".plot svg")).to_have_count(5)

    group = page.locator(".group")
    expect(group).to_contain_text("All 4 have hidden not a multiple of 8; no passing case does.")
    expect(group).to_contain_text("The same cases pass on cpu, liger, megatron and onnxruntime.")
    group.locator(".id").click()
    panel = page.locator("#case")
    expect(panel.locator(".elsewhere .badge")).to_have_text(["✓ passed"] * 4 + ["✕ failed"])
    # The smallest case is 30 wide, so its last six columns are wrong.
    assert panel.locator(".map i").all_inner_texts()[:30] == [""] * 24 + ["✕"] * 6
    _, *rerun = shlex.split(panel.locator(".command pre").inner_text())
    assert kconform(*rerun, cwd=tmp_path) == 1
