"""A judged call as a line of a results file."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

from kconform.capture.call import Call, Recorded
from kconform.contract.layouts import applies, geometry
from kconform.results.records import Outcome, Result, number
from kconform.text import slug

# Of an optimiser's long lists.
_MOST_LISTED = 8
_DENSE_LAYOUTS = ("contiguous", "transposed", "channels_last", "permuted")


def layout_of(shape: Sequence[int], strides: Sequence[int], offset: int) -> str:
    """The nearest of the layouts that a case can have."""
    spanned = [(axis, strides[axis]) for axis, size in enumerate(shape) if size > 1]
    if not spanned or 0 in shape:
        return "contiguous"
    if shared := [axis for axis, step in spanned if not step]:
        is_all = len(shared) == len(spanned) > 1
        return "expanded_all" if is_all else "expanded_last" if shared[0] == spanned[-1][0] else "expanded"
    for layout in _DENSE_LAYOUTS:
        dense = geometry(shape, layout).strides
        if applies(layout, shape) and all(dense[axis] == step for axis, step in spanned):
            return "offset" if layout == "contiguous" and offset % 8 else layout
    if shape[-1] == 1 or strides[-1] == 1:
        is_swapped = len(shape) > 2 and min(shape[-3:-1]) > 1 and strides[-3] < strides[-2]
        return "permuted" if is_swapped else "padded"
    return "transposed_padded" if len(shape) > 1 and strides[-2] == 1 else "stepped"


def _layout(tensor: Recorded) -> str:
    return layout_of(tensor.shape, tensor.strides, tensor.offset)


def _described(value: Any, call: Call) -> Any:
    match value:
        case list():
            listed = value[:_MOST_LISTED] if any(isinstance(each, dict) for each in value) else value
            return [_described(each, call) for each in listed]
        case {"tensor": key}:
            tensor = call.tensors[key]
            layout = {"strides": list(tensor.strides), "layout": _layout(tensor)}
            return {"dtype": tensor.dtype, "shape": list(tensor.shape), **layout}
        case {"complex": parts}:
            return str(complex(*parts))
        case dict():
            return next(iter(value.values()))
        case float():
            return number(value, 17)
    return value


def op_of(call: Call) -> str:
    """An ATen op goes by its name without the overload."""
    name = call.op or call.function
    return name.partition(".")[0] if "::" in name else name


def case_id(call: Call, label: str, position: int) -> str:
    return f"{slug(call.function.replace('::', '.'))}-{slug(label)}-{position}"


def result_line(backend: str, case: str, call: Call, outcome: Outcome) -> Result:
    arguments = {name: _described(each, call) for name, each in call.arguments.items()}
    tensors = dict(islice(call.tensors.items(), _MOST_LISTED))
    layouts = {key: _layout(each) for key, each in tensors.items()}
    line: dict[str, Any] = {
        "kind": "result",
        "backend": backend,
        "op": op_of(call),
        "case": case,
        "dtype": call.dtype,
        **outcome,
        "function": call.function,
        **call.context,
        "device": call.device,
        "arguments": arguments,
        "name": call.context.get("module", ""),
        "level": "standard",
        "shapes": {
            f"{key}.{axis}": size for key, each in tensors.items() for axis, size in enumerate(each.shape)
        },
        "params": {name: each for name, each in arguments.items() if isinstance(each, (int, float, str))},
        "values": "recorded",
        "layouts": {key: each for key, each in layouts.items() if each != "contiguous"},
        "seed": 0,
        "tags": [],
    }
    if outcome["status"] == "passed" and "nonfinite" not in line:
        line.pop("stack", None)
    if call.picks:
        line["sampled"] = True
        _restore_indices(line, call)
    return line  # type: ignore[return-value]


def _restore_indices(line: dict[str, Any], call: Call) -> None:
    """From places among the sampled slices to places in the live tensor."""
    for figures in line.get("outputs", ()):
        result = call.results.get(figures["name"])
        for element in figures.get("worst", ()) if result else ():
            assert result
            before = element["index"]
            labels = (*result.labels, None)
            pairs = zip(before, labels, strict=False)
            element["index"] = [call.picks[label][at] if label in call.picks else at for at, label in pairs]
            if element is figures["worst"][0]:
                line["message"] = line["message"].replace(f"at {before} got", f"at {element['index']} got", 1)
    if line["message"]:
        line["message"] = line["message"].replace(" elements beyond", " sampled elements beyond")
