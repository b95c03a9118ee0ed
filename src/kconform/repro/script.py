"""Writing a case as one Python file that needs neither kconform nor the suite. Workers only."""

from __future__ import annotations

import functools
import inspect
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kconform import __version__
from kconform.backend import Kernel
from kconform.contract.case import Case
from kconform.contract.group import GroupOp
from kconform.contract.inputs import operands
from kconform.contract.op import Op
from kconform.contract.share import share_case, share_op
from kconform.errors import InputError
from kconform.repro import account
from kconform.repro.carrying import ENGINE, Cargo
from kconform.repro.recording import literal, record
from kconform.repro.standalone.launch import CANNOT_RUN, PACKAGE
from kconform.suite.discovery import Suites
from kconform.text import clean
from kconform.verdict.cache import ReferenceCache
from kconform.verdict.problem import Problem
from kconform.worker.channel import Message, write_phase
from kconform.worker.loading import LoadedBackend, load_backend
from kconform.worker.ranks.devices import device_pool
from kconform.worker.ranks.steps import Steps

MAX_ELEMENTS = 1 << 24
"""In all of a script's inputs."""

_STANDALONE = ENGINE / "repro" / "standalone"
# What standalone/recorded.py replaces, by the file that uses it.
_RECORDED = {
    "checks/examine.py": (
        *("judge", "metrics", "explain", "other_arguments"),
        *("refusal", "too_large", "filled_the_device", "within_host_memory"),
    ),
    "checks/buffers.py": ("same_bits",),
    "worker/ranks/member.py": ("refusal", "Problem", "RecentProblems", "share_op"),
}
_USAGE = """\
Run this file with Python. It needs torch and the library under test; --help lists its options.
It exits 1 while the kernel fails, 0 once it passes, and 2 if it cannot run.

It calls the kernel twice on the inputs below, each a view into a larger buffer of known contents, and
checks the results and any gradients against a float64 reference, element by element. The inputs and the
memory around them must stay as they were. A crash or a hang is a failure too."""
_ENDING = f'''\
if __name__ == "__main__":
    import pathlib, sys, tempfile, traceback

    try:
        with tempfile.TemporaryDirectory() as folder:
            for name, source in FILES.items():
                path = pathlib.Path(folder, "{PACKAGE}", name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(source, encoding="utf-8")
            sys.path.insert(0, folder)
            from {PACKAGE}.repro.standalone.launch import main

            sys.exit(main(SETTINGS, PROCESSES))
    except Exception:
        traceback.print_exc()
        sys.exit({CANNOT_RUN})
'''


class Scribe:
    """Answers a worker's requests: only a worker may import a backend."""

    def __init__(self, connection: object, phase_file: int) -> None:
        self._phase_file = phase_file

    def script(self, request: Message) -> Message:
        suites = Suites(request["suites"])
        backend = load_backend(suites, request["backend"])
        write_phase(self._phase_file, "preparing")
        return {"script": _script(suites, backend, request)}


def _script(suites: Suites, backend: LoadedBackend, request: Message) -> str:
    case, info = Case.from_wire(request["case"]), request["info"]
    op, kernel = suites.op(case.op), backend.kernels[case.op]
    _refuse_if_large(op, case)
    cargo = _cargo(suites, op, [Path(source) for source in info["sources"]])
    restate = _carry_restate(cargo, op)
    processes = [record(*each) | {"restate": restate} for each in _shares(suites, kernel, op, case)]
    files = cargo.sources()
    result = request["result"]
    settings = {
        "backend": backend.name,
        "op": op.name,
        "dtype": case.dtype,
        "devices": device_pool(info["device"], info["device_count"], request["devices"], len(processes)),
        "timeout": request["timeout"],
        "raised": result["message"].partition(":")[0] if result["check"] == "raised" else "",
        "suites": [name for name in list(cargo.folders.values())[1:] if any(_within(name, files))],
    }
    if isinstance(op, GroupOp):
        settings["group"] = {"steps": case.params["steps"], "outputs": op.outputs, "received": op.received}

    code = getattr(_defined(kernel.function), "__code__", None)
    first = [path for file, path in cargo.paths().items() if code and str(file) == code.co_filename]
    adapter = [*first, *(path for name in reversed(cargo.folders.values()) for path in _within(name, files))]
    sections = [
        "#!/usr/bin/env python3\n#\n" + _comment("\n".join(_heading(backend, op, case, request))),
        f"from math import inf, nan\n\nSETTINGS = {literal(settings)}\nFILES = {{}}",
        _banner("The adapter, which calls the library, and its set-up. Edits to these texts take effect."),
        *(_file(path, files.pop(path)) for path in dict.fromkeys(adapter)),
        _banner(
            "The inputs, and each result's expected values and limits, in row-major order. A large tensor\n"
            "is packed: its little-endian bytes, through zlib and base64."
        ),
        f"PROCESSES = {literal(processes)}",
        _banner(f"The checks, from kconform {__version__}. Nothing below is particular to this case."),
        *(_file(path, source) for path, source in sorted(files.items())),
        _ENDING,
    ]
    return "\n\n".join(section.rstrip("\n") for section in sections) + "\n"


