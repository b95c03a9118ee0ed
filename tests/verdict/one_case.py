"""Checking a function on one case, in this process."""

from kconform import Backend
from kconform.checks.examine import check_kernel
from kconform.contract.case import Case
from kconform.suite.discovery import Suites
from kconform.suite.sizes import completed
from kconform.verdict.oracle import LocalOracle

SUITES = Suites()
NORM = {"batch": 2, "seq": 5, "hidden": 64}


def make_case(op="rms_norm", dtype="float32", shapes=NORM, params=(), **fields):
    contract = SUITES.op(op)
    settings = {name: param.default for name, param in contract.params.items()} | dict(params)
    fields.setdefault("backward", bool(contract.differentiable))
    return Case(op, "test", dtype, completed(contract, shapes), settings, **fields).changed(contract)


def check(function, case=None, cache=None, **declared):
    case = case or make_case()
    backend = Backend("test")
    backend.kernel(case.op, **declared)(function)
    return check_kernel(backend.kernels[case.op], LocalOracle(SUITES.op(case.op), case, cache), case)


def rms_norm(x, weight, eps):
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + eps).rsqrt() * weight.float()).to(x.dtype)


def then(change):
    """A right kernel, with `change` applied to its result."""
    return lambda x, weight, eps: change(rms_norm(x, weight, eps))
