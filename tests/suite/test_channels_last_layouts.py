import pytest
import torch

from kconform.contract.layouts import geometry
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection


@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 3, 4, 5), (2, 3, 4, 5, 6)])
def test_the_strides_are_those_of_a_permuted_tensor_and_of_a_slice_of_its_channels(shape):
    batch, channels, *pixels = shape
    for layout, room in (("channels_last", channels), ("channels_last_padded", channels + 8)):
        assert geometry(shape, layout).strides == torch.empty(batch, *pixels, room).movedim(-1, 1).stride()


@pytest.mark.parametrize(("layouts", "expected"), [("all", False), ("[all, channels_last]", True)])
def test_only_a_case_that_names_it_is_channels_last(tmp_path, layouts, expected):
    file = tmp_path / "cases.yaml"
    file.write_text(f"op: rms_norm\ncases: [{{shapes: {{batch: 2, seq: 3, hidden: 4}}, layouts: {layouts}}}]")
    found = {case.layouts.get("x") for case in load_cases(Suites(), Selection([file]))}
    assert ("padded" in found, "channels_last" in found) == (True, expected)
