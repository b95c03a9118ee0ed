import multiprocessing
import os
import shutil

import pytest
import torch

from kconform.contract.case import Tolerance
from kconform.errors import InputError
from kconform.suite.discovery import Suites
from kconform.verdict.cache import ReferenceCache
from verdict.one_case import SUITES, check, make_case, rms_norm, then

SLIGHTLY_WRONG = then(lambda y: y * 1.00001)


@pytest.fixture
def computations(monkeypatch):
    """Grows by one with each run of the reference."""
    op, calls = SUITES.op("rms_norm"), []
    assert op.arguments and op.optional
    compute = op.compute
    monkeypatch.setattr(op, "compute", lambda **arguments: calls.append(1) or compute(**arguments))
    return calls


def entries(folder):
    return list(folder.rglob("*.reference"))


def test_a_warm_cache_gives_the_same_result_without_the_reference(tmp_path, computations):
    uncached = check(SLIGHTLY_WRONG)
    assert check(SLIGHTLY_WRONG, cache=ReferenceCache(SUITES, tmp_path)) == uncached
    computations.clear()
    assert check(SLIGHTLY_WRONG, cache=ReferenceCache(SUITES, tmp_path)) == uncached
    check(rms_norm, make_case(layouts={"x": "padded"}), ReferenceCache(SUITES, tmp_path))
    assert not computations


def test_the_same_bits_need_no_reference_even_where_it_was_too_large_to_keep(tmp_path, computations):
    case = make_case(shapes={"batch": 4, "seq": 64, "hidden": 1024})
    first = check(rms_norm, case, ReferenceCache(SUITES, tmp_path))
    assert sum(path.stat().st_size for path in entries(tmp_path)) < 1 << 20
    computations.clear()
    assert check(rms_norm, case, ReferenceCache(SUITES, tmp_path)) == first
    assert not computations


def test_a_past_verdict_is_not_given_to_other_bits_or_on_other_terms(tmp_path):
    def one_element_off(y):
        return y + (torch.arange(y.numel()).view(y.shape) == 77) * 1e-3

    assert check(rms_norm, cache=ReferenceCache(SUITES, tmp_path))["status"] == "passed"
    wrong, lenient = then(one_element_off), make_case(tolerance=Tolerance(0.1, 0.1))
    assert check(wrong, lenient, ReferenceCache(SUITES, tmp_path))["status"] == "passed"
    assert check(wrong, cache=ReferenceCache(SUITES, tmp_path))["status"] == "failed"


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"dtype": "float16"},
        {"values": "small"},
        {"params": {"eps": 0.1}},
        {"layouts": {"grad": "expanded"}},
    ],
)
def test_another_case_gets_its_own_entry(tmp_path, change):
    cache = ReferenceCache(SUITES, tmp_path)
    check(rms_norm, cache=cache)
    assert check(rms_norm, make_case(**change), cache) == check(rms_norm, make_case(**change))


def test_editing_a_references_helper_invalidates_the_cache(tmp_path):
    (tmp_path / "references").mkdir()
    (helper := tmp_path / "references" / "_helper.py").write_text("FACTOR = 1")
    ReferenceCache(Suites([tmp_path]), tmp_path).store("key", {}, {})
    assert ReferenceCache(Suites([tmp_path]), tmp_path).load("key")
    helper.write_text("FACTOR = 2")
    assert ReferenceCache(Suites([tmp_path]), tmp_path).load("key") is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-100] + bytes([data[-100] ^ 1]) + data[-99:],
        lambda data: data.replace(b"[2, 5, 64]", b"[5, 2, 64]").replace(b"[640]", b"[-40]"),
        lambda data: b"[" * 100_000,
        lambda data: b'[{}, {"y": ["nn", 3]}]\n',
    ],
)
def test_a_damaged_entry_is_recomputed(tmp_path, damage, computations):
    cache = ReferenceCache(SUITES, tmp_path)
    expected = check(SLIGHTLY_WRONG, cache=cache)
    cold = len(computations)
    for path in entries(tmp_path):
        path.write_bytes(damage(path.read_bytes()))
    assert check(SLIGHTLY_WRONG, cache=cache) == expected
    assert len(computations) == 2 * cold


def test_the_cache_stays_within_its_limit_and_evicts_only_its_own_oldest(tmp_path):
    cache = ReferenceCache(SUITES, tmp_path, limit=1 << 20)
    cache.store("first", {}, {})
    (foreign := entries(tmp_path)[0].with_name("notes.txt")).write_text("mine")
    for number in range(40):
        cache.store(str(number), {}, {"y": torch.zeros(25_000)})
        assert sum(path.stat().st_size for path in entries(tmp_path)) <= 1 << 20
    assert cache.load("39") and not cache.load("0") and foreign.exists()


def test_an_unusable_folder_costs_nothing(tmp_path):
    (tmp_path / "file").touch()
    assert check(rms_norm, cache=ReferenceCache(SUITES, tmp_path / "file"))["status"] == "passed"


def _open_on_a_full_disk(descriptor, mode):
    os.close(descriptor)
    return open("/dev/full", mode)


@pytest.mark.parametrize("noticed", [True, False])
def test_a_full_disk_costs_nothing_and_leaves_no_draft(tmp_path, monkeypatch, noticed):
    if noticed:
        usage = shutil.disk_usage(tmp_path)._replace(free=1000)
        monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    else:
        monkeypatch.setattr(os, "fdopen", _open_on_a_full_disk)
    assert check(rms_norm, cache=ReferenceCache(SUITES, tmp_path))["status"] == "passed"
    assert not entries(tmp_path)


def _rewrite_for_ever(cache):
    tensors = [torch.from_numpy(torch.zeros(20_000).numpy() + value) for value in range(2)]
    while True:
        for value, tensor in enumerate(tensors):
            cache.store("key", {"value": value}, {"y": tensor})


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_reader_sees_whole_entries_while_writers_race_and_are_killed(tmp_path):
    cache = ReferenceCache(SUITES, tmp_path)
    cache.store("key", {"value": 0}, {"y": torch.zeros(20_000)})
    writers = [
        multiprocessing.get_context("fork").Process(target=_rewrite_for_ever, args=[cache]) for _ in range(2)
    ]
    try:
        for writer in writers:
            writer.start()
        loaded = [cache.load("key") for _ in range(300)]
    finally:
        for writer in writers:
            writer.kill()
            writer.join()
    for facts, tensors in [*loaded, cache.load("key")]:
        assert (tensors["y"] == facts["value"]).all()


def test_a_limit_that_is_no_size_is_refused(monkeypatch):
    monkeypatch.setenv("KCONFORM_CACHE_GIB", "lots")
    with pytest.raises(InputError, match="KCONFORM_CACHE_GIB"):
        ReferenceCache(SUITES)
