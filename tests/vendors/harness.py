"""Contract tests: a backend's adapters run the standard cases against a stand-in for the vendor's library.

The engine's own checks judge them, on a simulated device. This shows that an adapter speaks the vendor's
conventions as we understand them. It says nothing of the hardware, so no results file is ever written.

`install` is a module-level function, or a `partial` of one, that puts the stand-ins in place. Each call
below runs it in a fresh process, since stand-ins change torch and sys.modules for good.
"""

import dataclasses
import functools
import multiprocessing
import os
import shutil
import tempfile
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from kconform import Unavailable
from kconform.checks.capability import refused_dtype
from kconform.checks.examine import check_kernel
from kconform.contract import GroupOp
from kconform.flags import LEVELS
from kconform.results.records import outcome
from kconform.suite.discovery import Suites, standard_root
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from kconform.verdict.oracle import RecentOracles
from kconform.worker import loading
from kconform.worker.process import MALLOC_TUNING

from .device import SimulatedDevice, on_device, put_on_device, tensors_in

WRONG_VALUES = ("values", "gradients")
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["kconform.checks.examine", "torch._dynamo"])  # seconds each, paid once


def isolated(function, *args, **kwargs):
    """Call a module-level function in a fresh process."""
    os.environ.setdefault("GLIBC_TUNABLES", MALLOC_TUNING)  # as in a worker: page faults would dominate
    with ProcessPoolExecutor(1, PROCESSES, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        return pool.submit(function, *args, **kwargs).result()


def session_of(install, backend, device=None):
    """What the backend's set-up records, as a Session; or, if it cannot start, its reason as text."""
    return isolated(_session_of, install, backend, device)


def run_contract(install, backends, level="smoke", ops=(), paths=()):
    """Run those backends' single-device kernels. `ops` narrows the cases; `paths` replaces their files."""
    return isolated(_run_contract, install, list(backends), Selection(list(paths), level, list(ops)))


def run_mutations(install, mutations):
    """For each mutation, the first result that it turns from a pass into a failure, or None."""
    return dict(zip(mutations, isolated(_run_mutations, install, list(mutations)), strict=True))


@dataclass(frozen=True)
class Mutation:
    """A planted fault: `old`, which stands once in backends/`file`, becomes `new`."""

    name: str
    backend: str
    op: str
    file: str
    old: str
    new: str
    among: str = ""
    """Try only the cases whose id holds this, where the first to notice would come late."""

    def __str__(self):
        return f"{self.backend}-{self.op}-{self.name}".replace(" ", "_")


def assert_caught(mutation, failure):
    """`failure` is the mutation's entry from run_mutations. A name ending "on the CPU" must fail for that."""
    assert failure, f"no case noticed {mutation}"
    assert "NameError" not in failure["message"], f"{mutation} is itself broken: {failure['message']}"
    assert "CPU" in failure["message"] or not mutation.name.endswith("on the CPU"), failure["message"]


@dataclass
class Report:
    kernels: list
    """The (backend, op) of each adapter that had cases to run."""
    results: list
    """Each outcome, with its "backend", "op", "case" (the id) and "dtype"."""

    def select(self, **fields):
        return [each for each in self.results if fields.items() <= each.items()]

    def assert_no_findings(self, deviations=()):
        """A wrong value may stand only if its message holds one of `deviations`: the vendor's own faults."""
        findings = [
            f"{each['backend']} {each['case']}: {each['status']}, {each['check']}: {each['message']}"
            for each in self.results
            if each["status"] not in ("passed", "unsupported")
            and not any(text in each["message"] for text in deviations if each["check"] in WRONG_VALUES)
        ]
        assert not findings, f"{len(findings)} findings:\n" + "\n".join(findings[:20])

    def assert_conforms(self, deviations=()):
        """No finding, and each adapter passed a case that zeros would not have."""
        self.assert_no_findings(deviations)
        assert self.kernels, "no adapter ran"
        for backend, op in self.kernels:
            results = self.select(backend=backend, op=op)
            reasons = Counter(each["message"] for each in results).most_common(3)
            passed = [each for each in results if each["status"] == "passed" and not each.get("weak")]
            assert passed, f"{backend} passed no {op} case: {reasons}"


class Started:
    """A backend, set up as a worker would set it up, whose kernels see the simulated device."""

    def __init__(self, suites, name, device=None):
        backend = loading.load_backend(suites, name)
        loading.check_declarations(suites, backend)
        device = device or backend.device
        self.name = name
        self._proven = set()
        self.simulation = SimulatedDevice(device.partition(":")[0])
        self.session = loading.open_device(suites, device)
        loading.start_backend(backend, self.session)
        self.kernels = {op: self._simulated(kernel) for op, kernel in backend.kernels.items()}

    def _simulated(self, kernel):
        @functools.wraps(kernel.function)
        def function(**arguments):
            with self.simulation:
                result = kernel.function(**put_on_device(arguments))
            assert all(map(on_device, tensors_in(result))), "a result is on the CPU"
            return result

        return dataclasses.replace(kernel, function=function)

    def check(self, oracle, case):
        if reason := refused_dtype(self.session.refused_dtypes, oracle.inputs.op, case):
            result = outcome("unsupported", reason)
        else:
            # Figures cost time. They are what tells a weak pass, so they are kept until one is not weak.
            result = check_kernel(self.kernels[case.op], oracle, case, figures=case.op not in self._proven)
        if result["status"] == "passed" and not result.get("weak"):
            self._proven.add(case.op)
        result.pop("outputs", None)
        return {"backend": self.name, "op": case.op, "case": case.id, "dtype": case.dtype, **result}


def _session_of(install, backend, device):
    install()
    try:
        return Started(Suites(), backend, device).session
    except Unavailable as error:
        return str(error)


def _is_sampled(case):
    return "spread" not in case.tags or zlib.crc32(case.id.encode()) % 4 == 0


def _run_contract(install, names, selection):
    install()
    suites, oracles = Suites(), RecentOracles()
    backends = [Started(suites, name) for name in names]
    covered = sorted({op for each in backends for op in each.kernels})
    ops = selection.ops or [op for op in covered if not isinstance(suites.op(op), GroupOp)]
    results = [
        backend.check(oracles.get(suites.op(case.op), case), case)
        for case in filter(_is_sampled, load_cases(suites, dataclasses.replace(selection, ops=ops)))
        for backend in backends
        if case.op in backend.kernels
    ]
    if selection.paths:
        ops = {each["op"] for each in results}
    return Report([(each.name, op) for each in backends for op in each.kernels if op in ops], results)


def _run_mutations(install, mutations):
    install()
    suites = Suites()

    @functools.cache
    def cases_of(op):
        cases = load_cases(suites, Selection(ops=[op]))
        return sorted(cases, key=lambda case: (LEVELS.index(case.level), "spread" in case.tags))

    def first_failure(mutation, folder):
        sound = Started(suites, mutation.backend)
        mutant = Started(mutated_suites(mutation, folder), mutation.backend)
        for case in (each for each in cases_of(mutation.op) if mutation.among in each.id):
            oracle = RecentOracles().get(suites.op(case.op), case)
            result = mutant.check(oracle, case)
            if result["status"] == "failed" and sound.check(oracle, case)["status"] == "passed":
                return result
        return None

    with tempfile.TemporaryDirectory() as scratch:
        return [first_failure(each, Path(scratch, str(index))) for index, each in enumerate(mutations)]


def mutated_suites(mutation, folder):
    """A private suite with a copy of the backends, which the engine then prefers to the standard ones."""
    shutil.copytree(standard_root() / "backends", folder / "backends", ignore=lambda *_: ["__pycache__"])
    file = folder / "backends" / mutation.file
    source = file.read_text(encoding="utf-8")
    assert source.count(mutation.old) == 1, f"{mutation}: {mutation.old!r} must stand once in {mutation.file}"
    file.write_text(source.replace(mutation.old, mutation.new), encoding="utf-8")
    return Suites([folder])
