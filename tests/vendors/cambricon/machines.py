"""Whole pretend MLU machines, for the harness to install."""

from . import tmo, torch_mlu_standin

# In the message of a wrong result that the vendor's own docstring calls for.
DEVIATION = "its documented formula then gives NaN"


def install(generation="tmo-1.12", card="MLU690"):
    torch_mlu_standin.install(card)
    tmo.install(generation)
