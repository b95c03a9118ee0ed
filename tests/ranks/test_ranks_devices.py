"""One device for each rank. The devices are stand-ins that live on the host; the groups are real."""

import pytest

FOUR_DEVICES = """
import types
import torch
from kconform.checks.device import Device

def setup(session):
    torch.acme = types.SimpleNamespace(is_available=lambda: True, device_count=lambda: 4)
    Device.__init__ = on_the_host

def on_the_host(device, name):
    device.name, device.type, device.module = "cpu", "cpu", torch.acme
    torch.acme.synchronize = lambda: None
"""

RECORDING = """
    @backend.setup
    def record(session):
        if dist.is_initialized():
            with open(os.path.join(os.path.dirname(__file__), f"rank{dist.get_rank()}"), "w") as file:
                file.write(session.device)

    backend.kernel("all_reduce")(summed)
"""


@pytest.mark.parametrize(
    "options, given",
    [
        ({"device": "acme:2"}, ["acme:2", "acme:3"]),
        ({"device": "acme:3", "devices": ["acme", "acme:3", "acme:0"]}, ["acme:0", "acme:3"]),
    ],
)
def test_ranks_keep_to_the_devices_of_the_run(lab, options, given):
    (lab.folder / "backends/_devices").mkdir()
    (lab.folder / "backends/_devices/acme.py").write_text(FOUR_DEVICES)
    runner = lab.start(RECORDING, **options)
    assert runner.run(lab.case(ranks=2))["status"] == "passed"
    assert [(lab.folder / f"backends/rank{rank}").read_text() for rank in (0, 1)] == given
    result = runner.run(lab.case(ranks=3))
    assert result["status"] == "unsupported"
    assert result["message"] == f"3 ranks need 3 devices, and this run has 2 ({', '.join(given)})"
