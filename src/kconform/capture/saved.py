"""A call as one safetensors file, which holds no code and needs no model."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Any

import safetensors
import torch
from safetensors.torch import save_file

from kconform.capture import kinds
from kconform.capture.call import Call, Recorded
from kconform.capture.memory import copied
from kconform.capture.schema import schema_named
from kconform.errors import InputError, Place

FOLDER, SUFFIX = "calls", ".safetensors"
_KEY, _FORMAT = "kconform", 1
# What starts the names of each group's tensors in the file. Results are kept only if they were wrong.
_GROUPS = {"tensors": "", "upstream": "upstream of ", "results": "got "}


def saved_size(call: Call) -> int:
    groups = (call.tensors, call.upstream, call.results)
    return sum(
        512 + (0 if each.bits is None else each.bits.nbytes) for group in groups for each in group.values()
    )


def save(call: Call, status: str, path: Path) -> int:
    """Gives the file's size."""
    tensors: dict[str, torch.Tensor] = {}
    fields = {**vars(call), "format": _FORMAT, "status": status}
    for group, prefix in _GROUPS.items():
        fields[group] = {key: {**vars(each), "bits": None} for key, each in getattr(call, group).items()}
        for key, each in getattr(call, group).items():
            if each.bits is not None and (group != "results" or status != "passed"):
                values = each.tensor(call.picks).contiguous()
                tensors[prefix + key] = torch.view_as_real(values) if values.is_complex() else values
    try:
        path.parent.mkdir(exist_ok=True)
        save_file({key: each.clone() for key, each in tensors.items()}, path, {_KEY: json.dumps(fields)})
        return path.stat().st_size
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot be written: {error}", Place(path)) from None


def load(path: Path, with_values: bool = True) -> tuple[Call, str]:
    """The call, and its status when it was saved."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            fields = json.loads((file.metadata() or {})[_KEY])
            if fields["format"] != _FORMAT:
                raise ValueError(f"format {fields['format']!r} is not known to this release of kconform")
            names = set(file.keys()) if with_values else ()
            for group, prefix in _GROUPS.items():
                fields[group] = {
                    key: _recorded(
                        each,
                        fields["picks"],
                        file.get_tensor(prefix + key) if prefix + key in names else None,
                    )
                    for key, each in fields[group].items()
                }
        call = Call(**{each.name: fields[each.name] for each in dataclasses.fields(Call)})
        call.reduced = tuple(call.reduced)
        return call, str(fields["status"])
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot be read: {error}", Place(path)) from None
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"not a call that `kconform watch` saved: {cause}", Place(path)) from None


def _recorded(fields: dict[str, Any], picks: dict[str, list[int]], values: torch.Tensor | None) -> Recorded:
    fields = fields | {name: tuple(fields[name]) for name in ("shape", "strides", "labels")}
    recorded = Recorded(**fields)
    if values is not None:
        values = torch.view_as_complex(values) if recorded.torch_dtype.is_complex else values
        if (values.dtype, list(values.shape)) != (recorded.torch_dtype, recorded.kept_shape(picks)):
            raise ValueError("a tensor does not fit its description")
        recorded.bits = copied(values, (), {})
    return recorded


def unfit(call: Call) -> str | None:
    """Why this process must not make a call that a file names."""
    if not call.is_aten:
        return None
    try:
        schema = schema_named(call.op)
    except (AttributeError, RuntimeError):
        return f"torch {torch.__version__} has no {call.op}"
    if not torch._C._dispatch_has_kernel(call.op) or kinds.computes_nothing(schema):
        return "it computes nothing"
    return kinds.refusal(schema, call.arguments)


def saved_files(path: Path) -> list[Path]:
    """The file itself, or those of a watch's folder."""
    if not path.exists():
        raise InputError("no such file or folder", Place(path))
    return [path] if path.is_file() else sorted({*path.glob(f"{FOLDER}/*{SUFFIX}"), *path.glob(f"*{SUFFIX}")})
