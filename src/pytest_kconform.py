"""What every pytest run loads once kconform is installed. It does nothing outside a kconform project.

pytest looks for conftest.py only near the paths on its command line, and takes the values of options
that it does not know yet for paths. So `pytest --suite /elsewhere` would miss the project's conftest.py
and refuse the option. This module is outside the package, since importing that changes the environment.
"""

from __future__ import annotations

from contextlib import suppress

import pytest

_PLUGIN = "kconform.plugin"


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.known_args_namespace.noconftest:
        return
    here = early_config.invocation_params.dir
    for folder in (here, *here.parents):
        with suppress(OSError):
            if _PLUGIN.encode() in (folder / "conftest.py").read_bytes():
                early_config.pluginmanager.import_plugin(_PLUGIN)
                return
