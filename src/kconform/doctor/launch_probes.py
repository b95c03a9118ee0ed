"""Probes of how work is launched on the device: gradients, streams, graphs and timers."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import nullcontext

import torch

from kconform.backend import Kernel, Unsupported
from kconform.checks.call import Call
from kconform.checks.device import Device
from kconform.checks.plan import CallPlan, Site
from kconform.doctor.probe import Probe, ProbeFailed, expect, expect_values

# Timing depends on what else the machine does, and a first launch may load its kernel.
_TRIES = 5
_TIMED_WIDTH, _TIMED_SECONDS = 512, 0.05
_LEAST_SHARE, _MOST_SHARE = 0.5, 1.1


def _numbers() -> torch.Tensor:
    return torch.arange(1.0, 65.0)


def _gradients(device: Device, dtypes: Sequence[str]) -> str:
    plan, numbers = CallPlan(outputs=("y",), differentiable=("x",)), _numbers()
    call = Call(Kernel("double", lambda x: x * 2, "doctor"), plan, Site(device)).load({"x": numbers})
    for where, stream in (("the default stream", nullcontext()), ("a side stream", device.side_stream())):
        with stream:
            call.forward()
            call.backward({"y": numbers})
            (gradient,) = call.gradients(("x",)).values()
        expect(gradient is not None, f"on {where}, no gradient arrives")
        expect(gradient is not None and gradient.equal(2 * numbers), f"on {where}, a gradient is wrong")
    return "autograd reaches an operand in its buffer"


def _streams(device: Device, dtypes: Sequence[str]) -> str:
    if not device.has_streams:
        raise Unsupported(f"{device.type} has no streams")
    default, numbers = device.module.current_stream(), _numbers()
    x, was_late = device.send(numbers), False
    for _ in range(_TRIES):
        stray = device.send(torch.zeros_like(numbers))
        with device.side_stream():
            expect(device.module.current_stream() != default, "work stays on the default stream")
            # What a kernel does that ignores the current stream.
            with device.module.stream(default):
                stray.add_(x)
            was_late |= not device.fetch(stray).any()
            expect_values(device, x * 2, numbers * 2, "a result on a side stream is read before it is ready")
        with device.module.stream(device.module.Stream()):
            expect_values(device, stray, numbers, "synchronize() does not wait for every stream")
    expect(was_late, "a launch on the wrong stream was never late, though that stream was kept busy")
    return "a launch on the wrong stream shows"


def _graphs(device: Device, dtypes: Sequence[str]) -> str:
    if not device.has_graphs:
        raise Unsupported(f"{device.type} has no graphs")
    x = device.send(_numbers())
    with device.side_stream():
        y = x * 2
    graph, capture = device.new_graph()
    with capture:
        y = x * 2
    for replay in (1, 2):
        values = _numbers() + 100 * replay
        x.copy_(device.send(values))
        graph.replay()
        device.synchronize()
        expect_values(device, y, values * 2, f"replay {replay} does not compute on the operand's new values")
    return "captured, and replayed on new values"


def _timers(device: Device, dtypes: Sequence[str]) -> str:
    if not hasattr(device.module, "Event"):
        raise Unsupported(f"{device.type} has no events")
    matrix = torch.zeros(_TIMED_WIDTH, _TIMED_WIDTH, device=device.name)
    products = 1
    misses: list[str] = []
    while len(misses) < _TRIES:
        start, end = (device.module.Event(enable_timing=True) for _ in range(2))
        device.synchronize()
        began = time.perf_counter()
        start.record()
        for _ in range(products):
            torch.mm(matrix, matrix)
        end.record()
        device.synchronize()
        on_host, by_events = time.perf_counter() - began, start.elapsed_time(end) / 1000
        seen = f"events time {on_host * 1000:.0f} ms of work as {by_events * 1000:.3g} ms"
        if on_host < _TIMED_SECONDS:
            products *= 2
        elif _LEAST_SHARE <= by_events / on_host <= _MOST_SHARE:
            return seen
        else:
            misses.append(seen)
    raise ProbeFailed(misses[-1])


PROBES = (
    Probe("gradients", _gradients, "No backward can be judged."),
    Probe("streams", _streams, "A kernel on the wrong stream may pass, or a right one may fail."),
    Probe("graphs", _graphs, "The promise `graph_safe` cannot be checked."),
    Probe("timers", _timers, "Times that the device's events measure cannot be trusted."),
)
