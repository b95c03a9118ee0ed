"""What the recipient of a bug report must have before its rerun command works."""

from __future__ import annotations

from itertools import pairwise

from kconform.reports.results_file import ResultsFile
from kconform.reports.rows import CaseSummary, Row
from kconform.text import listed

_PATHS = "The command has the sender's paths: change them to where your copies are."
_SCRIPT = "Or the sender can add --script bug.py to the command, and send that one file."


def rerun_needs(source: ResultsFile, row: Row, case: CaseSummary) -> str:
    """Some sentences."""
    if source.is_watch and not row.saved:
        return "This call's inputs were not saved, so the command cannot run it. Watch the model again."
    files = _files(source, case)
    release = f"kconform {source.kconform} or later" if source.kconform else "kconform"
    libraries = [f"the libraries that {source.backend} calls"] if _given(source, "--backend") else []
    needs = [release, *libraries, *_devices(source, case), *files]
    sentences = [f"It needs {listed(needs, limit=len(needs))}."]
    if files:
        sentences += [_PATHS, _SCRIPT]
    return " ".join(sentences + _placement(source, row, case))


def _given(source: ResultsFile, option: str) -> list[str]:
    return [value for name, value in pairwise(source.rerun_words) if name == option]


def _ranks(case: CaseSummary) -> int:
    return ranks if isinstance(ranks := case.shapes.get("ranks"), int) else 1


def _files(source: ResultsFile, case: CaseSummary) -> list[str]:
    """Those that do not come with kconform."""
    files = [f"the backend file {file}" for file in _given(source, "--backend") if file.endswith(".py")]
    files += [f"the private suite {folder}" for folder in _given(source, "--suite")]
    paths = listed(_given(source, "--cases"), "or")
    if source.is_watch:
        files.append(f"this call's saved inputs in {paths} (they hold real weights and prompts)")
    elif paths and "tolerance" in case.extras:
        # The id spells out all the rest of a case.
        files.append(f"the case's own tolerance from {paths}")
    return files


def _devices(source: ResultsFile, case: CaseSummary) -> list[str]:
    kind, ranks = source.device.partition(":")[0], _ranks(case)
    if kind in ("", "cpu"):
        return []
    return [f"{ranks} {kind} devices" if ranks > 1 else f"one {kind} device"]


def _placement(source: ResultsFile, row: Row, case: CaseSummary) -> list[str]:
    """Where the command would not run the case as the run did, or not on every machine."""
    sentences = []
    if source.is_watch and not _given(source, "--backend"):
        sentences.append("If the script chose its own kernels, choose them in a backend, and add --backend.")
    first = next(iter(_given(source, "--device")), "").partition(",")[0]
    if row.ran_on and row.ran_on != first:
        sentences.append(f"The case ran on {row.ran_on}: to use the same one, put it first in --device.")
    elif first.partition(":")[2] not in ("", "0"):
        sentences.append(f"If you have no {first}, change --device.")
    if "hosts" in source.options and _ranks(case) > 1:
        sentences.append(
            f"The run spanned {source.options['hosts']} hosts, and this command keeps to one."
            " To span them, start `kconform run --case ID` with torchrun."
        )
    return sentences
