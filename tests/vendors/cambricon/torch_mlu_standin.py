"""A stand-in for torch_mlu's runtime and switches. As with the real one, they appear on import."""

import os
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import torch

CARDS = {"MLU370": 3, "MLU590": 5, "MLU690": 6}


class Switches(SimpleNamespace):
    def __getattr__(self, name):
        raise AssertionError(f"Unknown attribute {name}")

    def __setattr__(self, name, value):
        getattr(self, name)
        super().__setattr__(name, value)


class TorchMlu:
    """Finds and loads the module `torch_mlu`."""

    def __init__(self, card, count, old, capturing):
        self.card, self.count, self.old, self.capturing = card, count, old, capturing

    def find_spec(self, name, path=None, target=None):
        return ModuleSpec(name, self) if name == "torch_mlu" else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        module.__version__ = "1.0+standin"
        module.falls_back_to_cpu = os.environ.get("ENABLE_FALLBACK_TO_CPU") not in ("0", "OFF", "off")
        major = CARDS[self.card]
        torch.mlu = SimpleNamespace(
            is_available=lambda: self.count > 0,
            device_count=lambda: self.count,
            current_device=lambda: 0,
            set_device=lambda device: None,
            synchronize=lambda device=None: None,
            get_device_name=lambda device=None: self.card,
            get_device_properties=lambda device: SimpleNamespace(name=self.card, major=major, minor=0),
            is_bf16_supported=lambda: major >= 5,
            is_current_stream_capturing=self.capturing,
            manual_seed=torch.default_generator.manual_seed,
        )
        if not self.old:
            torch.mlu.is_fp8_supported = lambda: major >= 6
        newer = {} if self.old else {"fp32_precision": "tf32"}
        matmul, custom = Switches(allow_tf32=True, **newer), Switches(allow_tf32=True)
        torch.backends.mlu = SimpleNamespace(matmul=matmul, custom=custom)
        torch.backends.cnnl = SimpleNamespace(allow_tf32=True)


def install(card="MLU690", count=1, old=False, capturing=lambda: False):
    """An `old` release, such as 1.22, has neither float8 nor `fp32_precision`."""
    sys.meta_path.insert(0, TorchMlu(card, count, old, capturing))
