"""Running a case in one step of pytest's, not three, and starting the next before this one is recorded.

Plugins count on the set-up and the teardown, and may skip a case or stop the run. So `kconform run`
loads this only when it is given no arguments for pytest.
"""

from __future__ import annotations

import pytest

from kconform.plugin.collection import CaseItem, fill_report


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: CaseItem, nextitem: CaseItem | None) -> bool:
    hook, location = item.config.hook, item.location
    hook.pytest_runtest_logstart(nodeid=item.nodeid, location=location)

    def run() -> None:
        item.runtest()
        if nextitem:
            nextitem.run.begin(nextitem.case)

    call = pytest.CallInfo.from_call(run, "call", reraise=(KeyboardInterrupt, pytest.exit.Exception))
    if item.result:
        report = pytest.TestReport(item.nodeid, location, {}, "passed", None, "call", duration=call.duration)
        fill_report(report, item)
    else:
        report = pytest.TestReport.from_item_and_call(item, call)
    hook.pytest_runtest_logreport(report=report)
    return True
