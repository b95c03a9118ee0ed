"""Cases that come from the cache are those that would be made."""

import pytest

from kconform.suite import plan
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

SWEPT = """
op: rms_norm
cases:
  - shapes: {batch: 2, seq: 3, hidden: 8}
    params: {eps: [1e-5, 1.0]}
    tags: mine
    tolerance: {float16: {atol: 0.5, rtol: 0.25}}
    exclude: [{values: [tiny, huge, small]}]
    sweep: all
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("KCONFORM_CACHE", str(tmp_path / "cache"))

    def load(text, name="cases.yaml", **options):
        (tmp_path / name).write_text(text)
        return load_cases(Suites(), Selection([tmp_path / name]), **options)

    return load


def test_stored_cases_are_the_same_and_stand_where_their_entry_now_does(load, tmp_path, monkeypatch):
    made = load("\n\n" + SWEPT, "moved.yaml", cache=False)
    assert not (tmp_path / "cache").exists()
    load(SWEPT)
    monkeypatch.setattr(plan, "expand", None)
    # As text, so that 1.0 is not 1, and the order of the sizes counts.
    assert repr(load("\n\n" + SWEPT, "moved.yaml")) == repr(made)


@pytest.mark.parametrize(
    "change", [("seq: 3", "seq: 4"), ("1.0]", "0.5]"), (", small", ""), ("sweep: all", "sweep: odd")]
)
def test_a_changed_entry_is_expanded_again(load, change):
    first = load(SWEPT)
    assert load(SWEPT.replace(*change)) == load(SWEPT.replace(*change), cache=False) != first


def test_damaged_ones_are_made_again(load, tmp_path):
    first = load(SWEPT)
    [file] = (tmp_path / "cache").rglob("*.reference")
    file.write_bytes(file.read_bytes()[:-100] + bytes(100))
    assert load(SWEPT) == first
