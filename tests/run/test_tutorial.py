"""The tutorial, followed word for word."""

import re
import shlex

from workspace import CHECKOUT

PAGE = (CHECKOUT / "docs/tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return [text for kind, text in re.findall(r"```(\w*)\n(.*?)```", PAGE, re.S) if kind == language]


def test_each_step_does_what_the_page_says(workspace):
    commands = iter(shlex.split(line) for block in blocks("sh") for line in block.splitlines())

    def step(code, *shown):
        program, *arguments = next(commands)
        module = [arguments[0].removesuffix(".py")] if program == "python" else [program, *arguments]
        lines = [line for text in shown for line in text.splitlines() if line.strip() != "..."]
        return workspace.finish(workspace.start(*module)).expect(code, *lines)

    backend = workspace.write("my_suite/backends/acme.py", blocks("python")[0])
    run_output, shrink_output = blocks("")
    step(0, "acme: usable")
    step(1, run_output)
    step(1, shrink_output)
    step(1)
    listed = workspace.write("my_suite/backends/acme.expect.yaml", blocks("yaml")[0])
    step(0, "xfailed")
    backend.write_text(backend.read_text().replace(*re.search(r"change `(.+?)` to `(.+?)`", PAGE).groups()))
    listed.unlink()
    step(0, "acme: no findings")
    step(0, "Fixes: 19", "No regression")
    assert next(commands, None) is None
