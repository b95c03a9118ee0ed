"""Rewrites the tables of ops in the vendors' pages, from what the backends declare.

A table stands between `<!-- ops: BACKEND... -->` and `<!-- /ops -->`. No set-up function runs, so this
needs neither the vendor's library nor its device.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from kconform.backend import Kernel
from kconform.contract import Op
from kconform.errors import InputError, Place
from kconform.exit_codes import BAD_INPUT
from kconform.suite.discovery import Suites, standard_root
from kconform.worker.loading import load_backend

START = re.compile(r"^<!-- ops: (.+?) -->\n", re.MULTILINE)
END = "<!-- /ops -->"
COLUMNS = ("Backend", "Op", "Function", "Dtypes", "Backward", "Options")


def rewritten(suites: Suites, page: Path) -> str:
    text = page.read_text(encoding="utf-8")
    before, *marked = START.split(text)
    parts = [before]
    for start, rest in zip(START.finditer(text), marked[1::2], strict=True):
        try:
            if END not in rest:
                raise InputError(f"this table has no {END}")
            parts += [start[0], table(suites, start[1].split()), rest[rest.index(END) :]]
        except InputError as error:
            raise InputError(str(error), Place(page, text.count("\n", 0, start.start()) + 1)) from error
    return "".join(parts)


def table(suites: Suites, backends: list[str]) -> str:
    rows, notes = [], []
    for name in backends:
        kernels = load_backend(suites, name).kernels
        ordered = [kernels[op] for op in sorted(kernels)]
        rows += [_row(suites.op(each.op), each) for each in ordered if each.backend == name]
        for parent in sorted({each.backend for each in ordered} - {name}):
            ops = [each.op for each in ordered if each.backend == parent]
            every = len(ops) == len(load_backend(suites, parent).kernels)
            notes.append(
                f"`{name}` takes from `{parent}`: {f'all its {len(ops)} ops' if every else _code(ops)}."
            )
    first = int(len(backends) == 1)
    lines = ["| " + " | ".join(row[first:]) + " |" for row in (COLUMNS, *rows)]
    lines.insert(1, "|---" * len(COLUMNS[first:]) + "|")
    return "\n" + "".join(f"{part}\n\n" for part in (["\n".join(lines)] if rows else []) + notes)


def _row(op: Op, kernel: Kernel) -> tuple[str, ...]:
    function = _functions(kernel.calls) if kernel.calls else "Named in each result"
    dtypes = (
        re.sub("^bfloat", "bf", re.sub("^float", "fp", each)) for each in op.dtypes if each in kernel.dtypes
    )
    return (
        f"`{kernel.backend}`",
        f"`{op.name}`",
        function + ", composed" * kernel.composed,
        " ".join(dtypes),
        ("yes" if kernel.backward else "no") if op.differentiable else "",
        _options(op, kernel),
    )


def _functions(calls: str) -> str:
    """`calls` may be a phrase: "a.f, g or h"."""
    parts = re.split(r"(, | or | and )", calls.replace("|", r"\|"))
    return "".join(part if number % 2 else f"`{part}`" for number, part in enumerate(parts))


def _options(op: Op, kernel: Kernel) -> str:
    """The optional arguments that the kernel takes, or those that it lacks if they are fewer."""
    taken = [name for name in op.optional if kernel.takes(name, op.opt_in)]
    lacking = [name for name in op.optional if name not in taken]
    if not lacking:
        return "all" if taken else ""
    return f"all but {_code(lacking)}" if len(lacking) < len(taken) else _code(taken) or "none"


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, help="default: docs/vendors/*.md")
    parser.add_argument("--check", action="store_true", help="change nothing; exit 1 if a table is stale")
    options = parser.parse_args()
    suites = Suites()
    try:
        pages = options.pages or sorted((standard_root() / "docs/vendors").glob("*.md"))
        fresh = {page: rewritten(suites, page) for page in pages}
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    stale = [page for page, text in fresh.items() if text != page.read_text(encoding="utf-8")]
    for page in stale:
        if options.check:
            print(f"{page} is stale: run python scripts/op_tables.py")
        else:
            page.write_text(fresh[page], encoding="utf-8")
            print(f"rewrote {page}")
    return int(options.check and bool(stale))


if __name__ == "__main__":
    sys.exit(main())
