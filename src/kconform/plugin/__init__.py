"""The pytest plugin. Only a run that asks for it by name, in -p or a conftest.py, gets it."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from kconform.errors import InputError
from kconform.plugin.options import add_options, read_invocation, take_free_names
from kconform.worker.hosts.torchrun import current_job


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    add_options(parser, pluginmanager.has_plugin("timeout"))


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None]:
    yield
    take_free_names(parser, args)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if (job := current_job()) is None or job.is_first:
        return None
    from kconform.plugin.hosts import assist_first_host

    return assist_first_host(config, job)


def pytest_report_header(config: pytest.Config) -> str | None:
    if config.pluginmanager.has_plugin("kconform-collection"):
        return None
    return "kconform: no cases are run. To run some, give a case file, --backend, --op or --level."


def pytest_configure(config: pytest.Config) -> None:
    try:
        if (invocation := read_invocation(config)) is None:
            return
        from kconform.plugin.start import start_run

        start_run(config, invocation)
    except InputError as error:
        raise pytest.UsageError(str(error)) from None
