"""The wrappers that plan and run an attention, and the functions on their caches and states."""

import torch

from ..arithmetic import (
    HALVES,
    check,
    check_dense,
    check_dtype,
    check_indices,
    check_last_stride,
)
from ..graphs import launch
from .plans import Wrapper, attend, scores

HEAD_SIZES = (64, 128, 256, 512)


class BatchPrefillWithRaggedKVCacheWrapper(Wrapper):
    def __init__(
        self, float_workspace_buffer, *, use_cuda_graph=False, qo_indptr_buf=None, kv_indptr_buf=None,
        custom_mask_buf=None, mask_indptr_buf=None,
    ):  # fmt: skip
        masks = {} if custom_mask_buf is None else {"mask": custom_mask_buf, "mask_starts": mask_indptr_buf}
        super().__init__(float_workspace_buffer, use_cuda_graph, qo=qo_indptr_buf, kv=kv_indptr_buf, **masks)

    def plan(self, qo_indptr, kv_indptr, *, custom_mask=None, **options):
        masks = {} if custom_mask is None else {"mask": custom_mask.contiguous()}
        check(
            not self.buffers or bool(masks) == ("mask" in self.buffers),
            "custom_mask_buf and custom_mask go together",
        )
        self.keep(scores(**options), qo=qo_indptr, kv=kv_indptr, **masks)

    def run(self, q, k, v, *, return_lse=False):
        check(v.shape[-1] == (self.options["head_dim_vo"] or q.shape[-1]), "the head size of the plan")
        result = attend(q, k, v, dict(self.tables), self.options)
        return result if return_lse else result[0]


class BatchPrefillWithPagedKVCacheWrapper(Wrapper):
    def __init__(
        self, float_workspace_buffer, *, use_cuda_graph=False, qo_indptr_buf=None, paged_kv_indptr_buf=None,
        paged_kv_indices_buf=None, paged_kv_last_page_len_buf=None,
    ):  # fmt: skip
        buffers = {
            "kv": paged_kv_indptr_buf,
            "pages": paged_kv_indices_buf,
            "last": paged_kv_last_page_len_buf,
        }
        super().__init__(float_workspace_buffer, use_cuda_graph, qo=qo_indptr_buf, **buffers)

    def plan(
        self, qo_indptr, paged_kv_indptr, paged_kv_indices, paged_kv_last_page_len, *, page_size, **options
    ):
        tables = {
            "qo": qo_indptr,
            "kv": paged_kv_indptr,
            "pages": paged_kv_indices,
            "last": paged_kv_last_page_len,
        }
        self.keep(scores(**options) | {"page_size": page_size}, **tables)


class BatchAttentionWithAttentionSinkWrapper(BatchPrefillWithPagedKVCacheWrapper):
    def __init__(
        self, float_workspace_buffer, *, q_data_type=torch.bfloat16, kv_data_type=torch.bfloat16,
        head_dim_qk=128, head_dim_vo=128, window_left=-1, **options,
    ):  # fmt: skip
        super().__init__(float_workspace_buffer, **options)
        self.compiled_for = q_data_type, kv_data_type, head_dim_qk, head_dim_vo, window_left >= 0

    def run(self, q, paged_kv_cache, sink, sm_scale, *, return_lse=False):
        k, v = paged_kv_cache
        given = q.dtype, k.dtype, q.shape[-1], v.shape[-1], self.options["window_left"] >= 0
        check(given == self.compiled_for, "the kernel was compiled for other operands")
        check_dtype([torch.float32], sink)
        check_dense(sink)
        options = self.options | {"sm_scale": sm_scale, "logits_soft_cap": None, "pos_encoding_mode": "NONE"}
        result = attend(q, k, v, dict(self.tables), options, sink)
        return result if return_lse else result[0]


class BatchDecodeWithPagedKVCacheWrapper(Wrapper):
    def __init__(
        self, float_workspace_buffer, *, use_cuda_graph=False, use_tensor_cores=False,
        paged_kv_indptr_buffer=None, paged_kv_indices_buffer=None, paged_kv_last_page_len_buffer=None,
    ):  # fmt: skip
        buffers = {
            "kv": paged_kv_indptr_buffer,
            "pages": paged_kv_indices_buffer,
            "last": paged_kv_last_page_len_buffer,
        }
        super().__init__(float_workspace_buffer, use_cuda_graph, **buffers)
        self.any_group = use_tensor_cores

    def plan(
        self, indptr, indices, last_page_len, num_qo_heads, num_kv_heads, head_dim, page_size, **options
    ):
        check("causal" not in options, "plan() got an unexpected keyword argument 'causal'")
        check(
            self.any_group or num_qo_heads // num_kv_heads in (1, 2, 3, 4, 6, 8, 16), "Unsupported group_size"
        )
        options = scores(
            num_qo_heads=num_qo_heads, num_kv_heads=num_kv_heads, head_dim_qk=head_dim, **options
        )
        queries = torch.arange(len(indptr), dtype=torch.int32, device=indptr.device)
        self.keep(
            options | {"page_size": page_size}, qo=queries, kv=indptr, pages=indices, last=last_page_len
        )


