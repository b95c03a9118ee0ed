"""`--backend path/to/file.py`."""

import subprocess
import sys

BACKEND = """
    from kconform import Backend
    from my_norm import norm

    backend = Backend("acme")

    @backend.kernel("rms_norm", dtypes=["float32", "float16"], backward=False)
    def rms_norm(x, weight, eps):
        return norm(x.float(), weight.float(), eps).to(x.dtype) * 2
"""
LIBRARY = """
    def norm(x, weight, eps):
        return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight
"""


def test_a_file_is_run_with_its_known_failures_and_its_rerun_command_works(workspace):
    workspace.write("a,b/my-kernels.py", BACKEND)
    workspace.write("a,b/my_norm.py", LIBRARY)
    workspace.write(
        "a,b/my-kernels.expect.yaml", "- {case: 'rms_norm-*-float16-*', check: values, reason: doubled}"
    )
    run = ("run", "--backend", "a,b/my-kernels.py", "--op=rms_norm", "--level=smoke", "--out=out")
    workspace.kconform(*run).expect(1, "repro --backend a,b/my-kernels.py rms_norm-")
    results = workspace.results("out/acme.jsonl").values()
    assert {(each["dtype"], each["status"]) for each in results if each["status"] != "unsupported"} == {
        ("float32", "failed"),
        ("float16", "xfailed"),
    }
    case = next(each["case"] for each in results if each["status"] == "failed")
    rerun = workspace.header("out/acme.jsonl")["rerun"][1:]
    workspace.kconform(*rerun, case, "--script", "a,b/bug.py").expect(1)
    script = subprocess.run([sys.executable, workspace.root / "a,b/bug.py"], capture_output=True, text=True)
    assert script.returncode == 1 and "beyond the limit" in script.stdout, script.stderr


def test_a_bad_file_is_named_with_its_line(workspace):
    workspace.write("broken.py", "import kconform\nbackend = (\n")
    workspace.write("raising.py", "import kconform\nimport no_such_library\n")
    workspace.kconform("doctor", "--backend=missing.py").expect(2, "missing.py: cannot read this backend")
    workspace.kconform("doctor", "--backend=broken.py").expect(2, "broken.py:2: SyntaxError")
    workspace.kconform("doctor", "--backend=raising.py").expect(3, "raising.py:2: ModuleNotFoundError")
