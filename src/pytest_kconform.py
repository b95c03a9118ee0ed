"""What every pytest run loads once kconform is installed. It does nothing outside a kconform project.

pytest looks for conftest.py only near the paths on its command line, and takes the values of options
that it does not know yet for paths. So `pytest --suite /elsewhere` would miss the project's conftest.py
and refuse the option. This module is outside the package, since importing that changes the environment.
"""

from __future__ import annotations

from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import pytest

_PLUGIN = "kconform.plugin"


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    plugins = early_config.pluginmanager
    is_late = not plugins.has_plugin(_PLUGIN)
    if not early_config.known_args_namespace.noconftest and _is_asked_for(early_config.invocation_params.dir):
        plugins.import_plugin(_PLUGIN)
    yield
    # A plugin that is loaded during this hook gets no call of it.
    if is_late and (plugin := plugins.get_plugin(_PLUGIN)):
        plugin.take_free_names(parser, args)


def _is_asked_for(here: Path) -> bool:
    for folder in (here, *here.parents):
        with suppress(OSError):
            if _PLUGIN.encode() in (folder / "conftest.py").read_bytes():
                return True
    return False
