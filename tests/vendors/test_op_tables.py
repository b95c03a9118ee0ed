import subprocess
import sys

from workspace import CHECKOUT


def test_no_table_is_stale_and_a_stale_one_would_be_found(tmp_path):
    planted = tmp_path / "planted.md"
    planted.write_text("<!-- ops: cuda_gemm -->\n| `linear` |\n<!-- /ops -->\n")
    pages = sorted((CHECKOUT / "docs/vendors").glob("*.md"))
    command = [sys.executable, CHECKOUT / "scripts/op_tables.py", "--check", planted, *pages]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.splitlines() == [f"{planted} is stale: run python scripts/op_tables.py"], done.stderr
    assert done.returncode == 1
