"""Keeping memory flat: pytest holds every item and report to the end of a run."""

from __future__ import annotations

import gc
from collections.abc import Generator
from typing import Any

import pytest

from kconform.plugin.collection import CaseItem

# The letters of -r that list each kind of report in the closing summary.
_LISTED_BY = {"passed": "pP", "skipped": "s", "xfailed": "x", "failed": "f"}


class MemoryTrimmer:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._spent: tuple[pytest.Stash, dict[str, Any], set[str]] = pytest.Stash(), {}, set()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        # Garbage collection has been off while the cases were collected.
        gc.freeze()
        gc.enable()
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        outcome = yield
        if isinstance(item, CaseItem):
            # What this frees pays for the ids that pytest notes as each test ends.
            item.stash, item.keywords, item.extra_keyword_matches = self._spent
        return outcome

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        yield
        reporter: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        if not reporter or self._config.option.durations is not None or ".py::" in report.nodeid:
            return
        for kind, reports in reporter.stats.items():
            if reports and reports[-1] is report:
                if not kind:
                    reports.pop()
                elif not self._will_be_shown(kind, reporter.reportchars):
                    # It only has to be counted.
                    reports[-1] = reports[0]

    def _will_be_shown(self, kind: str, letters: str) -> bool:
        if kind not in _LISTED_BY or set(_LISTED_BY[kind]) & set(letters):
            return True
        return kind == "failed" and self._config.option.tbstyle != "no"
