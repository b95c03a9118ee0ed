"""DeepSpeed as installed: with torchembed present, its rotary embedding runs torchembed's kernel."""

from __future__ import annotations

from importlib.metadata import PackageNotFoundError, files, version

from kconform import Backend, Session

from . import _deepspeed, _triton

backend = Backend("deepspeed", description="DeepSpeed's rotary embedding", libraries=["deepspeed"])
backend.kernel("rope")(_deepspeed.rope)


@backend.setup
def load(session: Session) -> None:
    if _has_torchembed_kernel():
        _triton.start(session)
    _deepspeed.import_layer(session)
    session.precision["deepspeed.sequence.layer._torchembed_available"] = _deepspeed.is_fused()
    if _deepspeed.is_fused():
        session.versions["torchembed"] = version("torchembed")


def _has_torchembed_kernel() -> bool:
    """Found without an import, which has to wait until Triton is set up."""
    try:
        return any(path.name == "_triton.py" for path in files("torchembed") or ())
    except PackageNotFoundError:
        return False
