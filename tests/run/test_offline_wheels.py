import tomllib

from workspace import CHECKOUT


def test_the_offline_list_has_every_dependency_but_torch():
    needed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = (CHECKOUT / "requirements/offline.txt").read_text().splitlines()
    assert [each for each in needed if each not in listed] == ["torch>=2.4"]
