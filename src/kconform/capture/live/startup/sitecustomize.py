"""Python runs this as it starts, in each process that a watch has put this folder on PYTHONPATH for."""

import importlib.machinery
import importlib.util
import os
import sys

_AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"


def _run_the_hidden_one() -> None:
    """This file takes the place of the system's or the user's own."""
    here = os.path.dirname(__file__)
    sys.path[:] = [each for each in sys.path if each != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _watch_once_torch_is_imported() -> None:
    autoload = os.environ.get(_AUTOLOAD)
    from kconform.capture.live.imports import when_imported

    # Importing kconform has turned that off, and the script may count on it.
    del os.environ[_AUTOLOAD]
    os.environ.update({} if autoload is None else {_AUTOLOAD: autoload})
    when_imported("torch", _watch)


def _watch() -> None:
    from kconform.backend import Unavailable
    from kconform.capture.live.installation import Installation
    from kconform.capture.options import VARIABLE, Options
    from kconform.errors import InputError
    from kconform.exit_codes import NOT_VERIFIED

    if options := os.environ.get(VARIABLE):
        try:
            Installation(Options.from_text(options))
        except (InputError, Unavailable) as error:
            print(f"kconform: the backend cannot start: {error}", file=sys.stderr)
            sys.exit(NOT_VERIFIED)


try:
    _watch_once_torch_is_imported()
finally:
    _run_the_hidden_one()
