"""Finds where the results files of one column do not add up to whole runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

from kconform.reports.results_file import ResultsFile, split
from kconform.results.store import selection_hash
from kconform.text import clean, listed

# Sharding deals out each op's cases. Two of N shards with this many times N cases have an op in common.
_CASES_TO_SHARE_AN_OP = 5


def misfits(files: list[ResultsFile]) -> Iterator[str]:
    """A sentence for each missing shard, foreign shard and damaged file."""
    runs = split(files, lambda file: (file.shards, file.suite_hash, file.whole_selection_hash or file.level))
    sharded = [run for run in runs if run[0].shards > 1 and not _is_redone(run[0], files, whole=True)]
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


def cut_short(files: list[ResultsFile], finished: set[str]) -> tuple[list[str], int]:
    """A sentence for each run that stopped early and that no other made good; how many cases have no line.

    `finished` are the cases that any of the files finished.
    """
    sentences, absent = [], 0
    stopped = [file for file in files if file.cut_short and not _is_redone(file, files)]
    for tries in split(stopped, lambda file: file.selection_hash or file.path):
        best = max(tries, key=lambda file: file.finished)
        planned, named = best.planned or 0, _named_cases(tries, files)
        if (done := len(named & finished)) >= planned:
            continue
        absent += max(planned - len(named), 0)
        said = f"the run in {best.title} was cut short, after {best.finished:,} of {planned:,} cases."
        if done > best.finished:
            said += f" Other runs finished {done - best.finished:,} more, which leaves {planned - done:,}."
        if len(named) < planned and finished - named:
            said += " It does not name the rest, so other runs may hold some. Finish it with --resume."
        sentences.append(said)
    return sentences, absent


def _is_redone(file: ResultsFile, files: list[ResultsFile], whole: bool = False) -> bool:
    """Whether a finished run holds all that the file planned, or with `whole` all that its shards did."""
    hashes = {file.whole_selection_hash, "" if whole else file.selection_hash} - {""}
    return any(
        other.selection_hash in hashes or _is_all_of_the_level(other, file)
        for other in files
        if other.planned and not other.cut_short
    )


def _is_all_of_the_level(run: ResultsFile, part: ResultsFile) -> bool:
    """Whether `run` took every case of the level and suite that `part` chose from."""
    own_cases = any(key in file.header for file in (run, part) for key in ("search", "watch", "profile"))
    alike = (run.suite_hash, run.level) == (part.suite_hash, part.level)
    is_whole = run.selection == "" and run.shards == 1 and (run.planned or 0) >= (part.planned or 0)
    return is_whole and alike and not own_cases and part.cases.keys() <= run.cases.keys()


def _named_cases(tries: list[ResultsFile], files: list[ResultsFile]) -> set[str]:
    """Those of a plan that are known. A killed run names only the cases that it reached."""
    named = set().union(*(file.cases for file in tries))
    if len(named) >= (tries[0].planned or 0):
        return named
    # The plan's hash shows whether other files hold exactly the rest.
    guesses = (named.union(*(file.cases for file in some)) for some in (files, *([file] for file in files)))
    return next((guess for guess in guesses if selection_hash(guess) == tries[0].selection_hash), named)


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
