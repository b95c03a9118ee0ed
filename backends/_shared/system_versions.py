"""The versions of drivers and firmware, from the files of their installers and kernel modules."""

from __future__ import annotations

import glob
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from kconform import Session


def record_versions(session: Session, sources: Mapping[str, tuple[str, str]]) -> None:
    """Each source is a glob on files, and the text before the version in a line of theirs.

    A container may hide the files. Where a host's boards differ, all their versions are named.
    """
    for name, (files, opening) in sources.items():
        found = set()
        for file in glob.glob(files):
            with suppress(OSError):
                text = Path(file).read_text(errors="replace")
                found.update(re.findall(rf"^{re.escape(opening)}[ \t]*(\S.*?)\s*$", text, re.MULTILINE)[:1])
        if found:
            session.versions[name] = ", ".join(sorted(found))
