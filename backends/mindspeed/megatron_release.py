"""MindSpeed has a branch for each release of Megatron. The adapters were written from one."""

from __future__ import annotations

from kconform import assume

from .._shared.vendor_library import release


def assume_known_megatron() -> None:
    from megatron import core

    if release(core) != (0, 12):
        assume(
            f"MindSpeed's branch for Megatron {core.__version__} keeps the interfaces that it has for 0.12"
        )
