"""Every probe passes on the emulated device, and fails when a defect is planted in it."""

import json

import pytest

from workspace import CHECKOUT

# As all that needs the emulated device, which has to be compiled.
pytestmark = pytest.mark.slow

BACKEND = """
import torch
from kconform import Backend
from . import _defects

backend = Backend({name!r}, "emu")

@backend.setup
def plant(session):
    torch.emu.device_count = lambda: {devices}
    for defect in {defects!r}:
        getattr(_defects, defect)()
"""
# For each backend: its defects, with the probe that finds each, its status, and what it says.
PLANTED = {
    "first": {
        "narrows_float64": ("copies", "failed", "float64: a copy to the device and back has other bits"),
        "ignores_strides_of_int8": ("views", "failed", "int8: contiguous() misreads a transposed view"),
        "writes_to_a_copy_of_int32": ("guards", "failed", "int32: a write in the operand was not seen"),
        "has_32_bit_offsets": ("far rows", "failed", "is not where it was put"),
        "clears_fresh_memory": ("poisoning", "failed", "4,096 of 4,096 fresh bytes are not poisoned"),
        "counts_no_memory": ("memory", "failed", "0 more are in use"),
        "crashes_in_a_backward": ("gradients", "crashed", "SIGSEGV (Segmentation fault) in the probe"),
        "never_changes_stream": ("streams", "failed", "work stays on the default stream"),
        "replays_nothing": ("graphs", "failed", "replay 1 does not compute on the operand's new values"),
        "times_in_microseconds": ("timers", "failed", "ms of work as"),
        "sums_nothing": ("2 ranks", "failed", "all_reduce gives a wrong sum"),
    },
    "second": {
        "takes_one_process": ("sharing", "failed", "the device is busy"),
        "clones_on_the_host": ("views", "failed", "the work left the device"),
        "has_an_unknown_memory_error": ("memory", "failed", "not recognised in RuntimeError: status 0x17"),
        "loses_gradients": ("gradients", "failed", "no gradient arrives"),
        "runs_streams_in_order": ("streams", "failed", "never late"),
        "hangs_in_a_replay": ("graphs", "timeout", "the probe did not finish within 5 s"),
    },
    "third": {"stays_taken": ("restart", "failed", "the device needs a reset")},
}
DEVICES = {"sound": 2, "first": 2, "second": 1, "third": 1}


@pytest.fixture(scope="module")
def examined(doctor, module_workspace):
    """What was printed, and each backend's probes by name."""
    defects = (CHECKOUT / "tests/doctor/defects.py").read_text()
    module_workspace.write("suite/backends/_defects.py", defects)
    for name, devices in DEVICES.items():
        source = BACKEND.format(name=name, devices=devices, defects=list(PLANTED.get(name, ())))
        module_workspace.write(f"suite/backends/{name}.py", source)
    suite, file = module_workspace.root / "suite", module_workspace.root / "sent.json"
    options = ("--deep", "--backend", ",".join(DEVICES), "--timeout", 5, "--out", file)
    done = doctor("--suite", CHECKOUT / "tests/device/suite", "--suite", suite, *options).expect(1)
    backends = json.loads(file.read_text())["backends"]
    return done.text, {
        each["run"]["backend"]: {one["name"]: one for one in each["probes"]} for each in backends
    }


def test_a_sound_device_passes_every_probe_that_it_has_the_devices_for(examined):
    probes = examined[1]["sound"]
    others = {name: each["message"] for name, each in probes.items() if each["status"] != "passed"}
    assert others == {"3 ranks": "3 ranks need 3 devices, and this run has 2 (emu:0, emu:1)"}
    planted = {probe for defects in PLANTED.values() for probe, _, _ in defects.values()}
    assert planted == probes.keys() - others.keys()


@pytest.mark.parametrize(("backend", "defect"), [(name, each) for name in PLANTED for each in PLANTED[name]])
def test_a_probe_finds_its_defect_and_says_what_follows(examined, backend, defect):
    printed, probes = examined
    name, status, words = PLANTED[backend][defect]
    probe = probes[backend][name]
    assert (probe["status"], words in probe["message"]) == (status, True), probe
    assert words in printed and probe["consequence"] in printed


def test_a_crash_or_a_hang_costs_one_probe(examined):
    probes = examined[1]
    failed = {name for name, each in probes["second"].items() if "consequence" in each}
    # The probe of the guards clones too.
    assert failed == {"guards", *(probe for probe, _, _ in PLANTED["second"].values())}
    assert "_defects.py" in probes["first"]["gradients"]["output"]