def _refuse_if_large(op: Op, case: Case) -> None:
    axes = case.settings()
    elements = (
        op.scratch(axes)
        if isinstance(op, GroupOp)
        else sum(each.elements for each in operands(op, axes).values())
    )
    if elements > MAX_ELEMENTS:
        raise InputError(
            f"its inputs have {elements:,} elements, beyond the limit of {MAX_ELEMENTS:,}: try --shrink"
        )


def _shares(suites: Suites, kernel: Kernel, op: Op, case: Case) -> Iterator[tuple[Kernel, Problem, Case]]:
    """The kernel, problem and case as each process sees them."""
    if not isinstance(op, GroupOp):
        yield kernel, Problem(op, case, ReferenceCache(suites)), case
        return
    share = share_case(case)
    for rank in range(case.shapes["ranks"]):
        steps = Steps(kernel, op, rank, lambda: True, lambda: None)
        yield steps.as_kernel(case), Problem(share_op(op, case, rank), share), share


def _cargo(suites: Suites, op: Op, sources: list[Path]) -> Cargo:
    cargo = Cargo(suites.roots)
    for file, names in _RECORDED.items():
        cargo.substitute(ENGINE / file, names, "kconform.repro.standalone.recorded")
    cargo.add(ENGINE / "__init__.py")
    cargo.add(_STANDALONE / "launch.py", "main")
    cargo.add(_STANDALONE / "replay.py", "replay")
    if isinstance(op, GroupOp):
        cargo.add(_STANDALONE / "ranks.py", "start_rank")
    for source in sources:
        cargo.add(source)
    return cargo


def _carry_restate(cargo: Cargo, op: Op) -> tuple[str, str] | None:
    """The file and name of the function that puts an op's valid results into one form."""
    if op.restate is None:
        return None
    if not inspect.isfunction(op.restate) or not op.restate.__qualname__.isidentifier():
        raise InputError(f"the @op.comparable of {op.name} must be a plain function at the top of its file")
    file, name = Path(op.restate.__code__.co_filename), op.restate.__name__
    cargo.omit_decorators(file, name)
    cargo.add(file, name)
    return cargo.paths()[file], name


def _defined(function: Callable[..., Any]) -> Any:
    return inspect.unwrap(function.func if isinstance(function, functools.partial) else function)


def _within(folder: str, files: dict[str, str]) -> list[str]:
    return sorted(path for path in files if path.startswith(f"{folder}/"))


def _heading(backend: LoadedBackend, op: Op, case: Case, request: Message) -> Iterator[str]:
    result, kernel = request["result"], backend.kernels[op.name]
    called = result.get("function") or kernel.calls
    yield f"A reproducer for {op.name} on {backend.name}" + (f" (function: {called})" if called else "")
    yield from ("", f"Result: {account.headline(result)}", textwrap.indent(result["message"], "  "))
    if request["mattered"]:
        yield from ("", "What matters", *(f"  {finding}" for finding in request["mattered"]))
    yield from ("", "Arguments", *account.arguments(op, case, kernel.overwrites))
    yield from (
        "",
        "Seen with",
        *account.environment(backend.name, request["info"]),
        f"  case      {case.id}",
    )
    yield from ("", _USAGE)


def _comment(text: str) -> str:
    lines = (part for line in clean(text, 1 << 16).splitlines() for part in _wrapped(line))
    return "\n".join(f"# {line}".rstrip() for line in lines)


def _wrapped(line: str) -> list[str]:
    return textwrap.wrap(
        line, 116, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    ) or [""]


def _banner(text: str) -> str:
    return _comment(f"{'-' * 108}\n{text}")


def _file(path: str, source: str) -> str:
    """As it stands wherever a raw string can hold it, and else escaped."""
    source = source.rstrip("\n") + "\n"
    if "'''" not in source and clean(source, len(source)) == source:
        return f"FILES[{path!a}] = r'''\n{source}'''[1:]"
    return f"FILES[{path!a}] = (\n" + "".join(f"    {line!a}\n" for line in source.splitlines(True)) + ")"
