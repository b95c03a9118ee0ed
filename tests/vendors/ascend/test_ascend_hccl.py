"""What the NPU's set-up arranges for HCCL."""

import os

import pytest

from kconform.suite.discovery import Suites
from kconform.worker.loading import open_device

from ..harness import isolated
from .torch_npu_library import install_runtime


def set_up(chip, environment):
    os.environ.update(environment)
    install_runtime(chip)
    groups = open_device(Suites(), "npu:0").groups
    ranges = [os.environ.get(f"HCCL_{side}_SOCKET_PORT_RANGE") for side in ("NPU", "HOST")]
    return ranges, groups.sends, groups.attempts > 1 and groups.retry_seconds >= 10


@pytest.mark.parametrize(
    ("chip", "environment", "ranges", "sends"),
    [
        ("Ascend910B3", {}, ["auto", "auto"], True),
        (
            "Ascend910B3",
            {"HCCL_NPU_SOCKET_PORT_RANGE": "9100", "HCCL_IF_BASE_PORT": "55000"},
            ["9100", None],
            True,
        ),
        ("Ascend310P3", {}, [None, None], False),
    ],
)
def test_ports_are_left_to_the_system_where_the_chip_and_the_user_allow(chip, environment, ranges, sends):
    assert isolated(set_up, chip, environment) == (ranges, sends, True)
