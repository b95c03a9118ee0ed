"""Whole pretend MLU machines, for the harness to install."""

from . import tmo_standin, torch_mlu_standin


def install(generation="tmo-1.12", card="MLU690"):
    torch_mlu_standin.install(card)
    tmo_standin.install(generation)
