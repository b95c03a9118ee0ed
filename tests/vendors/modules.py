"""Putting stand-in modules where `import` finds them."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


def add_module(name, **attributes):
    """Create the module and its parents, or add to one made here. A real package of that name is shadowed."""
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__spec__ = ModuleSpec(name, None, is_package=True)
        module.__path__ = []
        parent, _, child = name.rpartition(".")
        if parent:
            add_module(parent, **{child: module})
    vars(sys.modules[name]).update(attributes)
    return sys.modules[name]
