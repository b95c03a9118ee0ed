"""Contract tests of the ops across ranks: the engine's real groups, with gloo for the vendor's collectives.

Each rank is a worker whose backend is a front for the vendor's, started there on stand-ins.
"""

import dataclasses
import functools
import pickle
import tempfile
from contextlib import closing
from pathlib import Path

import torch.distributed as dist

from kconform import Backend
from kconform.contract import GroupOp
from kconform.run.request import RunnerOptions
from kconform.run.runner import BackendRunner
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

from .device import device_function
from .harness import Report, Started, mutated_suites

FRONT = "front"
FRONT_SOURCE = """\
import sys
sys.path.insert(0, {tests!r})
from vendors.groups import front_backend
backend = front_backend({recipe!r})
"""
COLLECTIVES = (
    "all_gather_into_tensor",
    "all_gather_single",
    "all_reduce",
    "all_to_all_single",
    "reduce_scatter_single",
    "reduce_scatter_tensor",
)


def run_group_contract(install, backend, level="smoke", cases=None):
    """Run the backend's ops across ranks, or those cases. `install` runs in every rank: give a quick one."""
    with tempfile.TemporaryDirectory() as scratch, closing(_runner(scratch, install, backend)) as runner:
        ops = sorted(runner.info["kernels"])
        results = [_result(runner, backend, case) for case in cases or _cases(level, ops)]
    return Report([(backend, op) for op in ops], results)


def run_group_mutation(install, mutation):
    """The first smoke case that fails under the mutation, or None. run_group_contract is the control."""
    with tempfile.TemporaryDirectory() as scratch:
        mutant = mutated_suites(mutation, Path(scratch, "mutant"))
        with closing(_runner(scratch, install, mutation.backend, mutant.private)) as runner:
            cases = (each for each in _cases("smoke", [mutation.op]) if mutation.among in each.id)
            results = (_result(runner, mutation.backend, case) for case in cases)
            return next((each for each in results if each["status"] == "failed"), None)


def _cases(level, ops):
    """By group size, since each size has its own processes."""
    return sorted(
        load_cases(Suites(), Selection(level=level, ops=ops)), key=lambda case: case.shapes["ranks"]
    )


def _result(runner, backend, case):
    return {"backend": backend, "op": case.op, "case": case.id, "dtype": case.dtype, **runner.run(case)}


def _runner(scratch, install, backend, private=()):
    folder = Path(scratch, FRONT, "backends")
    folder.mkdir(parents=True)
    recipe = pickle.dumps((install, backend, private))
    source = FRONT_SOURCE.format(tests=str(Path(__file__).parents[1]), recipe=recipe)
    (folder / f"{FRONT}.py").write_text(source, encoding="utf-8")
    runner = BackendRunner(Suites([folder.parent]), FRONT, RunnerOptions(timeout=60, cache=False))
    assert "unavailable" not in runner.info, runner.info["unavailable"]
    return runner


def front_backend(recipe):
    install, name, private = pickle.loads(recipe)
    install()
    suites, front = Suites(private), Backend(FRONT, "cpu")
    # After the engine's own first exchange, which is on the front's device.
    front.setup(lambda session: _move_collectives_to_the_device())
    for op, kernel in Started(suites, name).kernels.items():
        if isinstance(suites.op(op), GroupOp):
            front.kernels[op] = dataclasses.replace(kernel, backend=FRONT)
    return front


def _move_collectives_to_the_device():
    """Like NCCL, HCCL and CNCL, they then refuse host tensors."""
    for name in filter(functools.partial(hasattr, dist), COLLECTIVES):
        setattr(dist, name, device_function(getattr(dist, name)))
    batch = dist.batch_isend_irecv

    @device_function
    def batch_isend_irecv(transfers, tensors):
        return batch(transfers)

    dist.batch_isend_irecv = lambda transfers: batch_isend_irecv(
        transfers, [each.tensor for each in transfers]
    )
