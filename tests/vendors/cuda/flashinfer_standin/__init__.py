"""A stand-in for FlashInfer, from the Python, the C++ checks and the kernels of 0.6.18 and 0.7.8."""

from ...modules import add_module
from . import attention, kernels, products


def install():
    for module in (attention, kernels, products):
        for package, members in module.EXPORTS.items():
            add_module(package, **{each.__name__: each for each in members})
    add_module("flashinfer", __version__="0.7.8")
