"""Writing a case as one Python file that needs neither kconform nor the suite. Workers only."""

from __future__ import annotations

import functools
import inspect
import textwrap
from pathlib import Path

from kconform import __version__
from kconform.backend import Kernel
from kconform.contract.case import Case
from kconform.contract.inputs import operands
from kconform.contract.op import Op
from kconform.contract.share import shares
from kconform.errors import InputError
from kconform.repro import call_text
from kconform.repro.carried_files import ENGINE, carried_files
from kconform.repro.recording import record
from kconform.repro.runtime import launch, ranks, replay, with_reference
from kconform.repro.runtime.recorded_oracle import Recording
from kconform.suite.discovery import Suites
from kconform.text import clean
from kconform.verdict import oracle
from kconform.verdict.interface import CaseError
from kconform.worker.channel import Message, write_phase
from kconform.worker.loading import load_backend
from kconform.worker.oracle_process import OracleProcess

MAX_ELEMENTS = 1 << 24
"""In all of a script's inputs."""

_WIDTH = 110
_USAGE = """\
Run this file with Python. It needs torch and the library under test; --help lists its options.
It exits 1 while the kernel fails, 0 once it passes, and 2 if it cannot run.

It calls the kernel on the inputs below, each a view into a larger buffer of known contents, and checks
the results and any gradients against a float64 reference, element by element. The inputs and the memory
around them must stay as they were, and a second call must pass too. A crash or a hang is a failure."""
_RECORDINGS = """\
For each process: how the kernel is called, its inputs, and each result's expected values and limits.
Tensors are in row-major order. A large one is packed: its little-endian bytes, through zlib and base64."""
_ENDING = f"""\
if __name__ == "__main__":
    import pathlib, sys, tempfile, traceback

    try:
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "kconform", "_standard").mkdir(parents=True)
            for name, source in FILES.items():
                path = pathlib.Path(folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(source, encoding="utf-8")
            sys.path.insert(0, folder)
            from {launch.__name__} import main

            sys.exit(main(pathlib.Path(folder), SETTINGS, RECORDINGS))
    except Exception:
        traceback.print_exc()
        sys.exit({launch.CANNOT_RUN})
"""


class ScriptWriter:
    """Answers a worker's requests: only a worker may import a backend."""

    def __init__(self, connection: object, phase_file: int) -> None:
        self._phase_file = phase_file

    def script(self, request: Message) -> Message:
        suites, settings = Suites(request["suites"]), request["settings"]
        case = Case.from_wire(request["case"])
        op = suites.op(case.op)
        _refuse_if_large(op, case)
        size = op.group_size(case.shapes)
        # First, while this process is still clean.
        oracles = [OracleProcess(suites, request["cache"], size) for _ in range(size or 1)]
        kernel = load_backend(suites, settings["backend"]).kernels[op.name]
        write_phase(self._phase_file, "preparing")
        try:
            recordings = [
                record(kernel, op, case, at, each.oracle(case, at), request["promises"])
                for at, each in enumerate(oracles)
            ]
        except CaseError as error:
            raise InputError(str(error)) from None

        sources = sorted(request["sources"], key=_file_of(kernel).__ne__)
        arguments = call_text.arguments(op, case, kernel.overwrites)
        heading = [*request["opening"], "", "Arguments", *arguments, "", "Seen with", *request["seen_with"]]
        checks = _checks(suites, op, recordings[0])
        return {"script": assembled(suites, sources, checks, [*heading, "", _USAGE], settings, recordings)}


