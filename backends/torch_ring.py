"""The step of torch's ring attention, for context parallelism, that merges the parts."""

from __future__ import annotations

from torch import Tensor

from kconform import Backend, Session

from ._shared.vendor_library import import_library

backend = Backend("torch_ring", description="The merging step of torch's ring attention")

_MODULE = "torch.distributed.tensor.experimental._context_parallel._attention"


@backend.setup
def load(session: Session) -> None:
    import_library(_MODULE)


@backend.kernel(
    "merge_attention",
    dtypes=["float16", "bfloat16", "float32"],
    calls=f"{_MODULE}._SDPAMerger",
    composed=True,
)
def merge_attention(out_a: Tensor, out_b: Tensor, lse_a: Tensor, lse_b: Tensor) -> tuple[Tensor, Tensor]:
    merger = import_library(_MODULE)._SDPAMerger(convert_to_f32=True, seq_dim=0)
    merger.step(out_a, lse_a, partial=False)
    merger.step(out_b, lse_b, partial=False)
    out, lse = merger.results()
    return out, lse
