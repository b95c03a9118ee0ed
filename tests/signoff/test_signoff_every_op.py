"""Every op's outputs can be stored, whole or in part, and get the same verdict when they are judged again."""

import base64
import random
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load

from kconform.checks.examine import check_kernel
from kconform.signoff.rejudging import judge_stored
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from kconform.verdict.oracle import LocalOracle
from kconform.worker.loading import load_backend

pytestmark = pytest.mark.slow


def spoilt(values):
    if values.dtype == torch.bool:
        return ~values
    return (values.float() * -3 + 5).to(values.dtype) if values.is_floating_point() else values + 1


def test_the_verdict_survives_the_file():
    suites, draw = Suites(), random.Random(0)
    kernels, cases = load_backend(suites, "cpu").kernels, load_cases(suites, Selection(level="smoke"))
    for name in suites.op_names():
        op, own = suites.op(name), [case for case in cases if case.op == name]
        if op.group_size(own[0].shapes):
            continue
        judged = 0
        for case, room in zip(draw.choices(own, k=2), (100, 10**7), strict=True):
            oracle = LocalOracle(op, case := replace(case, stored_bytes=room))
            result = check_kernel(kernels[name], oracle, case, repeat="never")
            if result["status"] == "passed":
                stored = load(base64.b64decode(*result["stored_data"]))
                assert judge_stored(oracle, case, stored) is None, case.id
                assert judge_stored(oracle, case, {key: spoilt(each) for key, each in stored.items()}), (
                    case.id
                )
                judged += 1
        assert judged, name
