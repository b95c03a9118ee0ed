"""torch's own kernels on a GPU. torch picks the attention kernel; the `cuda_*` backends each force one."""

from kconform import Backend

backend = Backend("cuda", "cuda", extends="cpu", description="torch's own kernels, with NCCL")
