"""Spreading a selfcheck over processes: one job for each op and dtype."""

from __future__ import annotations

import multiprocessing
import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from pathlib import Path

import torch

from kconform.contract.case import Case
from kconform.errors import InputError
from kconform.selfcheck.catalogue import KnownKernel
from kconform.selfcheck.loading import load_known_kernels
from kconform.selfcheck.scores import Score
from kconform.selfcheck.scoring import Effort, score_cases
from kconform.suite.discovery import Suites
from kconform.worker.process import MALLOC_TUNING


def run_jobs(suites: Suites, cases: Sequence[Case], effort: Effort, processes: int) -> Iterator[Score]:
    """Each job's score, as it ends."""
    groups: dict[tuple[str, str], list[Case]] = {}
    for case in cases:
        groups.setdefault((case.op, case.dtype), []).append(case)
    private = tuple(suites.private)
    # Here first, so that a bad file is reported once, and before any work.
    _loaded(private)
    os.environ.setdefault("GLIBC_TUNABLES", MALLOC_TUNING)
    pool = ProcessPoolExecutor(min(processes, len(groups)), multiprocessing.get_context("spawn"))
    try:
        longest_first = sorted(groups.values(), key=len, reverse=True)
        futures = [pool.submit(_job, private, group, effort) for group in longest_first]
        yield from (future.result() for future in as_completed(futures))
    except BrokenProcessPool:
        raise InputError("a process died: it ran out of memory, or a selfcheck/ kernel crashed it") from None
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _loaded(private: tuple[Path, ...]) -> tuple[Suites, list[KnownKernel]]:
    suites = Suites(private)
    return suites, load_known_kernels(suites)


def _job(private: tuple[Path, ...], cases: list[Case], effort: Effort) -> Score:
    torch.set_num_threads(1)
    with warnings.catch_warnings():
        # Faults overflow and divide by zero on purpose.
        warnings.simplefilter("ignore")
        return score_cases(*_loaded(private), cases, effort)
