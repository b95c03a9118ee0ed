"""The emulated device of the tests. torch_emu's docstring describes it."""

import sys
from pathlib import Path


def present():
    return False


def setup(session):
    sys.path.append(str(Path(__file__).resolve().parents[3]))
    import torch_emu  # noqa: F401

    session.emulation.append("the device is a stand-in that runs torch's CPU kernels")
