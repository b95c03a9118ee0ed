import torch

from ...cuda.arithmetic import check, check_dense, check_dtype, check_indices

EXPORTED = ("apply_topkp_v2", "random_sample")


def apply_topkp_v2(logits, index_in, temperature, min_p, top_k, top_p, /):
    check_dtype([torch.float32], logits, temperature, min_p, top_p)
    check_dense(logits, temperature, min_p, top_p)
    check_indices(index_in, top_k)
    check(index_in.tolist() == list(range(logits.shape[1])), "index_in must count the vocabulary")
    out = torch.full_like(logits, -torch.inf)
    for row, scores in enumerate(logits / temperature[:, None]):
        check(top_k is None or top_k[row] < 10000, "k must be less than 10000")
        best, tokens = scores.topk(len(scores) if top_k is None else int(top_k[row]))
        stays = torch.ones_like(best, dtype=torch.bool)
        if top_p is not None:
            stays[1:] = (best.double().softmax(0).cumsum(0).float() <= top_p[row])[:-1]
        if min_p is not None:
            stays &= (best - best[0]).exp() >= min_p[row]
        out[row, tokens[stays]] = best[stays]
    return out, *out.sort(descending=True), out.isfinite().sum(1).int()


def random_sample(probs, is_gumbel_max, generators, /):
    check_dtype([torch.float32], probs)
    check_dense(probs)
    check(is_gumbel_max is True and generators == {}, "only the default generator is imitated")
    return (probs / torch.empty_like(probs).exponential_()).argmax(-1, keepdim=True)
