"""Whole pretend MLU machines, for the harness to install."""

from . import tmo, torch_mlu_standin


def install(generation="tmo-1.12", card="MLU690"):
    torch_mlu_standin.install(card)
    tmo.install(generation)
