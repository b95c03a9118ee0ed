"""DeepSpeed as installed: with torchembed present, its rotary embedding runs torchembed's kernel."""

from __future__ import annotations

from importlib.metadata import PackageNotFoundError, files, version

from kconform import Backend, Session

from ._shared import deepspeed_rope, triton_setup

backend = Backend("deepspeed", description="DeepSpeed's rotary embedding", libraries=["deepspeed"])
backend.kernel("rope")(deepspeed_rope.rope)


@backend.setup
def load(session: Session) -> None:
    if _has_torchembed_kernel():
        triton_setup.start(session)
    deepspeed_rope.import_layer(session)
    session.precision["deepspeed.sequence.layer._torchembed_available"] = deepspeed_rope.is_fused()
    if deepspeed_rope.is_fused():
        session.versions["torchembed"] = version("torchembed")


def _has_torchembed_kernel() -> bool:
    """Found without an import, which has to wait until Triton is set up."""
    try:
        return any(path.name == "_triton.py" for path in files("torchembed") or ())
    except PackageNotFoundError:
        return False
