"""An imaginary vendor, whose library is _acme_lib.py."""

from __future__ import annotations

from torch import Tensor

from kconform import Backend, Session, Unsupported

from . import _acme_lib

backend = Backend("acme", device="cpu", description="an example")


@backend.setup
def setup(session: Session) -> None:
    session.versions["acme_lib"] = _acme_lib.VERSION


@backend.kernel("rms_norm", dtypes=["float16", "bfloat16"], backward=False, calls="acme_lib.norm")
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    if x.shape[-1] % 8:
        raise Unsupported("the width must be a multiple of 8")
    return _acme_lib.norm(eps, weight, x)


@backend.kernel("softcap", calls="acme_lib.squash")
def softcap(x: Tensor, cap: float) -> Tensor:
    return _acme_lib.squash(x, cap)
