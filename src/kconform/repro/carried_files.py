"""The Python files that a reproducer carries: some that it starts from, and all that those import."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import decode_source
from pathlib import Path

ENGINE = Path(__file__).resolve().parents[1]


def carried_files(files: Iterable[Path], suites: Sequence[Path]) -> dict[str, str]:
    """Each file's text, by its path in the reproducer's folder. `suites` has the standard one first."""
    folders = {root: f"suite{index}" if index else "kconform/_standard" for index, root in enumerate(suites)}
    folders[ENGINE] = "kconform"
    texts: dict[str, str] = {}
    waiting = list(files)
    for file in waiting:
        roots = [root for root in folders if root in file.parents]
        root = max(roots, key=lambda root: len(root.parts), default=None)
        if root is None or (path := f"{folders[root]}/{file.relative_to(root).as_posix()}") in texts:
            continue
        texts[path] = decode_source(file.read_bytes())
        tree = ast.parse(texts[path], file)
        if root == ENGINE:
            # What the engine imports late is optional, and its packages work without their __init__.py.
            modules = list(_imported(file, tree.body))
        else:
            modules = [*_imported(file, ast.walk(tree)), *(up for up in file.parents if root in up.parents)]
        candidates = (each for module in modules for each in (module / "__init__.py", Path(f"{module}.py")))
        waiting += filter(Path.is_file, candidates)
    return texts


def _imported(file: Path, nodes: Iterable[ast.AST]) -> Iterator[Path]:
    """Where the modules of the engine, and those that are imported relatively, would lie."""
    for node in nodes:
        if isinstance(node, ast.Import):
            start, names = None, [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = file.parents[node.level - 1] if node.level else None
            names = [node.module or "", *(f"{node.module or ''}.{each.name}" for each in node.names)]
        else:
            continue
        for parts in (name.split(".") for name in names):
            if start or parts[0] == ENGINE.name:
                yield (start or ENGINE.parent).joinpath(*parts)
