"""kconform installed outside the checkout. pip uses no index: the new environment borrows our packages."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from workspace import CHECKOUT

pytestmark = pytest.mark.slow
_OFFLINE = (
    "--no-index",
    "--no-deps",
    "--no-build-isolation",
    "--no-cache-dir",
    "--disable-pip-version-check",
)


def call(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """The tracked files as they are now, committed in a repository of their own."""
    folder = tmp_path / "repository"
    for name in call("git", "ls-files", "-z", cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Copy"]):
        call("git", *identity, *arguments, cwd=folder)
    return folder


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_the_standard_suite_from_anywhere(tmp_path, repository, way):
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python = tmp_path / "env/bin/python"
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    # A folder named in a .pth file has its own .pth files ignored, and so the editable install.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    source = f"git+{repository.as_uri()}"
    if way == "wheel":
        call(python, "-m", "pip", "wheel", *_OFFLINE, "--wheel-dir", tmp_path, repository)
        [source] = tmp_path.glob("kconform-*.whl")
    call(python, "-m", "pip", "install", *_OFFLINE, "--ignore-installed", source)
    shutil.rmtree(repository)
    assert not {"backends", "references", "cases"} & {path.name for path in packages.iterdir()}
    assert (packages / "pytest_kconform.py").is_file()

    (elsewhere := tmp_path / "elsewhere").mkdir()
    where = call(python, "-c", "import kconform; print(kconform.__file__)", cwd=elsewhere)
    assert where.startswith(str(packages))
    printed = call(tmp_path / "env/bin/kconform", "run", "--level", "smoke", "--op", "ffn", cwd=elsewhere)
    assert "cpu: no findings" in printed and list(elsewhere.glob("reports/*/index.html"))
