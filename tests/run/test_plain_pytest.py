"""pytest's own ways to choose and report tests, in a project that loads the plugin as ours does."""

import shutil
from xml.etree import ElementTree

import pytest
from toy_suite import install, statuses

from workspace import CHECKOUT

OPTIONS = ("--suite", "toy", "--backend", "unruly")
PASSING, WRONG = "gate-c0-float32", "gate-c1-float32-trick:wrong"


@pytest.fixture
def project(workspace):
    install(workspace, ["none", "wrong", "segfault", "refuse", "none"])
    shutil.copy(CHECKOUT / "conftest.py", workspace.root)
    workspace.write("pytest.ini", "[pytest]\n")
    return workspace


def test_junitxml_and_last_failed(project):
    first = project.pytest(*OPTIONS, "toy/cases", "--junitxml=own.xml", "-rs", "--out=first")
    first.expect(1, "2 failed, 2 passed, 1 skipped", "not on this chip", "SIGSEGV", "unruly.py")
    suite = ElementTree.parse(project.root / "own.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["5", "2", "1"]

    project.pytest(*OPTIONS, "toy/cases", "--lf", "-x", "--out=second").expect(1, "1 failed, 3 deselected")
    assert statuses(project, "second/unruly.jsonl") == ["failed", "not_run"]


def test_node_ids_beside_whole_files_and_ordinary_tests(project):
    install(project, ["none", "none"], op="twin")
    project.write("test_own.py", "def test_own():\n    assert 1 + 1 == 2\n")
    node = f"toy/cases/gate.yaml::{PASSING}[unruly]"
    project.pytest("--suite", "toy", node, "toy/cases/twin.yaml", "test_own.py").expect(0, "4 passed")
    [file] = project.root.glob("reports/*/unruly.jsonl")
    assert list(project.results(file)) == [PASSING, "twin-c0-float32", "twin-c1-float32"]


def test_a_node_id_may_be_longer_than_a_files_name(project):
    node = f"toy/cases/gate.yaml::gate-{'long' * 70}-float32[unruly]"
    project.kconform("run", "--suite", "toy", node).expect(2, "no case at level full has the id")


def test_the_checkout_takes_options_whose_values_lie_outside_it(project):
    toy = project.root / "toy"
    arguments = ("--suite", toy, "--backend", "tame", "--op", "gate", "-k", "c0 or wrong")
    listed = project.pytest(*arguments, "--collect-only", "-q", "-pno:cacheprovider", cwd=CHECKOUT)
    listed.expect(0, f"gate.yaml::{PASSING}[tame]", f"gate.yaml::{WRONG}[tame]", "2/5 tests collected")


@pytest.mark.parametrize("folder", ["", "cases"])
def test_pytest_dot_in_the_checkout_collects_the_cases(workspace, folder):
    arguments = (".", "--level", "smoke", "--collect-only", "-q", "-pno:cacheprovider")
    listed = workspace.pytest(*arguments, cwd=CHECKOUT / folder).expect(0, "cases/ffn.yaml::ffn-", "[cpu]")
    assert ".py::" not in listed.text


def test_ordinary_tests_run_without_torch_or_reports(project):
    project.write("tests/test_own.py", "import sys\ndef test_own():\n    assert 'torch' not in sys.modules\n")
    project.pytest("tests").expect(0, "1 passed")
    project.pytest(cwd=project.root / "tests").expect(0, "1 passed")
    project.pytest().expect(0, "1 passed", "no cases are run")
    assert not list(project.root.rglob("reports"))


def test_options_that_select_nothing_are_an_error(project):
    project.write("test_own.py", "def test_own():\n    assert 1 + 1 == 2\n")
    project.pytest("test_own.py", "--backend", "mine", "--op=gate").expect(
        4, "--backend and --op would select"
    )
    project.pytest(*OPTIONS, "--op=gate").expect(
        1, "kconform: 5 cases of gate, from the whole suite at level"
    )


def test_another_projects_pytest_is_left_alone(workspace):
    workspace.env["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "1"
    workspace.write("cases/theirs.yaml", "not: ours")
    workspace.write("conftest.py", "def pytest_addoption(parser):\n    parser.addoption('--backend')\n")
    workspace.write(
        "test_theirs.py",
        """
        import os, sys
        def test_theirs(pytestconfig):
            assert pytestconfig.getoption("--backend") == "theirs"
            assert "kconform" not in sys.modules and os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] == "1"
        """,
    )
    workspace.pytest("--backend=theirs").expect(0, "1 passed")


@pytest.mark.parametrize("conftest", ["conftest.py", "tests/conftest.py", "tests/deep/conftest.py"])
def test_a_project_keeps_its_own_options(project, conftest):
    own = "def pytest_addoption(parser):\n    parser.addoption('--seed', default='theirs')\n"
    project.write(conftest, f"pytest_plugins = ['kconform.plugin']\n{own}" if "/" not in conftest else own)
    project.write(
        "tests/deep/test_own.py", "def test_own(pytestconfig):\n    print(pytestconfig.option.seed)\n"
    )
    project.pytest("-s").expect(0, "theirs", "1 passed")
    project.pytest("-s", "tests/deep", "--seed", "abc").expect(0, "abc", "1 passed")


def test_a_name_that_the_project_has_not_taken_is_kconforms(project):
    project.write("own.py", "def pytest_addoption(parser):\n    parser.addoption('--seed')\n")
    given = ("--seed=abc", "--kconform-seed", "7", "--require-all", "--out=out")
    project.pytest("-p", "own", *OPTIONS, "toy/cases", "-k", "c3", *given).expect(1, "1 failed")
    assert project.header("out/unruly.jsonl")["seed"] == 7


def test_the_timeout_option_is_shared_with_pytest_timeout(project):
    install(project, ["hang", "none"])
    project.write(
        "timeout.py",
        """
        def pytest_addoption(parser):
            parser.addoption("--timeout", type=float)
        def pytest_sessionstart(session):
            assert not session.config.option.timeout
        """,
    )
    project.pytest("-p", "timeout", *OPTIONS, "toy/cases", "--timeout=2").expect(1, "within 2 s", "1 passed")


def test_a_bad_file_gets_the_same_words_everywhere(project):
    project.write("bad.yaml", "op: gate\ncases:\n  - shapes: {widht: 3}\n")
    words = "bad.yaml:3: shapes of gate: unknown size 'widht'; did you mean 'width'?"
    project.pytest(*OPTIONS, "bad.yaml").expect(4, words)
    project.kconform("run", *OPTIONS, "bad.yaml").expect(2, words)
    project.kconform("validate", "--suite", "toy", "bad.yaml").expect(2, words)
    assert not (project.root / "reports").exists()
