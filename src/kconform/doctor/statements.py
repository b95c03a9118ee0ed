"""Where a backend's files call `assume`, so that an assumption that no case reaches is still reported."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from kconform.backend import assume


@dataclass(frozen=True)
class Statement:
    file: str
    lines: range
    text: str
    """Its source, where the text is made at run time."""


def statements_in(files: Iterable[str]) -> list[Statement]:
    found = []
    for file in files:
        nodes = list(ast.walk(tree := ast.parse(Path(file).read_bytes())))
        imported = (node for node in nodes if isinstance(node, ast.alias) and node.name == assume.__name__)
        names = {assume.__name__, *(node.asname for node in imported)}
        constants = {
            ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)
        }
        for node in nodes:
            if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in names:
                lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                argument = node.args[0] if node.args else node
                found.append(Statement(file, lines, _text(constants.get(ast.unparse(argument), argument))))
    return sorted(found, key=lambda each: (each.file, each.lines.start))


def _text(node: ast.expr) -> str:
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_text, node.values))
    if isinstance(node, ast.Constant):
        return str(node.value)
    return f"{{{ast.unparse(node.value if isinstance(node, ast.FormattedValue) else node)}}}"
