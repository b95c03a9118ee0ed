"""Finding and importing the files of the standard suite and of private ones."""

from __future__ import annotations

import glob
import importlib
import os
import sys
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from kconform.backend import SUITE_PACKAGE
from kconform.errors import InputError, Place, unknown
from kconform.flags import split_names
from kconform.hashing import hash_files
from kconform.suite.backend_file import declared_name, import_file, package_of

if TYPE_CHECKING:
    from kconform.contract.op import Op

_PARTS = ("cases", "references", "backends", "models", "profiles", "selfcheck", "timing")
_YAML = (".yaml", ".yml")


def standard_root() -> Path:
    package = Path(__file__).resolve().parents[1]
    installed = package / "_standard"
    return installed if installed.is_dir() else package.parents[1]


def is_suite(folder: Path) -> bool:
    return any(os.path.isdir(folder / part) for part in _PARTS)


def is_case_file(path: Path) -> bool:
    return path.suffix.lower() in _YAML and not path.stem.lower().endswith(".expect")


def _is_backend_file(path: str | Path) -> bool:
    return str(path).endswith(".py") and not os.path.isdir(path)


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
        """`private` holds folders, and the files of backends that have no suite."""
        self.given = [each for each in private if not _is_backend_file(each)]
        self.roots = [standard_root()]
        self.backend_files: dict[str, Path] = {}
        """As they were given, by name."""
        for folder in map(Path, self.given):
            if not os.path.isdir(folder):
                raise InputError("no such suite folder", Place(folder))
            if not is_suite(folder):
                raise InputError("a suite needs a cases, references or backends folder", Place(folder))
            if folder.resolve() not in self.roots:
                self.roots.append(folder.resolve())
        self._ops: dict[str, Op] = {}
        self._references: dict[str, Path] = {}
        self.backend_names(map(str, filter(_is_backend_file, private)))

    @property
    def private(self) -> list[Path]:
        """What another process needs to find the same files."""
        return [*self.roots[1:], *(file.resolve() for file in self.backend_files.values())]

    def backend_names(self, arguments: Iterable[str] | None) -> list[str]:
        """The backends that --backend means: by name, several with commas, or by file."""
        names = []
        for argument in arguments or ():
            for word in [argument] if os.path.isfile(argument) else split_names([argument]):
                names.append(self._add_backend_file(Path(word)) if _is_backend_file(word) else word)
                self.locate("backends", "backend", names[-1])
        return list(dict.fromkeys(names))

    def backend_argument(self, name: str) -> str:
        """What --backend takes for it."""
        return str(self.backend_files.get(name, name))

    def _add_backend_file(self, file: Path) -> str:
        file = file.expanduser()
        for name, path in self.modules("backends").items():
            if file.resolve() in (path, path / "__init__.py"):
                return name
        if (first := self.backend_files.setdefault(name := declared_name(file), file)) != file:
            raise InputError(f"{first} has a backend named {name!r} too: give one another name", Place(file))
        return name

    def is_standard(self, path: Path) -> bool:
        folders = tuple(f"{self.roots[0]}/{part}/" for part in _PARTS)
        return f"{os.path.realpath(path)}/".startswith(folders)

    def holds(self, path: Path) -> bool:
        """Whether it is a suite, or lies among a suite's cases."""
        path = path.resolve()
        return any(path == root or path.is_relative_to(root / "cases") for root in self.roots)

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
        alone = [file.resolve() for file in self.backend_files.values() if part == "backends"]
        return [file for file in (*self.sources(part), *alone) if str(file) in imported]

    def modules(self, part: str) -> dict[str, Path]:
        """The modules and packages in a folder such as "backends", by name, less the helpers."""
        found = {}
        for root in self.roots:
            for name in sorted(glob.glob("[!_.]*", root_dir=(folder := root / part))):
                if name.endswith(".py") or os.path.isfile(f"{folder}/{name}/__init__.py"):
                    found[name.removesuffix(".py")] = folder / name
        if part == "backends":
            found |= {name: file.resolve() for name, file in self.backend_files.items()}
        return found

    def locate(self, part: str, what: str, name: str) -> Path:
        modules = self.modules(part)
        if name not in modules:
            raise InputError(unknown(what, name, sorted(modules)))
        return modules[name]

    def import_module(self, path: Path) -> ModuleType:
        if path in self.private:
            return import_file(path)
        root = max((root for root in self.roots if root in path.parents), key=lambda root: len(root.parts))
        parts = path.relative_to(root).with_suffix("").parts
        return importlib.import_module(".".join((package_of(root), *parts)))

    def op_names(self) -> list[str]:
        return sorted(self.modules("references"))

    def op(self, name: str) -> Op:
        if name not in self._ops:
            self._references = self._references or self.modules("references")
            self._ops[name] = self._load_op(
                self._references.get(name) or self.locate("references", "op", name)
            )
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
