"""Triton libraries: compiled on an accelerator, and run by Triton's interpreter on the CPU."""

from __future__ import annotations

import os

from kconform import Session, Unsupported

from ..vendor_library import import_library

MAX_ELEMENTS = 2**22


def start(session: Session) -> None:
    """Call this before the library is imported: `triton.jit` picks the interpreter as it decorates."""
    on_cpu = session.device_type == "cpu"
    os.environ["TRITON_INTERPRET"] = str(int(on_cpu))
    session.versions["triton"] = import_library("triton").__version__
    if on_cpu:
        from . import interpreter

        interpreter.prepare(session)


def interpreted() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def limit_grid(programs: int, elements: int, most_programs: int = 512) -> None:
    """Refuse a launch that would keep the interpreter busy for long. Accelerators take any size.

    The limits are counts and not a timer, so that every machine runs the same cases.
    """
    if interpreted() and (programs > most_programs or elements > MAX_ELEMENTS):
        raise Unsupported(
            "the grid is too large for Triton's interpreter to finish in about a second "
            f"(over {most_programs} programs or {MAX_ELEMENTS} elements)"
        )