class BatchMLAPagedAttentionWrapper(Wrapper):
    def __init__(
        self,
        float_workspace_buffer,
        use_cuda_graph=False,
        qo_indptr=None,
        kv_indptr=None,
        kv_indices=None,
        kv_len_arr=None,
    ):
        super().__init__(
            float_workspace_buffer,
            use_cuda_graph,
            qo=qo_indptr,
            kv=kv_indptr,
            pages=kv_indices,
            lengths=kv_len_arr,
        )

    def plan(
        self, qo_indptr, kv_indptr, kv_indices, kv_len_arr, num_heads, head_dim_ckv, head_dim_kpe,
        page_size, causal, sm_scale, q_data_type, kv_data_type,
    ):  # fmt: skip
        check((head_dim_ckv, head_dim_kpe) == (512, 64), "no kernel is built for these sizes")
        options = {"num_qo_heads": num_heads, "num_kv_heads": 1, "page_size": page_size, "causal": causal}
        options |= {"sm_scale": sm_scale, "q_data_type": q_data_type, "kv_data_type": kv_data_type}
        self.keep(options, qo=qo_indptr, kv=kv_indptr, pages=kv_indices, lengths=kv_len_arr)

    def run(self, q_nope, q_pe, ckv_cache, kpe_cache, *, return_lse=False):
        check_last_stride(q_nope, q_pe, ckv_cache, kpe_cache)
        check(q_nope.shape[-1] == ckv_cache.shape[-1] == 512 and ckv_cache.dim() == 3, "the operands' shapes")
        q, k = torch.cat([q_nope, q_pe], -1), torch.cat([ckv_cache, kpe_cache], -1)[:, :, None]
        result = attend(q, k, ckv_cache[:, :, None], dict(self.tables), self.options)
        return result if return_lse else result[0]


@launch
def merge_state(v_a, s_a, v_b, s_b):
    check_dense(v_a, s_a, v_b, s_b)
    check_dtype(HALVES, v_a, v_b)
    check(v_a.shape[-1] in HEAD_SIZES and s_a.shape == v_a.shape[:2], "Unsupported head_dim")
    top = torch.maximum(s_a, s_b)
    a, b = ((each - top).exp2().nan_to_num(0)[..., None] for each in (s_a, s_b))
    y = ((a * v_a + b * v_b) / (a + b)).where(a + b > 0, 0)
    return y.to(v_a.dtype), (a + b)[..., 0].log2() + top


@launch
def append_paged_kv_cache(
    append_key,
    append_value,
    batch_indices,
    positions,
    paged_kv_cache,
    kv_indices,
    kv_indptr,
    kv_last_page_len,
):
    k_cache, v_cache = paged_kv_cache
    check_last_stride(append_key, append_value, k_cache)
    check_indices(batch_indices, positions, kv_indices, kv_indptr, kv_last_page_len)
    check(k_cache.stride() == v_cache.stride(), "k/v strides must be identical")
    check(
        len(kv_indptr) == len(kv_last_page_len) + 1 and k_cache.shape[-1] in HEAD_SIZES,
        "Unsupported head_dim",
    )
    check((positions >= 0).all(), "CUDA error: an illegal memory access was encountered")
    block = k_cache.shape[1]
    place = kv_indptr[batch_indices].long() * block + positions
    for cache, new in ((k_cache, append_key), (v_cache, append_value)):
        cache[kv_indices[place // block].long(), place % block] = new


EXPORTS = {
    "flashinfer": (
        BatchPrefillWithRaggedKVCacheWrapper,
        BatchPrefillWithPagedKVCacheWrapper,
        BatchAttentionWithAttentionSinkWrapper,
        BatchDecodeWithPagedKVCacheWrapper,
        BatchMLAPagedAttentionWrapper,
        merge_state,
        append_paged_kv_cache,
    )
}
