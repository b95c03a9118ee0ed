"""A model's two ends: from token ids to vectors, and from vectors to the next ids."""

from __future__ import annotations

import math
from dataclasses import replace

from kconform.models import Plan

from .._decoder import Decoder
from .writer import SEQUENCES, Writer

# The requests in a batch have settings of their own.
_FILTERS = {"top_k": "mixed", "top_p": "mixed", "min_p": ["none", "mixed"]}


def rows_on_a_rank(model: Decoder, plan: Plan) -> int:
    if model.vocab % plan.ranks:
        plan.note(f"The vocabulary of {model.vocab} is padded to the next multiple of {plan.ranks}.")
    return math.ceil(model.vocab / plan.ranks)


def embedding(write: Writer, model: Decoder) -> None:
    sizes = {"vocab": rows_on_a_rank(model, write.plan), "hidden": model.hidden}
    write.by_token("embedding", "", sizes, "d0", cut="vocab")
    if model.learned_positions:
        write.by_token("embedding", "positions", {**sizes, "vocab": model.context}, "d0", cut="vocab")


def head(write: Writer, model: Decoder) -> None:
    # Only the last token of a prompt reaches the head.
    last = replace(write, phases={"decode": (SEQUENCES, 1)}, transposed_weights=False)
    last.projection("head", "head", model.hidden, rows_on_a_rank(model, write.plan), cut="out_features")
    if model.final_softcap:
        last.elementwise("unary", "tanh", "softcap", model.vocab)
    write.plan.add("cross_entropy", "scoring_prefill", {"tokens": min(8, write.prompt), "vocab": model.vocab})


def sampling(write: Writer, model: Decoder) -> None:
    plan, sizes = write.plan, {"batch": SEQUENCES, "vocab": model.vocab}
    # Most engines turn the logits into float32 first.
    for dtype in ({}, {"dtypes": "float32"}):
        plan.add("softmax", "sampling_decode", {"batch": SEQUENCES, "seq": 1, "hidden": model.vocab}, **dtype)
        plan.add("repetition_penalty", "decode", sizes, **dtype)
        plan.add("token_bitmask", "decode", sizes, **dtype)
        plan.add("top_k_top_p", "decode", sizes, params=_FILTERS, **dtype)
        plan.add("sample", "decode", sizes, params={"temperature": "mixed"}, **dtype)
