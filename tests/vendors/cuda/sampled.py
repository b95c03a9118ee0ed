"""Contract runs on a seeded sample of the standard cases, in which every option and layout is still met."""

import dataclasses
import random
import tempfile
from collections import Counter
from pathlib import Path

from kconform.checks.capability import options_set, refusal
from kconform.checks.examine import check_kernel
from kconform.checks.plan import Site
from kconform.contract import GroupOp
from kconform.run.known_failures import KnownFailures
from kconform.suite.discovery import Suites
from kconform.suite.expectations import apply_known_failures
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection
from kconform.verdict.oracle import RecentOracles

from ..harness import Report, Started, isolated, mutated_suites
from .graphs import DeviceWithGraphs

_MOST_ELEMENTS, _MOST_COPIES = 1 << 17, 1000
_MOST_REFUSALS = 4
# Few cases have the sizes that these libraries are built for. So a refused case runs again with these.
_SERVED = {"head_dim": 64, "block": 256, "v_dim": 512, "rope_dim": 64, "key_dim": 128, "value_dim": 128}
_SERVED |= {"state_dim": 64, "in_features": 256, "out_features": 128}
_ALSO = {"gated_delta_rule": {"seq": 9}, "block_scaled_linear": {"tokens": 133}}


def run_sample(install, backends, ops=(), layouts=True):
    """A Report. Each result also has the `options` that its case sets, and the outcome of `graph_safe`."""
    return isolated(_run_sample, install, backends, ops, layouts)


def run_planted(install, mutations):
    """For each mutation, the first failure in a sample of its op's cases, or None."""
    # In several processes, since each copy of the FlashInfer backend has its own workspace.
    parts = [mutations[start::4] for start in range(4)]
    return {
        each: found
        for part in parts
        for each, found in zip(part, isolated(_run_planted, install, part), strict=True)
    }


class WithGraphs(Started):
    def _simulated(self, kernel):
        steps = {
            name: Started._simulated(self, dataclasses.replace(kernel, function=step)).function
            for name in ("function", "prepare", "launch")
            if (step := getattr(kernel, name))
        }
        return dataclasses.replace(kernel, **steps)

    def check(self, oracle, case):
        site = Site(DeviceWithGraphs(), promises=("graph_safe",))
        figures = case.op not in self._proven
        result = check_kernel(self.kernels[case.op], oracle, case, site, figures=figures, repeat="never")
        if result.get("promises") == {"graph_safe": "unsupported"}:
            result["status"] = "passed"
        if result["status"] == "passed" and figures and not result.get("weak"):
            self._proven.add(case.op)
        result.pop("outputs", None)
        return {"backend": self.name, "op": case.op, "case": case.id, "dtype": case.dtype, **result}


def _features(op, case, layouts):
    """`layouts` is False, True for each layout and each operand once, or "all" for every pair of them."""
    features = {case.dtype}
    for name, value in case.params.items():
        features.add((name, value if isinstance(value, str) else value == op.params[name].default))
    if layouts:
        features |= {("empty", 0 in case.shapes.values()), ("after", case.after is None)}
        for operand, layout in case.layouts.items():
            features.add((operand, layout) if layouts == "all" or layout == "stepped" else layout)
    return features


def _served(op, case):
    shapes = {name: _SERVED.get(name, size) for name, size in case.shapes.items()} | _ALSO.get(op.name, {})
    params = case.params
    if params.get("v_dim"):
        shapes, params = shapes | {"head_dim": 192}, params | {"v_dim": 128}
    changed = case.changed(op, shapes=shapes, params=params)
    return [changed] if shapes != case.shapes and not op.objection(changed.settings()) else []


def _sample(backend, op, cases, oracles, layouts):
    met, refused = set(), Counter()
    for case in cases:
        new = {each for each in _features(op, case, layouts) - met if refused[each] < _MOST_REFUSALS}
        if not new or refusal(backend.kernels[op.name], op, case, described := op.describe(case.settings())):
            continue
        for each in (case, *_served(op, case)):
            oracle = oracles.get(op, each)
            if oracle.inputs.footprint > _MOST_ELEMENTS * (
                1 if each is case and each.level != "smoke" else 16
            ):
                break
            result = backend.check(oracle, each) | {"options": options_set(op, described)}
            yield each, result
            if result["status"] != "unsupported":
                met |= new
                break
        else:
            refused.update(new)


def _cases(suites, op, level):
    cases = load_cases(suites, Selection(level=level, ops=[op]))
    cases = [each for each in cases if each.copies <= _MOST_COPIES and "far" not in each.layouts.values()]
    random.Random(0).shuffle(cases)
    return sorted(cases, key=lambda case: case.level != "smoke")


def _run_planted(install, mutations):
    install()
    suites, oracles, found = Suites(), RecentOracles(), []
    for mutation in mutations:
        cases = _cases(suites, mutation.op, "standard" if mutation.among else "smoke")
        cases = [each for each in cases if mutation.among in each.id]
        with tempfile.TemporaryDirectory() as folder:
            mutant = WithGraphs(mutated_suites(mutation, Path(folder)), mutation.backend)
            results = _sample(mutant, suites.op(mutation.op), cases, oracles, layouts=False)
            found.append(next((result for _, result in results if result["status"] == "failed"), None))
    return found


def _run_sample(install, names, ops, layouts):
    install()
    suites, oracles = Suites(), RecentOracles()
    backends = [WithGraphs(suites, name) for name in names]
    covered = sorted(
        {op for each in backends for op in each.kernels if not isinstance(suites.op(op), GroupOp)}
    )
    report = Report([], [])
    for name in ops or covered:
        cases = _cases(suites, name, "standard" if layouts else "smoke")
        for backend in (each for each in backends if name in each.kernels):
            report.kernels.append((backend.name, name))
            run = {"versions": {}, "device": "cuda", "device_name": backend.session.device_name}
            known = KnownFailures(suites, backend.name).in_force(run, {name: backend.name})[name]
            for case, result in _sample(backend, suites.op(name), cases, oracles, layouts):
                apply_known_failures(known, case, result)
                report.results.append(result)
    return report
