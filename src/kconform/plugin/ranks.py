"""Scheduling the cases across ranks, so that each group starts once and has its devices to itself."""

from __future__ import annotations

import fcntl
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from kconform.plugin.collection import CaseItem, Collection
from kconform.worker.ranks.group import shared_file

_LOCK = "kconform_devices_lock"


def _group_size(item: pytest.Item) -> int:
    if not isinstance(item, CaseItem):
        return 0
    return item.run.request.suites.op(item.case.op).group_size(item.case.shapes)


def _has_a_group_on_devices(item: pytest.Item) -> bool:
    return isinstance(item, CaseItem) and bool(_group_size(item) and item.run.runner.info.get("device_count"))


class RankScheduling:
    def __init__(self, config: pytest.Config, collection: Collection) -> None:
        self._collection = collection
        self._resources = ExitStack()
        config.add_cleanup(self._resources.close)
        self._lock: str | None = getattr(config, "workerinput", {}).get(_LOCK)
        self._shared_lock: str | None = None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        backends = list(self._collection.runs)

        def turn(item: pytest.Item) -> tuple[int, ...]:
            size = _group_size(item)
            return (backends.index(item.run.backend), size) if isinstance(item, CaseItem) and size else ()

        items.sort(key=turn)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if node.gateway.spec.popen:
            self._shared_lock = self._shared_lock or self._resources.enter_context(shared_file())
            node.workerinput[_LOCK] = self._shared_lock

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Under xdist, one process at a time has groups on the devices. Its turn lasts until it ends."""
        if self._lock and _has_a_group_on_devices(item):
            fcntl.flock(self._resources.enter_context(open(self._lock, "a")), fcntl.LOCK_EX)  # noqa: SIM115
            self._resources.callback(self._collection.close)
            self._lock = None
        return (yield)
