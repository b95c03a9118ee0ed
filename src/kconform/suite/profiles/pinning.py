"""Computing a profile's pins."""

from __future__ import annotations

from collections.abc import Callable

import torch

from kconform.contract.case import Case
from kconform.contract.inputs import CaseInputs, hash_tensors
from kconform.contract.share import share_of
from kconform.suite.discovery import Suites
from kconform.suite.profiles.definition import Definition
from kconform.suite.profiles.pins import INPUT_DIGITS, Pin, hash_lines
from kconform.suite.profiles.profile import cases_by_pin
from kconform.verdict.evaluation import Evaluation
from kconform.verdict.truth import signatures_of, upstream_for

Progress = Callable[[int, int], None]
"""Gets how many cases are done, and of how many."""


def compute_pins(suites: Suites, definition: Definition, progress: Progress) -> dict[str, Pin]:
    entries = list(definition.entries(suites))
    definition.check_parts(entries)
    cases, groups = cases_by_pin(suites, definition, entries)
    hashes: dict[str, str] = {}
    for done, case in enumerate(cases):
        progress(done, len(cases))
        if case.inputs_key not in hashes:
            hashes[case.inputs_key] = inputs_hash(suites, case)[:INPUT_DIGITS]
    return {
        name: Pin(hash_lines(case.id for case in group), tuple(hashes[case.inputs_key] for case in group))
        for name, group in groups.items()
    }


def inputs_hash(suites: Suites, case: Case) -> str:
    """As a result states it, without the cost of the expected values and their limits."""
    inputs = CaseInputs(*share_of(suites.op(case.op), case, 0))
    upstream = {}
    if inputs.differentiated:
        # Only the outputs' shapes are needed, and float32 is enough for those.
        outputs = Evaluation(inputs.op, inputs.arguments, inputs.differentiated, torch.float32).outputs
        upstream = upstream_for(inputs, signatures_of(inputs, outputs))
    return hash_tensors(upstream, hash_tensors(inputs.arguments))
