"""Choosing the source code that a reproducer carries.

An adapter's files go whole. Of the engine and the references only the definitions in use go, so the
reproducer calls the kernel with the engine's own code and still needs nothing but torch.
"""

from __future__ import annotations

import ast
import re
import tokenize
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kconform.repro.standalone.launch import PACKAGE

ENGINE = Path(__file__).resolve().parents[1]
_ENGINE_IMPORT = re.compile(rf"\b(from|import)(\s+){ENGINE.name}\b(\s*(?:#.*)?$)?", re.MULTILINE)
_WHOLE = "*"

Need = tuple[Path, str]
"""A file and a name that it defines."""


class Cargo:
    """`roots` are the suites' folders, the standard one first."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self.folders = {root: f"suite{index}" if index else "_standard" for index, root in enumerate(roots)}
        self._modules: dict[Path, _Module] = {}

    def add(self, file: Path, name: str = _WHOLE) -> None:
        """Carry one definition, or the whole file, with all that it needs."""
        needs = [(file, name)]
        while needs:
            file, name = needs.pop()
            for other, wanted in self._module(file).keep(name):
                # What a whole file imports from its siblings may be there for its effects.
                needs.append((other, _WHOLE if name == _WHOLE and not self._in_engine(other) else wanted))

    def omit_decorators(self, file: Path, name: str) -> None:
        self._module(file).undecorate(name)

    def substitute(self, file: Path, names: Sequence[str], module: str) -> None:
        """Have `file` import these names from `module`, in place of whatever they stand for."""
        self._module(file).substitute(names, module)

    def paths(self) -> dict[Path, str]:
        return {file: self._path_of(file) for file in self._modules}

    def sources(self) -> dict[str, str]:
        """Each file's text, by its path in the carried package."""
        return {self._path_of(file): module.text() for file, module in self._modules.items() if module.used}

    def _module(self, file: Path) -> _Module:
        if file not in self._modules:
            self._modules[file] = _Module(file)
        return self._modules[file]

    def _path_of(self, file: Path) -> str:
        roots = {ENGINE: "", **self.folders}
        root = max((root for root in roots if root in file.parents), key=lambda root: len(root.parts))
        return Path(roots[root], file.relative_to(root)).as_posix()

    def _in_engine(self, file: Path) -> bool:
        return not self._path_of(file).startswith(tuple(f"{name}/" for name in self.folders.values()))


class _Module:
    def __init__(self, file: Path) -> None:
        self._file = file
        with tokenize.open(file) as opened:
            source = opened.read()
        self._lines = source.split("\n")
        self._body = ast.parse(source).body
        self._kept: set[ast.stmt] = set()
        self._names: set[str] = set()
        self._lazy_annotations = "from __future__ import annotations" in self._lines

    @property
    def used(self) -> bool:
        return bool(self._names)

    def undecorate(self, name: str) -> None:
        for statement in self._body:
            if isinstance(statement, ast.FunctionDef) and statement.name == name:
                statement.decorator_list = []

    def substitute(self, names: Sequence[str], module: str) -> None:
        for statement in self._body:
            if isinstance(statement, ast.ImportFrom):
                statement.names = [each for each in statement.names if _alias(each) not in names]
        self._body = [statement for statement in self._body if not set(_bound(statement)) & set(names)]
        self._body += ast.parse(f"from {module} import {', '.join(names)}").body

    def keep(self, name: str) -> Iterator[Need]:
        """Keeps a definition, and gives what that needs."""
        if name in self._names or _WHOLE in self._names:
            return
        self._names.add(name)
        for statement in self._body:
            if name != _WHOLE and (statement in self._kept or name not in _bound(statement)):
                continue
            if isinstance(statement, (ast.Import, ast.ImportFrom)) and name != _WHOLE:
                yield from self._imported(statement, name)
                continue
            self._kept.add(statement)
            for node in self._evaluated(statement):
                if isinstance(node, (ast.Import, ast.ImportFrom)) and name == _WHOLE:
                    yield from self._imported(node, _WHOLE)
                elif isinstance(node, ast.Name):
                    yield self._file, node.id
                elif isinstance(node, ast.Attribute) and (module := self._module_named(node.value)):
                    yield module, node.attr

    def text(self) -> str:
        if _WHOLE in self._names:
            return _renamed("\n".join(self._lines))
        imports, definitions = [], []
        for statement in self._body:
            if isinstance(statement, (ast.Import, ast.ImportFrom)):
                if getattr(statement, "module", None) != "__future__":
                    statement.names = [each for each in statement.names if _alias(each) in self._names]
                imports += [ast.unparse(statement)] if statement.names else []
            elif statement in self._kept:
                first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
                definitions.append("\n".join(self._lines[first - 1 : statement.end_lineno]))
        return _renamed("\n\n".join(["\n".join(imports), *definitions]).strip() + "\n")

    def _evaluated(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes that can run: annotations do not, once they are lazy."""
        yield node
        hints = [getattr(node, field, None) for field in ("annotation", "returns")]
        for child in ast.iter_child_nodes(node):
            if not (self._lazy_annotations and child in hints):
                yield from self._evaluated(child)

    def _module_named(self, name: ast.expr) -> Path | None:
        """The file that `name` stands for, after `from . import name`."""
        if not isinstance(name, ast.Name):
            return None
        for statement in self._body:
            if isinstance(statement, ast.ImportFrom) and (base := self._base(statement)):
                for each in statement.names:
                    if _alias(each) == name.id:
                        return _file_of(base / each.name)
        return None

    def _base(self, statement: ast.ImportFrom) -> Path | None:
        parts = statement.module.split(".") if statement.module else []
        if statement.level:
            return self._file.parents[statement.level - 1].joinpath(*parts)
        return ENGINE.joinpath(*parts[1:]) if parts[0] == ENGINE.name else None

    def _imported(self, statement: ast.Import | ast.ImportFrom, name: str) -> Iterator[Need]:
        for each in statement.names:
            if name not in (_WHOLE, _alias(each)):
                continue
            if isinstance(statement, ast.Import):
                top, *parts = each.name.split(".")
                if top == ENGINE.name and (file := _file_of(ENGINE.joinpath(*parts))):
                    yield file, _WHOLE
            elif base := self._base(statement):
                if file := _file_of(base):
                    yield file, each.name
                if file := _file_of(base / each.name):
                    yield file, "__name__"


def _file_of(module: Path) -> Path | None:
    candidates = (module / "__init__.py", module.with_name(f"{module.name}.py"))
    return next((file for file in candidates if file.is_file()), None)


def _alias(imported: ast.alias) -> str:
    return imported.asname or imported.name.partition(".")[0]


def _bound(statement: ast.stmt) -> Iterable[str]:
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return map(_alias, statement.names)
    if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
        return [statement.name]
    nodes = ast.walk(statement)
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


def _renamed(source: str) -> str:
    """The source with its imports of the engine pointed at the carried package."""
    lines = source.split("\n")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            lines[node.lineno - 1] = _ENGINE_IMPORT.sub(_new_import, lines[node.lineno - 1])
    return "\n".join(lines)


def _new_import(match: re.Match[str]) -> str:
    alias = f" as {ENGINE.name}" if match[1] == "import" and match[3] is not None else ""
    return f"{match[1]}{match[2]}{PACKAGE}{alias}{match[3] or ''}"
