"""What the attention wrappers share: the tables of a plan, and the kernel that reads them."""

import math
from itertools import pairwise

import torch

from ...device import on_device
from ..arithmetic import (
    HALVES,
    attend_with_lse,
    check,
    check_dense,
    check_dtype,
    check_indices,
    check_last_stride,
    read_pages,
)
from ..graphs import is_capturing, launch


def built_in_slopes(heads):
    whole = 2 ** math.floor(math.log2(heads))
    exponents = [*range(2, 2 * whole + 1, 2), *range(1, 2 * (heads - whole), 2)]
    return 2 ** (-4 / whole * torch.tensor(exponents))


@launch
def attend(q, k, v, tables, options, sinks=None):
    """`tables` has `qo`, and `kv` with or without `pages`. The lse is in base 2."""
    check_last_stride(q, k, v)
    check_dtype([options["q_data_type"]], q)
    check_dtype([options["kv_data_type"] or q.dtype], k, v)
    check(
        (q.shape[1], k.shape[-2]) == (options["num_qo_heads"], options["num_kv_heads"]),
        "the heads of the plan",
    )
    check(tables["qo"][-1] == len(q), "q.shape[0] does not match qo_indptr[-1]")
    outputs, sums, used = [], [], 0
    for index, (rows, run) in enumerate(
        zip(*(pairwise(tables[name].tolist()) for name in ("qo", "kv")), strict=True)
    ):
        if "pages" in tables:
            check(k.shape[1] == options["page_size"], "the page size of the plan")
            full = max(run[1] - run[0] - 1, 0) * k.shape[1]
            length = tables["lengths"][index] if "lengths" in tables else full + tables["last"][index]
            keys, values = (
                read_pages(each.float(), tables["pages"][slice(*run)], int(length)) for each in (k, v)
            )
        else:
            keys, values = k[slice(*run)], v[slice(*run)]
        shape, bias, right = (rows[1] - rows[0], len(keys)), 0, 0 if options["causal"] else -1
        if options["pos_encoding_mode"] == "ALIBI":
            check(not options["logits_soft_cap"], "the kernel would scale the scores twice")
            bias = built_in_slopes(q.shape[1])[:, None, None] * (
                torch.arange(shape[1]) - torch.arange(shape[0])[:, None]
            )
        if "mask" in tables:
            mask, used, right = tables["mask"][used : used + math.prod(shape)], used + math.prod(shape), -1
            bias = bias + torch.where(mask.view(shape), 0, -torch.inf)
        rules = options["sm_scale"], options["window_left"], right, None, options["logits_soft_cap"] or 0
        y, lse = attend_with_lse(q[slice(*rows)], keys, values, *rules, torch.as_tensor(bias), sinks)
        outputs.append(y)
        sums.append(lse.T / math.log(2))
    return torch.cat(outputs), torch.cat(sums)


class Wrapper:
    def __init__(self, workspace, use_cuda_graph, **buffers):
        check(
            on_device(workspace) and workspace.dtype == torch.uint8,
            "the workspace must be bytes on the device",
        )
        check(
            not use_cuda_graph or all(map(torch.is_tensor, buffers.values())),
            "a buffer is missing in CUDA graph mode",
        )
        self.buffers, self.tables, self.options = buffers if use_cuda_graph else None, {}, {}

    def keep(self, options, **tables):
        """In graph mode the tables go into the fixed buffers. Otherwise each plan has memory of its own."""
        check(not is_capturing(), "CUDA error: operation not permitted when stream is capturing")
        check(len(tables["qo"]) > 1, "max() arg is an empty sequence")
        check_dtype([torch.int32], *(table for name, table in tables.items() if name != "mask"))
        for name, table in tables.items():
            buffer = (self.buffers or {}).get(name)
            if buffer is None:
                check_dense(table)
                self.tables[name] = table.clone()
            elif name == "mask":
                check(
                    buffer.dtype == torch.uint8 and 8 * len(buffer) >= len(table),
                    "custom_mask_buf is too small",
                )
                self.tables[name] = self.tables.get(name, torch.empty_like(table)).copy_(table)
            else:
                check_indices(buffer)
                check(
                    len(buffer) == len(table) or (name == "pages" and len(buffer) > len(table)),
                    "the batch size should be fixed",
                )
                buffer[: len(table)].copy_(table)
                self.tables[name] = buffer
        self.options = {
            "causal": True,
            "pos_encoding_mode": "NONE",
            "window_left": -1,
            "logits_soft_cap": None,
        } | options

    def run(self, q, paged_kv_cache, *, k_scale=None, v_scale=None, return_lse=False, sinks=None):
        """It ignores `sinks`."""
        k, v = paged_kv_cache
        check(k.stride() == v.stride(), "K and V must have same page stride")
        check(all(isinstance(each, float | None) for each in (k_scale, v_scale)), "a scale must be a float")
        options = self.options | {"sm_scale": self.options["sm_scale"] * (k_scale or 1)}
        y, lse = attend(q, k, v, dict(self.tables), options)
        y = y if v_scale is None else y * v_scale
        return (y, lse) if return_lse else y


def scores(
    *, num_qo_heads, num_kv_heads, head_dim_qk, head_dim_vo=None, causal=False, pos_encoding_mode="NONE",
    sm_scale=None, window_left=-1, logits_soft_cap=None, q_data_type=torch.float16, kv_data_type=None,
):  # fmt: skip
    check(head_dim_qk % 64 == (head_dim_vo or 0) % 64 == 0, "FA2 needs head sizes that are multiples of 64")
    check(q_data_type in HALVES, "unsupported data type")
    return locals()
