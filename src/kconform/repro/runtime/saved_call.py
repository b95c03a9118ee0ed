"""Starting the backend as a worker does, and making one call of a watched model again."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from kconform.backend import Unavailable, Unsupported
from kconform.capture.invocation import Invocation
from kconform.capture.schema import ATEN, argument_of, schema_named
from kconform.capture.unspecified import comparable
from kconform.errors import InputError
from kconform.raw import same_bits
from kconform.repro.runtime.literals import decoded
from kconform.repro.runtime.recorded_oracle import RecordedOracle, Recording
from kconform.results.records import FailedCheck, Outcome, failure, outcome
from kconform.suite.discovery import Suites
from kconform.worker.loading import load_backend, open_device, start_backend


def replay(
    home: Path, settings: Mapping[str, Any], rank: int, recording: Recording, enter: Callable[[str], object]
) -> Outcome:
    suites = Suites([home / name for name in settings["suites"]])
    oracle = RecordedOracle(suites, recording)
    call = decoded(recording["call"])
    try:
        backend = load_backend(suites, settings["backend"])
        start_backend(backend, session := open_device(suites, settings["devices"][0]))
    except (Unavailable, InputError) as error:
        return outcome("not_run", str(error))
    print(f"{session.device_name}; " + ", ".join(map("{0[0]} {0[1]}".format, session.versions.items())))
    kernel = None if call["op"].startswith(ATEN) else backend.kernels[call["op"]]
    invocation = Invocation(call, session.device)
    enter("forward")
    try:
        got = {name: each.detach().cpu() for name, each in invocation.run(kernel).items()}
    except Unsupported as error:
        return outcome("unsupported", str(error))
    except Exception as error:
        traceback.print_exc()
        return outcome("failed", f"it raised {type(error).__name__}: {error}", "raised")
    enter("judging")
    failed = list(_other_dtypes(got, decoded(recording["dtypes"])))
    if kernel is None:
        schema, before = schema_named(call["op"]), Invocation(call, "cpu")
        for key, each in invocation.tensors.items():
            is_written = argument_of(key) in schema.written(before.arguments)
            if not is_written and not same_bits(each.detach().cpu(), before.tensors[key]):
                failed.append({"check": "intact", "message": f"it changed its input {key}"})
        got = comparable(schema, before.arguments, got)
    shapes = {name: each["shape"] for name, each in recording["expected"].items() if name in got}
    if wrong := [name for name, shape in shapes.items() if list(got[name].shape) != shape]:
        return outcome("failed", f"{wrong[0]}: expected shape {shapes[wrong[0]]}", "signature")
    assessment = oracle.assess({name: got[name] for name in shapes} if kernel is None else got)
    failed += assessment.failed
    return (failure(failed) if failed else outcome("passed")) | assessment.recorded


def _other_dtypes(
    got: Mapping[str, torch.Tensor], dtypes: Mapping[str, torch.dtype]
) -> Iterator[FailedCheck]:
    for name, dtype in dtypes.items():
        if got[name].dtype != dtype:
            yield {"check": "signature", "message": f"{name}: expected dtype {dtype}, got {got[name].dtype}"}
