"""A backend that is given by its file, with no suite around it."""

from __future__ import annotations

import ast
import hashlib
import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from kconform.backend import SUITE_PACKAGE
from kconform.errors import InputError, Place
from kconform.text import slug


def declared_name(file: Path) -> str:
    """Read from its text, since only a worker may import it. If the text does not say, the file's own."""
    try:
        tree = ast.parse(file.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read this backend: {error.strerror}", Place(file)) from None
    except (SyntaxError, ValueError) as error:
        raise InputError(f"SyntaxError: {error.args[0]}", Place(file, getattr(error, "lineno", 1))) from None
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name("backend")], ast.Call(_, [ast.Constant(str(name)), *_])):
                return slug(name)
            case ast.Assign(
                [ast.Name("backend")], ast.Call(_, [], [ast.keyword("name", ast.Constant(str(name))), *_])
            ):
                return slug(name)
    return slug(file.stem)


def package_of(folder: Path) -> str:
    """A private package for the folder's files, so that they are a relative import away from each other."""
    package = SUITE_PACKAGE + hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[package] = module_from_spec(spec)
    return package


def import_file(file: Path) -> ModuleType:
    """As a script does, it finds the modules beside it. They hide no installed one."""
    name = f"{package_of(file.parent)}.{file.stem.replace('.', '_')}"
    if name not in sys.modules:
        sys.path.append(str(file.parent))
        spec = spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
