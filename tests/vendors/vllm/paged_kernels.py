"""The stand-in for vLLM's first PagedAttention kernel, and its split caches."""

from ..cuda import arithmetic as maths
from ..cuda.arithmetic import check, check_dense, check_indices
from .attention_kernels import check_cache_call, check_write, sequences
from .library import MIDDLE, OLD, OPS, RELEASES, at, check_rows


def by_token(key_cache, value_cache):
    """Views of the split caches with the block's rows second."""
    check_dense(key_cache, value_cache)
    check(key_cache.shape[4] * key_cache.element_size() == 16, "the key cache's last axis must be 16 bytes")
    return key_cache.movedim(3, 1), value_cache.movedim(3, 1)


@at(OPS, releases=RELEASES)
def reshape_and_cache(
    key, value, key_cache, value_cache, slot_mapping, kv_cache_dtype, k_scale: float, v_scale
):
    check_write(key, value, slot_mapping, k_scale, v_scale)
    keys, values = by_token(key_cache, value_cache)
    maths.write_pages(keys, key.unflatten(2, keys.shape[3:]), slot_mapping)
    maths.write_pages(values, value, slot_mapping)


@at(OPS, releases=(OLD, MIDDLE))
def paged_attention_v1(
    out, query, key_cache, value_cache, num_kv_heads, scale, block_tables, seq_lens, block_size, max_seq_len,
    alibi_slopes, kv_cache_dtype, k_scale: float, v_scale,
):  # fmt: skip
    check_cache_call(k_scale, v_scale)
    check_indices(block_tables, seq_lens)
    check_dense(out, alibi_slopes)
    check_rows(query)
    check(block_size in (8, 16, 32), f"Unsupported block size: {block_size}")
    check(query.shape[2] in (32, 64, 80, 96, 112, 120, 128, 192, 256), "Unsupported head size: ")
    keys, values = by_token(key_cache, value_cache)
    check(values.shape[1:3] == (block_size, num_kv_heads), "the sizes do not describe the cache")
    check(bool((seq_lens <= max_seq_len).all()), "max_seq_len is too small")
    keys, values = (sequences(each, block_tables, seq_lens) for each in (keys.flatten(3), values))
    for row, (k, v) in enumerate(zip(keys, values, strict=True)):
        out[row] = maths.attend(query[row, None], k, v, scale, -1, -1, alibi_slopes)[0]
