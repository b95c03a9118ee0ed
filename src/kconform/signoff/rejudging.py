"""What the verifier computes for itself: the inputs of a seed, and the verdict on the stored outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from kconform.backend import REDUCED_MODES
from kconform.checks.copies import Copies
from kconform.checks.stored import draw_name, stored_part
from kconform.contract.case import Case
from kconform.contract.layouts import GRADIENT
from kconform.contract.share import share_of
from kconform.reports.rows import texts_of
from kconform.results.records import Result
from kconform.results.stored import digest_of
from kconform.signoff.case_rules import CONTRADICTED, OTHER_INPUTS
from kconform.signoff.decision import Decision
from kconform.signoff.package import is_whole_pass
from kconform.signoff.refusal import DAMAGED_OUTPUTS, Refusal, of_cases
from kconform.suite.profiles.pinning import inputs_hash
from kconform.verdict.interface import CaseError, Tensors
from kconform.verdict.oracle import LocalOracle

_MOST_FILE_BYTES = 100_000_000

Progress = Callable[[int, int], None]
"""Gets how many cases are done, and of how many."""


class Damaged(Exception):
    """A file that is not what a run stored."""


class Rejudging:
    def __init__(self, decision: Decision) -> None:
        self._decision, self._claim = decision, decision.claim
        self._hashes: dict[str, str] = {}
        self.judged: list[Case] = []

    def refusals(self, progress: Progress) -> list[Refusal]:
        passes = list(filter(is_whole_pass, self._decision.results.values()))
        causes: dict[str, dict[str, str]] = {}
        for done, result in enumerate(passes):
            progress(done, len(passes))
            for kind, cause in self._objections(self._claim.requirements[result["case"]].case, result):
                causes.setdefault(kind, {}).setdefault(result["case"], cause)
        return [of_cases(kind, each) for kind, each in causes.items()]

    def _objections(self, case: Case, result: Result) -> Iterator[tuple[str, str]]:
        if case.run_seed is not None:
            if case.inputs_key not in self._hashes:
                self._hashes[case.inputs_key] = inputs_hash(self._claim.suites, case)
            if result.get("inputs_hash") != self._hashes[case.inputs_key]:
                yield OTHER_INPUTS, f"its inputs_hash is not that of the seed {case.run_seed}"
        op, digests = self._claim.suites.op(case.op), result.get("stored")
        ranks = op.group_size(case.shapes)
        if not case.stored_bytes or not isinstance(digests, list) or len(digests) != (ranks or 1):
            return
        self.judged.append(case)
        reduced = tuple(mode for mode in REDUCED_MODES if mode in texts_of(result.get("reduced")))
        for rank, digest in enumerate(digests):
            if not (path := self._decision.submission.stored_file(case.op, digest)):
                continue
            try:
                oracle = LocalOracle(*share_of(op, case, rank)).allowing(reduced)
                if failure := judge_stored(oracle, case, _read(path)):
                    yield "stored outputs fail when judged again", f"on rank {rank}, " * bool(ranks) + failure
                elif digest_of(path.read_bytes()) != digest:
                    raise Damaged("it was changed after the run")
            except Damaged as error:
                yield DAMAGED_OUTPUTS, f"{path.name}: {error}"
            except CaseError as error:
                yield CONTRADICTED, f"its status is passed, but no kernel can be judged on it: {error}"


def _read(path: Path) -> Tensors:
    try:
        if path.stat().st_size > _MOST_FILE_BYTES:
            raise Damaged(f"it is larger than the limit of {_MOST_FILE_BYTES // 10**6} MB")
        return load_file(path)
    except (OSError, SafetensorError, RuntimeError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise Damaged(f"it cannot be read: {error}") from None


def judge_stored(oracle: LocalOracle, case: Case, stored: Tensors) -> str | None:
    """What is wrong with one rank's stored outputs, if anything is. Raises Damaged."""
    op, signatures = oracle.inputs.op, oracle.truth.signatures
    draws = op.own_judge.draws if op.own_judge else 0

    def restored(name: str, draw: int = 0) -> torch.Tensor:
        return _restored(oracle, case, name, stored, draw)

    results: dict[str, torch.Tensor | None] = {name: restored(name) for name in signatures}
    for operand in oracle.inputs.differentiated:
        # A weight's gradient sums over all copies, so no run judges it.
        if case.copies == 1 or operand in op.rowwise:
            name = GRADIENT + operand
            results[name] = restored(name) if name in stored else None
    further = [{name: restored(name, draw) for name in signatures} for draw in range(1, draws)]
    try:
        failed = oracle.assess(results, further, figures=False).failed
    except (RuntimeError, ValueError, IndexError, OverflowError) as error:
        return f"they cannot be judged: {error}"
    return failed[0]["message"] if failed else None


def _restored(oracle: LocalOracle, case: Case, name: str, stored: Tensors, draw: int) -> torch.Tensor:
    """A result as the kernel returned it. Where only a part is stored, the rest is taken to be right."""
    inputs, signatures = oracle.inputs, oracle.truth.signatures
    if (values := stored.get(key := draw_name(name, draw) if draw else name)) is None:
        raise Damaged(f"it lacks {key}")
    if signature := signatures.get(name):
        # To a random op's judge, the copies are further draws.
        copies = Copies(case.copies if inputs.op.own_judge and inputs.op.own_judge.draws else 1)
        shape, dtype = torch.Size(copies.output_shape(signature.shape)), signature.dtype
        dtype = values.dtype if signature.any_integer and "int" in str(values.dtype) else dtype
    else:
        shape, dtype = oracle.expected[name].shape, inputs.dtype_of_result(name)
    real_shape, real_dtype = (
        (torch.Size([*shape, 2]), dtype.to_real()) if dtype.is_complex else (shape, dtype)
    )
    part = stored_part(case, inputs, signatures, name, real_shape.numel())
    wanted = [len(range(real_shape.numel())[part])] if part else list(real_shape)
    if (list(values.shape), values.dtype) != (wanted, real_dtype):
        raise Damaged(f"{key} must be {real_dtype} {wanted}, and is {values.dtype} {list(values.shape)}")
    if part:
        whole = oracle.expected[name].to(real_dtype, copy=True)
        whole.view(-1)[part] = values
        values = whole
    return torch.view_as_complex(values) if dtype.is_complex else values
