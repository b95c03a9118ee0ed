"""What the parts of the stand-in for vLLM share: where each function lives, and in which builds.

The stand-in follows the wrappers, op schemas and kernel sources of three releases. Where a real kernel would
misread a layout in silence, this one raises. The arithmetic is often that of an op's reference, which is
given the operands as vLLM's source reads them.
"""

import functools
from types import SimpleNamespace

import torch

from kconform.suite.discovery import Suites

from ..cuda.arithmetic import check

OLD, MIDDLE, NEW = RELEASES = ("0.6.3", "0.11.0", "0.35.0")
CUDA, CPU = ("cuda",), ("cpu",)
BOTH = CUDA + CPU
OPS, COMPILED = "vllm._custom_ops", "torch.ops._C"
LAYERS = "vllm.model_executor.layers"

installed = SimpleNamespace(release=NEW, build="cuda")
FUNCTIONS = []


def at(module, name=None, releases=(NEW,), builds=CUDA):
    """Register a function of vLLM."""

    def register(function):
        FUNCTIONS.append((module, name or function.__name__, function, releases, builds))
        return function

    return register


@functools.cache
def _reference(op):
    return Suites().op(op).compute


def exactly(op, *arguments, **options):
    """The op in float64."""

    def widened(value):
        return value.detach().double() if torch.is_tensor(value) and value.is_floating_point() else value

    return _reference(op)(*map(widened, arguments), **{name: widened(each) for name, each in options.items()})


def generation():
    return torch.cuda.get_device_capability()[0]


def check_rows(*tensors):
    check(all(tensor[:1].is_contiguous() for tensor in tensors), "only the first stride is read")


def check_aligned(*tensors):
    check(all(tensor.data_ptr() % 16 == 0 for tensor in tensors), "a pointer is not on a 16-byte boundary")
