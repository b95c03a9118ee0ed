"""Each type of device records its driver, firmware and toolkit, from files in the forms that vendors use."""

import glob
from functools import partial

import pytest
import torch

from .ascend import torch_npu_library
from .cambricon import machines
from .cuda.machines import install as install_cuda
from .harness import session_of

NVIDIA_BOARD = "Model: \t\t Some GPU\nIRQ:   \t\t 16\nVideo BIOS: \t {}\nBus Type: \t PCIe\n"
FILES = {
    "sys/module/nvidia/version": "550.54.15\n",
    "proc/driver/nvidia/gpus/0000:18:00.0/information": NVIDIA_BOARD.format("96.00.74.00.01"),
    "proc/driver/nvidia/gpus/0000:2a:00.0/information": NVIDIA_BOARD.format("96.00.89.00.01"),
    "usr/local/Ascend/driver/version.info": "Version=24.1.rc2\nascendhal_version=7.35.23\n",
    "usr/local/Ascend/firmware/version.info": "Version=7.3.0.1.231\nfirmware_version=1.0\n",
    "sys/module/cambricon_drv/version": "6.5.52\n",
    "proc/driver/cambricon/mlus/0000:01:00.0/information": "Device name: MLU\nMLU Firmware Version: 1.1.6\n",
    "usr/local/neuware/version.txt": "Neuware Version 3.15.11\n",
}


def install_under(root, install):
    find = glob.glob
    moved = ("/sys/", "/proc/", "/usr/local/Ascend/", "/usr/local/neuware/")
    glob.glob = lambda files, **more: find(f"{root}{files}" if files.startswith(moved) else files, **more)
    torch.version.cuda = "12.4"
    install()


@pytest.mark.parametrize(
    ("install", "backend", "device", "expected"),
    [
        (install_cuda, "cpu", "cuda:0", ["550.54.15", "96.00.74.00.01, 96.00.89.00.01", "CUDA 12.4"]),
        (torch_npu_library.install_runtime, "cpu", "npu:0", ["24.1.rc2", "7.3.0.1.231", "CANN 9.0.0"]),
        (machines.install, "cpu", "mlu:0", ["6.5.52", "1.1.6", "Neuware Version 3.15.11"]),
    ],
)
def test_the_driver_the_firmware_and_the_toolkit_are_recorded(tmp_path, install, backend, device, expected):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    versions = session_of(partial(install_under, tmp_path, install), backend, device).versions
    assert [versions.get(name) for name in ("driver", "firmware", "toolkit")] == expected
