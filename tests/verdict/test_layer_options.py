"""The inputs that the options of `activation` and `rope_table` give a kernel."""

import subprocess
import sys

import pytest
import torch

from kconform.contract.inputs import CaseInputs
from kconform.errors import InputError
from kconform.suite.discovery import standard_root
from kconform.suite.entry import read_entry
from kconform.suite.expansion import expand
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from verdict.one_case import SUITES, check, make_case

TABLE = {"tokens": 5, "dim": 8}


def test_inputs_pass_the_limit_on_both_sides_and_keep_off_it():
    cases = load_cases(SUITES, Selection([standard_root() / "cases" / "activation.yaml"]))
    limited = [case for case in cases if case.params["limit"]]
    assert len(limited) > 100
    for case in limited:
        x = CaseInputs(SUITES.op(case.op), case).arguments["x"].double() / case.params["limit"]
        assert ((x.abs() - 1).abs() > 2 * torch.finfo(torch.bfloat16).eps).all(), case.id
        for half in x.chunk(2, -1) if x.numel() > 200 else ():
            assert half.min() < -1 and half.max() > 1 and (half.abs() < 1).any(), case.id


@pytest.mark.parametrize(
    ("op", "params", "cause"),
    [
        ("activation", {"kind": "gelu", "gated": True, "limit": 7}, "for gated silu only"),
        ("activation", {"kind": "silu", "alpha": 2}, "for gated silu only"),
        ("activation", {"kind": "silu", "squared": True}, "for relu only"),
        (
            "rope_table",
            {"scaling": "llama3", "beta_fast": 16},
            "beta_fast has no meaning with scaling llama3",
        ),
        ("rope_table", {"scaling": "llama3", "low_freq_factor": 5}, "must not exceed high_freq_factor"),
        (
            "rope_table",
            {"scaling": "llama3", "low_freq_factor": 1.303797, "high_freq_factor": 1.303797},
            "near the step",
        ),
        ("rope_table", {"scaling": "yarn", "base": 1}, "a base of at least 2"),
        ("rope_table", {"scaling": "yarn", "beta_fast": 1, "untruncated": True}, "must have a length"),
        ("rope_table", {"interleaved_sections": True}, "needs sections"),
        ("rope_table", {"sections": "16+24"}, "such as 16+24+24"),
    ],
)
def test_options_that_do_not_fit_say_why(op, params, cause):
    shapes = TABLE if op == "rope_table" else {"batch": 1, "seq": 1, "hidden": 8}
    with pytest.raises(InputError) as raised:
        expand(read_entry(SUITES.op(op), {"shapes": shapes, "params": params}))
    assert cause in str(raised.value)


def test_a_kernel_may_consume_its_dict():
    def popping(positions, dim, base, dtype, scaling):
        angles = positions[:, None] / scaling.pop("factor") / base ** (torch.arange(0, dim, 2) / dim)
        return angles.cos(), angles.sin()

    result = check(popping, make_case("rope_table", shapes=TABLE, params={"scaling": "linear"}))
    assert result["status"] == "passed", result["message"]


@pytest.mark.slow
def test_a_reproducer_holds_the_dict(workspace):
    workspace.write(
        "suite/backends/acme.py",
        """
        import torch
        from kconform import Backend

        backend = Backend("acme")

        @backend.kernel("rope_table")
        def rope_table(positions, dim, base, dtype, scaling, sections):
            assert isinstance(sections, tuple)
            angles = positions.T.repeat_interleave(torch.tensor(sections), 1)
            angles = angles / torch.tensor(scaling["short_factor"]) / base ** (torch.arange(0, dim, 2) / dim)
            return angles.cos() * scaling["attention_factor"], angles.sin() * scaling["attention_factor"]
        """,
    )
    workspace.write(
        "suite/cases/mine.yaml",
        """
        op: rope_table
        cases:
          - name: mine
            shapes: {tokens: 5, dim: 8}
            dtypes: float32
            params: {context: 9000, scaling: longrope, attention_factor: 1.5, sections: 2+1+1}
        """,
    )
    options = "context:9000-scaling:longrope-attention_factor:1.5-sections:2+1+1"
    case = f"rope_table-mine-float32-tokens:5-dim:8-{options}"
    repro = ("repro", "--suite", "suite", "--backend", "acme", case, "--script", "bug.py")
    workspace.kconform(*repro).expect(1, "it exits 1, as it should")
    script = workspace.root / "bug.py"
    script.write_text(script.read_text().replace('scaling["short_factor"]', 'scaling["long_factor"]'))
    mended = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert mended.returncode == 0, mended.stdout + mended.stderr