def assembled(
    suites: Suites,
    sources: list[str],
    checks: list[Path],
    heading: list[str],
    settings: Message,
    recordings: list[Recording],
) -> str:
    """`sources` are the backend's files, and `checks` those of the engine that the script starts from."""
    alone = [file.resolve() for file in suites.backend_files.values() if str(file.resolve()) in sources]
    roots = list(dict.fromkeys([*suites.roots, *(file.parent for file in alone)]))
    adapter = carried_files(map(Path, sources), roots)
    files = adapter | carried_files(checks, roots)
    folders = {path.partition("/")[0] for path in files}
    settings["suites"] = [name for at in range(len(suites.roots)) if (name := f"suite{at}") in folders]
    settings["suites"] += [next(iter(carried_files([file], roots))) for file in alone]
    own = [path for path in adapter if path.startswith(("suite", "kconform/_standard/"))]
    sections = [
        "#!/usr/bin/env python3\n#\n" + _comment("\n".join(heading)),
        f"from math import inf, nan\n\nSETTINGS = {_literal(settings)}\nFILES = {{}}",
        _banner("The adapter, which calls the library, and its set-up. Edits here take effect."),
        *(_file(path, files.pop(path)) for path in own),
        _banner(_RECORDINGS),
        f"RECORDINGS = {_literal(recordings)}",
        _banner(f"The checks: whole files of kconform {__version__}, with the op's own if it has any."),
        *(_file(path, source) for path, source in sorted(files.items())),
        _ENDING,
    ]
    return "\n\n".join(section.rstrip("\n") for section in sections) + "\n"


def _refuse_if_large(op: Op, case: Case) -> None:
    elements = sum(each.elements for each in operands(shares(op, case)[0][0], case.settings()).values())
    if elements > MAX_ELEMENTS:
        raise InputError(
            f"its inputs have {elements:,} elements, beyond the limit of {MAX_ELEMENTS:,}: try --shrink"
        )


def _file_of(kernel: Kernel) -> str:
    function = kernel.function.func if isinstance(kernel.function, functools.partial) else kernel.function
    return str(getattr(inspect.unwrap(function), "__globals__", {}).get("__file__"))


def _checks(suites: Suites, op: Op, recording: Recording) -> list[Path]:
    modules, files = [launch, replay], [ENGINE / "__init__.py"]
    if "group" in recording:
        modules.append(ranks)
    if recording["needs_reference"]:
        modules += [with_reference, oracle] if op.read_choice else [with_reference]
        files += suites.imported_sources("references")
    return files + [Path(inspect.getfile(module)).resolve() for module in modules]


def _comment(text: str) -> str:
    wrapper = textwrap.TextWrapper(
        116, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    lines = (part for line in clean(text, 1 << 16).splitlines() for part in wrapper.wrap(line) or [""])
    return "\n".join(f"# {line}".rstrip() for line in lines)


def _banner(text: str) -> str:
    return _comment(f"{'-' * 108}\n{text}")


def _file(path: str, source: str) -> str:
    """As it stands wherever a raw string can hold it, and else escaped."""
    source = source.rstrip("\n") + "\n"
    if "'''" not in source and clean(source, len(source)) == source:
        return f"FILES[{path!a}] = r'''\n{source}'''[1:]"
    return f"FILES[{path!a}] = (\n" + "".join(f"    {line!a}\n" for line in source.splitlines(True)) + ")"


def _literal(value: object, indent: str = "") -> str:
    """Python source for nested literals. It needs the names `nan` and `inf`."""
    inner = indent + "    "
    if isinstance(value, bytes):
        lines = (f"{inner}{value[at : at + _WIDTH]!r}\n" for at in range(0, len(value), _WIDTH))
        return f"(\n{''.join(lines)}{indent})"
    if isinstance(value, dict):
        items, brackets = [f"{key!a}: {_literal(each, inner)}" for key, each in value.items()], "{}"
    elif isinstance(value, list):
        items, brackets = [_literal(each, inner) for each in value], "[]"
    else:
        return ascii(value)
    if len(text := ", ".join(items)) < _WIDTH - len(inner) - 16 and "\n" not in text:
        return brackets[0] + text + brackets[1]
    in_a_row = max(1, (_WIDTH - len(inner)) // (max(map(len, items)) + 2)) if isinstance(value, list) else 1
    rows = (f"{inner}{', '.join(items[at : at + in_a_row])},\n" for at in range(0, len(items), in_a_row))
    return f"{brackets[0]}\n{''.join(rows)}{indent}{brackets[1]}"
