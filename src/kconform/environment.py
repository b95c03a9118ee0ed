"""Environment variables that are set in a caller's process for a while."""

from __future__ import annotations

import os
from collections.abc import Mapping


def restore_variables(before: Mapping[str, str | None]) -> None:
    """None stands for a variable that was not set. Others keep what the caller has given them since."""
    for name, value in before.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
