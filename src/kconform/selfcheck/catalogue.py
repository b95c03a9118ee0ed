"""How a suite declares kernels that are known to be right, and kernels that are known to be wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kconform.backend import Backend, Function, Kernel
from kconform.contract.case import Case
from kconform.errors import InputError, unknown
from kconform.results.records import CHECKS

if TYPE_CHECKING:
    from kconform.contract.op import CaseSettings

_DTYPES = ("float32", "float16", "bfloat16")


@dataclass(frozen=True)
class KnownKernel:
    """A kernel whose true verdict is known."""

    name: str
    kernel: Kernel
    faulty: bool
    applies: Callable[[Case], bool] = lambda case: True
    plain: bool = False
    report: str = ""
    reset: Callable[[], object] = lambda: None
    check: str | None = None
    isolated: bool = False


class Catalogue:
    """A file in selfcheck/ holds one, in a variable named `catalogue`.

    Its functions are written like a backend's kernels, and `declared` takes `backward` and `overwrites`.
    """

    def __init__(self) -> None:
        self.kernels: list[KnownKernel] = []
        self.backends: dict[str, str] = {}

    def correct(
        self, op: str, name: str, *, dtypes: Iterable[object] = _DTYPES, plain: bool = False, **declared: Any
    ) -> Callable[[Function], Function]:
        """Register a kernel that every case must pass.

        `plain` marks the op as a model would write it, which FlashAttention's rule measures others by.
        """

        def register(function: Function) -> Function:
            kernel = _kernel(op, function, dtypes, declared)
            self.kernels.append(KnownKernel(name, kernel, faulty=False, plain=plain))
            return function

        return register

    def fault(
        self,
        op: str,
        name: str,
        *,
        dtypes: Iterable[object] = _DTYPES,
        when: Callable[[CaseSettings], object] = lambda case: True,
        report: str = "",
        reset: Callable[[], object] = lambda: None,
        check: str | None = None,
        isolated: bool = False,
        **declared: Any,
    ) -> Callable[[Function], Function]:
        """Register a kernel that some case must fail, in each of `dtypes`.

        `when` is the fault's trigger, on a case's sizes, options, `shapes`, `layouts` and `after`.
        `report` is the address of the bug that it re-enacts. `reset` clears its state before each case.
        `check` names the check that must catch it, where that is not one on its numbers or its memory.
        `isolated` gives it a new worker for each case, for a fault that harms its process.
        """

        if check and check not in CHECKS:
            raise ValueError(unknown("check", check, CHECKS))

        def triggers(case: Case) -> bool:
            axes = case.settings()
            vars(axes).update(shapes=case.shapes, layouts=case.layouts, after=case.after)
            try:
                return bool(when(axes))
            except Exception as error:
                raise InputError(f"the `when` of {op}'s fault {name!r} raised {error!r}") from error

        def register(function: Function) -> Function:
            kernel = _kernel(op, function, dtypes, declared)
            self.kernels.append(
                KnownKernel(name, kernel, True, triggers, False, report, reset, check, isolated)
            )
            return function

        return register

    def correct_backend(self, backend: str, name: str) -> None:
        """Take each kernel of a CPU backend as correct, outside the cases of its known failures."""
        self.backends[backend] = name


def _kernel(
    op: str, function: Callable[..., Any], dtypes: Iterable[object], declared: dict[str, Any]
) -> Kernel:
    backend = Backend("selfcheck")
    backend.kernel(op, dtypes=dtypes, **declared)(function)
    return backend.kernels[op]
