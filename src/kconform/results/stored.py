"""The files of stored outputs. Each is named by its contents, so the folders of shards can be joined."""

from __future__ import annotations

import base64
import hashlib
import re
from pathlib import Path

from kconform.results.records import Result
from kconform.text import slug

FOLDER = "outputs"
_DIGEST = re.compile("[0-9a-f]{16}")


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def stored_name(op: str, digest: object) -> Path | None:
    """Relative to the results file's folder. None unless it is a digest: a result chooses no other path."""
    is_digest = isinstance(digest, str) and _DIGEST.fullmatch(digest)
    return Path(FOLDER, f"{slug(op)}-{digest}.safetensors") if is_digest else None


def move_to_files(result: Result, folder: Path) -> None:
    """Writes the outputs that came with the result, and leaves their digests in it."""
    for text in result.pop("stored_data", ()):
        digest = digest_of(data := base64.b64decode(text))
        name = stored_name(result["op"], digest)
        assert name
        (folder / FOLDER).mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
        result.setdefault("stored", []).append(digest)
