"""Which cases of a claim have their outputs stored. The run and the verifier each work it out."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from kconform.checks.stored import is_stored_whole
from kconform.contract.inputs import CaseInputs, operands_among
from kconform.contract.op import Op
from kconform.contract.share import share_of
from kconform.signoff.waivers import most_waived
from kconform.suite.discovery import Suites
from kconform.suite.profiles import Requirement

# These numbers are part of the format: with others, a verifier would look for other files.
_CASES_OF_EACH_OP = 8
_ALL_BYTES = 40_000_000
_MOST_FILE_BYTES = 1_000_000
# In elements of the inputs. Larger cases make a verifier wait, or cannot be stored whole.
_MODEST = 1 << 22
_MODEST_IF_STORED_WHOLE = 1 << 17


def choose_sample(suites: Suites, requirements: Iterable[Requirement], seed: int | None) -> dict[str, int]:
    """The ids, each with the bytes that one rank's outputs may take."""
    by_op = defaultdict(list)
    for requirement in requirements:
        by_op[requirement.case.op].append(requirement)
    chosen = [each.case for op, listed in by_op.items() for each in _of_op(suites.op(op), listed, seed)]
    files = sum(suites.op(case.op).group_size(case.shapes) or 1 for case in chosen)
    return {case.id: min(_MOST_FILE_BYTES, _ALL_BYTES // files) for case in chosen}


def _of_op(op: Op, requirements: Sequence[Requirement], seed: int | None) -> list[Requirement]:
    shuffled = sorted(
        requirements, key=lambda each: hashlib.sha256(f"{seed} {each.case.id}".encode()).digest()
    )
    modest = _MODEST_IF_STORED_WHOLE if is_stored_whole(op) else _MODEST

    @cache
    def drawback(position: int) -> tuple[bool, int]:
        """Empty outputs prove nothing, and large ones cost much."""
        case = shuffled[position].case
        inputs = CaseInputs(*share_of(op, case, 0))
        is_empty = not all(each.elements for each in operands_among(inputs.described).values())
        return is_empty, max(0, case.cost(inputs.footprint) - modest)

    def best(positions: Sequence[int]) -> int:
        without_drawback = (position for position in positions if not any(drawback(position)))
        return min(positions, key=drawback) if (first := next(without_drawback, None)) is None else first

    kinds = defaultdict(list)
    for position, each in enumerate(shuffled):
        kinds[each.parts, each.case.backward].append(position)
    chosen = set(map(best, kinds.values()))
    # So many that waivers cannot cover them.
    while len(chosen) < min(len(shuffled), _CASES_OF_EACH_OP + most_waived(len(shuffled))):
        chosen.add(best([position for position in range(len(shuffled)) if position not in chosen]))
    return [shuffled[position] for position in sorted(chosen)]
