"""The shipped cases catch real bugs, and pass the releases that fix them."""

import re
from collections import defaultdict
from fnmatch import fnmatchcase

import pytest
from library_runs import PINNED_APART, each_as, run_backend, with_status

from workspace import CHECKOUT

pytestmark = pytest.mark.libraries

_COMMAND = re.compile(r"`(?:PYTHONPATH=\.venv/releases/(\S+) )?kconform run --backend (\w+) --case '(\S+)'`")
_FIXED_IN = {"torchembed-0.3.0": "torchembed-0.3.1", "onnxruntime-1.23.2": None}


def _documented():
    """The page's case patterns, by release and backend, so that each library starts once."""
    page = (CHECKOUT / "docs/bugs.md").read_text(encoding="utf-8")
    commands = _COMMAND.findall(page)
    assert len(commands) == page.count("kconform run") > 0
    patterns = defaultdict(list)
    for release, backend, pattern in commands:
        patterns[release, backend].append(pattern)
    return [pytest.param(*key, value, id=key[0] or key[1]) for key, value in patterns.items()]


@pytest.mark.parametrize(("release", "backend", "patterns"), _documented())
def test_each_documented_command_shows_its_bug(workspace, release, backend, patterns):
    cases = each_as("--case", patterns)
    is_earlier = release != PINNED_APART.get(backend, "")
    _, results = run_backend(workspace, backend, *cases, release=release, code=1 if is_earlier else 0)
    shown = with_status(results, "failed" if is_earlier else "xfailed")
    for pattern in patterns:
        assert any(fnmatchcase(case, pattern) for case in shown), f"{pattern} shows nothing"
    if is_earlier:
        assert {each["check"] for each in shown.values()} <= {"values", "gradients"}
        _, fixed = run_backend(workspace, backend, *cases, release=_FIXED_IN[release])
        assert shown.keys() <= with_status(fixed, "passed").keys()


def test_the_smoke_cases_fail_torchembed_0_3_0_on_gradients_and_pass_0_3_1(workspace):
    smoke = ("torchembed", "--level", "smoke", "--op", "rope")
    header, wrong = run_backend(workspace, *smoke, release="torchembed-0.3.0", code=1)
    assert header["versions"]["torchembed"] == "0.3.0"
    failed = with_status(wrong, "failed")
    assert {each["check"] for each in failed.values()} == {"gradients"}

    header, fixed = run_backend(workspace, *smoke, release="torchembed-0.3.1")
    assert header["versions"]["torchembed"] == "0.3.1"
    assert with_status(fixed, "passed").keys() == failed.keys()


def test_deepspeed_inherits_the_bug_of_the_installed_torchembed(workspace):
    case = ("--case", "rope-deepspeed_gradients-*")
    _, results = run_backend(workspace, "deepspeed", *case, release="torchembed-0.3.0", code=1)
    assert {each["check"] for each in results.values()} == {"gradients"}
