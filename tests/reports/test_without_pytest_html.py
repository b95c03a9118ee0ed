SKIPPED = "pytest.html was skipped, because pytest-html is not installed."


def test_only_that_page_is_skipped_and_the_command_says_so(workspace):
    workspace.write(
        "site/sitecustomize.py", "import sys\nsys.modules.update(pytest_html=None, pytest_metadata=None)"
    )
    workspace.env["PYTHONPATH"] = str(workspace.root / "site")
    workspace.write(
        "one.yaml", "op: rms_norm\ncases: [{shapes: {batch: 2, seq: 1, hidden: 8}, dtypes: fp32}]\n"
    )
    workspace.write("merged/pytest.html", "of an earlier run")

    workspace.kconform("run", "one.yaml", "--backend", "cpu", "--out", "run").expect(0, "1 passed", SKIPPED)
    workspace.kconform("report", "run", "--out", "merged").expect(0, SKIPPED)
    for folder in ("run", "merged"):
        pages = {path.name for path in (workspace.root / folder).iterdir()} - {"cpu.jsonl"}
        assert pages == {"index.html", "summary.md", "results.csv", "junit.xml"}
