from __future__ import annotations

from typing import Any

from kconform import Backend, Session

from .._shared.vendor_library import import_library

backend = Backend(
    "transformers", description="The torch code of transformers' models", libraries=["transformers"]
)


@backend.setup
def load(session: Session) -> None:
    import_library("transformers").logging.set_verbosity_error()


def modeling(model: str) -> Any:
    """The module with the layers of a model type, such as "qwen3_next"."""
    return import_library(f"transformers.models.{model}.modeling_{model}")
