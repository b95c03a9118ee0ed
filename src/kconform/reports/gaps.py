"""Finds where the results files of one column do not add up to whole runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

from kconform.reports.results_file import ResultsFile, split
from kconform.text import clean, listed

# Sharding deals out each op's cases. Two of N shards with this many times N cases have an op in common.
_CASES_TO_SHARE_AN_OP = 5


def misfits(files: list[ResultsFile]) -> Iterator[str]:
    """A sentence for each missing shard, foreign shard and damaged file."""
    runs = split(files, lambda file: (file.shards, file.suite_hash, file.whole_selection_hash or file.level))
    sharded = [run for run in runs if run[0].shards > 1]
    for run in sharded:
        present = {file.shard for file in run}
        if missing := [f"{i}/{run[0].shards}" for i in range(1, run[0].shards + 1) if i not in present]:
            which = f"shard {missing[0]} is" if len(missing) == 1 else f"shards {listed(missing)} are"
            whose = f" from the run in {run[0].title}; the other shards are of another selection or suite"
            yield f"{which} missing{whose if len(sharded) > 1 else ''}."
        elif cause := _mismatch(run):
            yield f"its shards are not of one selection: {cause}."
    for file in files:
        if cause := file.damage():
            yield f"{file.title} {cause}."


def absent_cases(files: list[ResultsFile]) -> int:
    """How many cases were planned and have no line at all."""
    return sum(
        max((tries[0].planned or 0) - len(set().union(*(file.cases for file in tries))), 0)
        for tries in split(cut_short(files), lambda file: file.selection_hash or file.path)
    )


def cut_short(files: list[ResultsFile]) -> list[ResultsFile]:
    """Runs that did not finish, unless another run finished the same cases."""
    finished = {file.selection_hash for file in files if not file.cut_short} - {""}
    return [file for file in files if file.cut_short and file.selection_hash not in finished]


def _mismatch(shards: list[ResultsFile]) -> str:
    """What the cases themselves show. Not every file names the selection that was split."""
    distinct = list({(file.shard, file.selection_hash): file for file in shards}.values())
    copies = set(Counter(file.shard for file in distinct).values())
    if copies != {1}:
        return "some shards were run for more selections than others" if len(copies) > 1 else ""
    for one, other in combinations(distinct, 2):
        if shared := one.cases.keys() & other.cases.keys():
            return f"{one.title} and {other.title} both hold {clean(min(shared))}"
        large = min(len(one.cases), len(other.cases)) >= _CASES_TO_SHARE_AN_OP * one.shards
        if large and not (
            one.whole_selection_hash or one.cut_short or other.cut_short or one.ops & other.ops
        ):
            return f"{one.title} and {other.title} have no op in common"
    return ""
