"""The shipped profiles: they never change, and their cores hold no convention on which kernels differ."""

import functools
import zlib

import pytest
from click.testing import CliRunner

from kconform.cli import main
from kconform.contract.inputs import footprint
from kconform.repro.lookup import case_from_id
from kconform.suite.discovery import Suites
from kconform.suite.profiles import CORE, load_profile, profile_folders
from kconform.suite.profiles.pinning import inputs_hash

SUITES = Suites()
# Certificates carry these. Never change one: publish the profile under the next number instead.
RELEASED = {
    "llm-inference-1": "255b64d2d5e397ef",
    "llm-training-1": "1abe7eefc1bc12c4",
    "tensor-ops-1": "4a09e9cf4e0cda8e",
}
_VIEWS = {"padded", "permuted", "transposed"}
CORE_LAYOUTS = {
    "llm-inference-1": _VIEWS,
    "llm-training-1": {*_VIEWS, "offset", "expanded"},
    "tensor-ops-1": {*_VIEWS, "expanded", "expanded_last", "transposed_padded"},
}


@functools.cache
def everything(name, dtype):
    profile = load_profile(SUITES, name)
    return profile.requirements(dtype, [each.name for each in profile.features.values() if not each.promise])


def one_of_each_entry(name, dtype):
    chosen = {}
    for each in sorted(everything(name, dtype), key=lambda each: zlib.crc32(each.case.id.encode())):
        chosen.setdefault((each.case.place, each.case.dtype), each)
    return chosen.values()


def test_no_released_profile_has_changed_or_gone():
    assert {name: load_profile(SUITES, name).digest for name in profile_folders(SUITES)} == RELEASED


@pytest.mark.parametrize("name", RELEASED)
def test_both_dtypes_have_the_same_cases_as_pinned(name):
    # A case that differs from its pin raises.
    ids = {dtype: [each.case.id for each in everything(name, dtype)] for dtype in ("bfloat16", "float16")}
    assert [each.replace("-bfloat16-", "-float16-", 1) for each in ids["bfloat16"]] == ids["float16"]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", RELEASED)
def test_the_inputs_are_as_pinned(name, dtype):
    changed = [
        each.case.id
        for each in one_of_each_entry(name, dtype)
        if footprint(SUITES.op(each.case.op), each.case.settings()) <= 1 << 20
        and not inputs_hash(SUITES, each.case).startswith(each.inputs_pin)
    ]
    assert not changed


@pytest.mark.parametrize("name", RELEASED)
def test_a_core_is_in_one_dtype_with_no_empty_input_and_no_exotic_layout(name):
    core = [each.case for each in everything(name, "float16") if each.parts == (CORE,)]
    assert {case.dtype for case in core} == {"float16"}
    assert {layout for case in core for layout in case.layouts.values()} <= CORE_LAYOUTS[name]
    assert all(0 not in each.shape for case in core for each in _operands(case))
    assert any(case.backward for case in core) == (name == "llm-training-1")


def _operands(case):
    return [each for each in SUITES.op(case.op).describe(case.settings()).values() if hasattr(each, "shape")]


@pytest.mark.parametrize("name", RELEASED)
def test_every_tag_is_a_feature(name):
    """A misspelt one would put its cases into the core."""
    tags = {tag for each in everything(name, "bfloat16") for tag in each.case.tags}
    features = load_profile(SUITES, name).features.values()
    assert tags == {each.name for each in features if not each.promise}


def test_every_op_is_in_some_profile():
    assert {each.case.op for name in RELEASED for each in everything(name, "bfloat16")} == {
        *SUITES.op_names()
    }


@pytest.mark.parametrize("name", RELEASED)
def test_an_id_is_enough_to_rerun_its_case(name):
    for each in one_of_each_entry(name, "bfloat16"):
        case, spelt = each.case, case_from_id(SUITES.op(each.case.op), each.case.id)
        assert (spelt.id, spelt.inputs_key, spelt.after) == (case.id, case.inputs_key, case.after)


def test_the_list_gives_each_part_its_count():
    shown = CliRunner().invoke(main, ["list", "profiles", "llm-training-1"]).output
    parts = [each.parts for each in everything("llm-training-1", "bfloat16")]
    assert f"{parts.count((CORE,)):,} cases of activation, adamw" in shown and "tensor-ops-1" not in shown
    beside = sum("experts" in each and len(each) > 1 for each in parts)
    assert f"experts {parts.count(('experts',))} +{beside} Dispatch" in " ".join(shown.split())
