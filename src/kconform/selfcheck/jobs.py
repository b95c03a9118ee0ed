"""Spreading a selfcheck over processes: one job for each op and dtype."""

from __future__ import annotations

import gc
import multiprocessing
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from pathlib import Path

import torch

from kconform.contract.case import Case
from kconform.errors import InputError
from kconform.progress import Progress
from kconform.selfcheck.catalogue import KnownKernel
from kconform.selfcheck.loading import load_known_kernels
from kconform.selfcheck.scores import Score
from kconform.selfcheck.scoring import Effort, score_cases
from kconform.suite.discovery import Suites
from kconform.text import count
from kconform.worker.lifetime import die_with_parent


def run_jobs(suites: Suites, cases: Sequence[Case], effort: Effort, processes: int) -> list[Score]:
    """Each job's score. Its progress goes to standard error."""
    groups: dict[tuple[str, str], list[Case]] = {}
    for case in cases:
        groups.setdefault((case.op, case.dtype), []).append(case)
    private = tuple(suites.private)
    # The jobs run in copies of this process, where torch would hang if it used more threads.
    torch.set_num_threads(1)
    # Here first, so that a bad file is reported once, and before any work.
    _loaded(private)
    gc.freeze()
    scores: list[Score] = []

    def status() -> tuple[float, str]:
        done = list(scores)
        missed, alarms = sum(len(each.missed) for each in done), sum(len(each.false_alarms) for each in done)
        words = f"{len(done)}/{len(groups)} ops and dtypes, {missed} missed, {count(alarms, 'false alarm')}"
        return sum(each.cases for each in done) / len(cases), words

    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(min(processes, len(groups)), context, die_with_parent)
    try:
        longest_first = sorted(groups.values(), key=len, reverse=True)
        futures = [pool.submit(_job, private, group, effort) for group in longest_first]
        with Progress(status, sys.stderr):
            for future in as_completed(futures):
                scores.append(future.result())
    except BrokenProcessPool:
        raise InputError("a process died: it ran out of memory, or a selfcheck/ kernel crashed it") from None
    finally:
        pool.shutdown(cancel_futures=True)
    return scores


@cache
def _loaded(private: tuple[Path, ...]) -> tuple[Suites, list[KnownKernel]]:
    suites = Suites(private)
    return suites, load_known_kernels(suites)


def _job(private: tuple[Path, ...], cases: list[Case], effort: Effort) -> Score:
    with warnings.catch_warnings():
        # Faults overflow and divide by zero on purpose.
        warnings.simplefilter("ignore")
        return score_cases(*_loaded(private), cases, effort)
