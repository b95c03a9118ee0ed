"""Keeps the import paths of release 0.1 working for the modules that have moved since."""

from __future__ import annotations

import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType

# The old path, the new one, and the names that changed. Both paths are below `kconform`.
_MOVED: dict[str, tuple[str, dict[str, str]]] = {
    "inputs": ("contract", {}),
    "inputs.layouts": ("contract.layouts", {}),
    "inputs.profiles": (
        "contract.distributions",
        {"Profile": "Distribution", "PROFILES": "DISTRIBUTIONS", "profile": "distribution"},
    ),
    "inputs.stream": ("stream", {}),
    "plugin.giving_up": ("run.circuit_breaker", {"GivingUp": "CircuitBreaker"}),
    "suite.case": ("contract.case", {}),
    "verdict.noise": ("noise", {}),
    "verdict.problem": ("verdict.oracle", {"Problem": "LocalOracle"}),
    "verdict.recent": ("verdict.oracle", {"RecentProblems": "RecentOracles"}),
    "worker.runner": ("run.runner", {}),
}


class MovedModules:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        if package != "kconform" or old not in _MOVED:
            return None
        return ModuleSpec(name, self, is_package="." not in old)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        new, renamed = _MOVED[module.__name__.partition(".")[2]]
        names = vars(importlib.import_module(f"kconform.{new}"))
        vars(module).update({name: value for name, value in names.items() if not name.startswith("_")})
        vars(module).update({old: names[name] for old, name in renamed.items()})
