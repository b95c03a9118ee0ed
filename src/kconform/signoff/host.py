"""What the operating system says of this machine."""

from __future__ import annotations

import platform
import re
from contextlib import suppress
from pathlib import Path

_CPU_FIELDS = {"processor": "model name", "microcode": "microcode"}


def describe_host() -> dict[str, str]:
    """Those of `os`, `processor` and `microcode` that it reports."""
    facts = {"os": f"{platform.system()} {platform.release()}"}
    with suppress(OSError):
        facts["os"] = f"{platform.freedesktop_os_release()['PRETTY_NAME']}, {facts['os']}"
    with suppress(OSError):
        cpus = Path("/proc/cpuinfo").read_text(errors="replace")
        for name, field in _CPU_FIELDS.items():
            if match := re.search(rf"^{field}\s*: (.+)", cpus, re.MULTILINE):
                facts[name] = match[1].strip()
    return facts
