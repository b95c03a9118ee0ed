"""Finding and importing the files of the standard suite and of private ones."""

from __future__ import annotations

import hashlib
import importlib
import os
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from kconform.backend import SUITE_PACKAGE
from kconform.errors import InputError, Place, unknown
from kconform.hashing import hash_files

if TYPE_CHECKING:
    from kconform.contract.op import Op

_PARTS = ("cases", "references", "backends", "models", "selfcheck")
_YAML = (".yaml", ".yml")


def standard_root() -> Path:
    package = Path(__file__).resolve().parents[1]
    installed = package / "_standard"
    return installed if installed.is_dir() else package.parents[1]


def is_suite(folder: Path) -> bool:
    return any(os.path.isdir(folder / part) for part in _PARTS)


def is_case_file(path: Path) -> bool:
    return path.suffix.lower() in _YAML and not path.stem.lower().endswith(".expect")


def case_files_in(path: Path) -> list[Path]:
    """The file itself, or the case files of a folder or of a suite."""
    if not os.path.exists(path):
        raise InputError("no such file or folder", Place(path))
    if not path.is_dir():
        return [path]
    folder = path / "cases" if (path / "cases").is_dir() else path
    return sorted(
        file
        for file in folder.rglob("*")
        if is_case_file(file)
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )


class Suites:
    """The standard suite, then the private ones. Where two define a name, the later one wins."""

    def __init__(self, private: Sequence[str | Path] = ()) -> None:
        self.given = list(private)
        self.roots = [standard_root()]
        for folder in map(Path, private):
            if not os.path.isdir(folder):
                raise InputError("no such suite folder", Place(folder))
            if not is_suite(folder):
                raise InputError("a suite needs a cases, references or backends folder", Place(folder))
            if folder.resolve() not in self.roots:
                self.roots.append(folder.resolve())
        self._ops: dict[str, Op] = {}

    @property
    def private(self) -> list[Path]:
        return self.roots[1:]

    def is_standard(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(self.roots[0] / part) for part in _PARTS)

    def case_files(self) -> list[Path]:
        return [file for root in self.roots if (root / "cases").is_dir() for file in case_files_in(root)]

    def sources(self, part: str) -> list[Path]:
        """Every Python file in that folder of each suite, helpers included."""
        return [file for root in self.roots for file in sorted((root / part).rglob("[!.]*.py"))]

    def references_hash(self) -> str:
        """Suite by suite, since a later one's op takes the place of an earlier one's."""
        by_suite = (sorted((root / "references").rglob("[!.]*.py")) for root in self.roots)
        return " ".join(hash_files(files) for files in by_suite if files)

    def replaced_references(self) -> dict[str, Path]:
        """Each standard op that a private suite defines anew, with that file."""
        standard, in_force = Suites().modules("references"), self.modules("references")
        return {name: in_force[name] for name, path in standard.items() if in_force[name] != path}

    def imported_sources(self, part: str) -> list[Path]:
        """Those of `sources` that this process has imported."""
        modules = [module for name, module in sys.modules.items() if name.startswith(SUITE_PACKAGE)]
        imported = {getattr(module, "__file__", None) for module in modules}
        return [file for file in self.sources(part) if str(file) in imported]

    def modules(self, part: str) -> dict[str, Path]:
        """The modules and packages in a folder such as "backends", by name, less the helpers."""
        found = {}
        for root in self.roots:
            for path in sorted((root / part).glob("[!_.]*")):
                if path.suffix == ".py" or (path / "__init__.py").is_file():
                    found[path.stem] = path
        return found

    def locate(self, part: str, what: str, name: str) -> Path:
        modules = self.modules(part)
        if name not in modules:
            raise InputError(unknown(what, name, sorted(modules)))
        return modules[name]

    def import_module(self, path: Path) -> ModuleType:
        """Import a suite's file under a private package, so that its siblings are a relative import away."""
        root = max((root for root in self.roots if root in path.parents), key=lambda root: len(root.parts))
        package = SUITE_PACKAGE + hashlib.sha256(os.fsencode(root)).hexdigest()[:8]
        if package not in sys.modules:
            spec = ModuleSpec(package, None, is_package=True)
            spec.submodule_search_locations = [str(root)]
            sys.modules[package] = module_from_spec(spec)
        return importlib.import_module(".".join((package, *path.relative_to(root).with_suffix("").parts)))

    def op_names(self) -> list[str]:
        return sorted(self.modules("references"))

    def op(self, name: str) -> Op:
        if name not in self._ops:
            self._ops[name] = self._load_op(self.locate("references", "op", name))
        return self._ops[name]

    def _load_op(self, path: Path) -> Op:
        try:
            op = getattr(self.import_module(path), "op", None)
        except (Exception, SystemExit) as error:
            raise failure_in(path, error) from error
        from kconform.contract.op import Op

        if not isinstance(op, Op) or op.name != path.stem:
            raise InputError(f"a reference file must define `op = Op({path.stem!r}, ...)`", Place(path))
        if not hasattr(op, "describe") or not hasattr(op, "compute"):
            raise InputError("an op needs an @op.inputs function and an @op.reference function", Place(path))
        if op.own_judge and op.own_judge.draws and "seed" not in op.arguments:
            raise InputError("an op whose judge has `draws` needs an argument named `seed`", Place(path))
        if op.own_judge and op.own_judge.draws and op.rowwise and op.own_judge.instead_of != op.outputs:
            raise InputError("a random op with `rowwise` needs all its outputs in `instead_of`", Place(path))
        if op.group_size({"ranks": 1}) and op.has_own_functions:
            raise InputError("a GroupOp cannot have comparable, judged, judge or choice", Place(path))
        op.is_standard = self.is_standard(path)
        return op


def failure_in(path: Path, error: BaseException) -> InputError:
    """An exception from a suite's code, placed at the last line of that folder that it passed through."""
    place = Place(path)
    for frame in traceback.extract_tb(error.__traceback__):
        if path.parent in Path(frame.filename).parents:
            place = Place(Path(frame.filename), frame.lineno)
    if isinstance(error, SyntaxError) and error.filename:
        return InputError(f"SyntaxError: {error.msg}", Place(Path(error.filename), error.lineno))
    return InputError(f"{type(error).__name__}: {error}", place)
