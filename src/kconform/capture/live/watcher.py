"""What happens to each call in a watched process: it is counted, perhaps recorded, and screened for NaN."""

from __future__ import annotations

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from kconform.backend import Session, Unsupported
from kconform.capture import kinds
from kconform.capture.call import Call
from kconform.capture.live.link import Link
from kconform.capture.live.places import ModuleName, Places
from kconform.capture.live.sampling import LARGE, SMALL, Sampler, signature
from kconform.capture.memory import FINITE, INFINITE, NAN, is_plain, worst_value
from kconform.capture.options import Options
from kconform.capture.recording import NOT_DENSE, Recording, aten_recording
from kconform.capture.schema import Named, Schema, tensors_in
from kconform.results.records import NonFinite

IN_GRAPH = "it was captured into a graph, whose replays cannot be seen"
_OVERWRITTEN = "it made a NaN or an infinity, and overwrote its inputs before they were copied"
# The times that one op's making of a NaN, or of an infinity, is reported.
_MOST_ORIGINS = 2


class ThreadState(threading.local):
    inner: set[str] | None = None
    """Inside a recorded call that makes others: their names."""
    bound_depth = 0


class Watcher:
    def __init__(self, options: Options, session: Session) -> None:
        self.options, self.link = options, Link(options, session)
        self.places, self.thread = Places(), ThreadState()
        self.device_type = options.device and options.device.partition(":")[0]
        self._samplers: dict[str, Sampler] = {}
        self._origins: Counter[tuple[str, int]] = Counter()

    def restart(self) -> None:
        self.link.restart()
        self._samplers.clear()
        self._origins.clear()

    def aten_call(
        self, schema: Schema, named: Named, run: Callable[[bool], Any], is_forced: bool = False
    ) -> Any:
        """`run` makes the call, and is told whether it is being recorded."""
        module, recording = self.places.module(), None
        budget, is_first = self.choose(schema.name, named.values(), module)
        if budget or is_forced:
            with self.sparing_the_script(schema.name):
                recording = aten_recording(schema, named)
                self.begin(recording, module, budget or SMALL, is_first)
        if not kinds.may_overflow(schema):
            if recording is None:
                return run(False)
            held = NAN
        else:
            held = _worst({name: named.get(name) for name in schema.written(named)}, schema.unread)
        if recording is None or recording.call.refusal:
            returned, recording = run(False), None
        else:
            with self.noting_inner_calls() as inner:
                returned = run(True)
            recording.call.inner = sorted(inner - {schema.name})
        try:
            self._finish(schema, named, schema.results(named, returned), recording, module, held)
        except Exception as error:
            self._give_up(schema.name, error)
        return returned

    def passes_over(self, function: str, arguments: Iterable[Any]) -> bool:
        """Counts the call, if it is like an earlier one on the CPU and is not to be judged."""
        if (sampler := self._samplers.get(function)) is None or self.thread.inner is not None:
            return False
        try:
            exact = signature(arguments)
            if self.options.every_call or not sampler.passes_over(exact, self.places.module().path):
                return False
        except (RuntimeError, TypeError):
            # A nested tensor has no shape, some sparse ones have no strides, and a symbolic size no hash.
            return False
        self.link.calls += 1
        return True

    def screen(self, schema: Schema, named: Named, result: Tensor) -> None:
        with self.sparing_the_script(schema.name):
            self._finish(schema, named, schema.results(named, result), None, self.places.module(), FINITE)

    def _finish(
        self,
        schema: Schema,
        named: Named,
        results: Mapping[str, Tensor],
        recording: Recording | None,
        module: ModuleName,
        held: int,
    ) -> None:
        """`held` is the worst value among the inputs that the call has overwritten."""
        if not all(map(is_plain, results.values())):
            raise Unsupported(NOT_DENSE)
        written = schema.written(named)
        origin = self.origin(schema.name, results, named, written, held) if held < NAN else None
        if origin and recording is None:
            recording = aten_recording(schema, named)
            self.begin(recording, module, LARGE, False, _OVERWRITTEN if {*written} - {*schema.unread} else "")
        if recording:
            if origin:
                recording.call.context["nonfinite"] = origin
            self.link.send(recording.call if recording.call.refusal else recording.finish(results))

    def choose(self, function: str, arguments: Iterable[Any], module: ModuleName) -> tuple[int, bool]:
        self.link.calls += 1
        if (inner := self.thread.inner) is not None:
            inner.add(function)
        sampler = self._samplers.get(function) or self._samplers.setdefault(function, Sampler(function))
        budget, is_first = sampler.choose(signature(arguments), module.path)
        return self.options.most_elements // 2 if self.options.every_call else budget, is_first

    def begin(
        self, recording: Recording, module: ModuleName, budget: int, is_first: bool, refusal: str = ""
    ) -> None:
        """Copies the inputs. If that fails, the call is sent at once, with the reason."""
        call, most = recording.call, self.options.most_elements
        call.is_first, call.is_repeat, call.context = is_first, budget <= SMALL, self.context(module)
        call.reduced, call.refusal = self._reduced(call), refusal
        if refusal:
            return
        try:
            elements = recording.sample(min(budget, most // 2), most, self.link.calls)
            self._samplers[call.function].charge(elements)
            recording.copy_inputs()
        except Exception as error:
            self._samplers[call.function].charge(LARGE)
            call.refusal = _reason(error)
            for each in call.tensors.values():
                each.bits = None
            self.link.send(call)

    def origin(
        self, function: str, results: Named, named: Named, skipped: Iterable[str] = (), held: int = FINITE
    ) -> NonFinite | None:
        """Says so if the call made a NaN or an infinity that its inputs did not hold."""
        made = FINITE
        for each in results.values():
            made = max(made, worst_value(each))
        if made <= held or self._origins[function, made] >= _MOST_ORIGINS:
            return None
        if made <= (held := max(held, _worst(named, skipped, enough=made))):
            return None
        self._origins[function, made] += 1
        return {"made": "NaN" if made == NAN else "infinity", "from_finite": held == FINITE}

    def refuse(self, function: str, reason: str) -> None:
        if self.link.refused(function, reason):
            self.link.send(Call(function, refusal=reason, context=self.context(self.places.module())))

    @contextmanager
    def sparing_the_script(self, function: str) -> Iterator[None]:
        """Whatever goes wrong in recording a call, the script goes on, and the call is listed."""
        try:
            yield
        except Exception as error:
            self._give_up(function, error)

    @contextmanager
    def noting_inner_calls(self) -> Iterator[set[str]]:
        outer, names = self.thread.inner, set[str]()
        self.thread.inner = names
        try:
            yield names
        finally:
            self.thread.inner = outer
            if outer is not None:
                outer |= names

    def _give_up(self, function: str, error: Exception) -> None:
        self.refuse(function, _reason(error))

    def context(self, module: ModuleName) -> Any:
        return {**self.places.describe(module), "call": self.link.calls, "time": round(time.time(), 6)}

    def _reduced(self, call: Call) -> tuple[str, ...]:
        if call.dtype != "float32" or not any(each in call.op for each in ("conv", "mm", "mv", "linear")):
            return tuple(self.options.reduced)
        # Accelerators convolve in TF32 unless they are told not to.
        allowed = ("conv" in call.op and call.device != "cpu") or _allows_reduced_products()
        return tuple({*self.options.reduced, *["tf32"] * allowed})


def _allows_reduced_products() -> bool:
    try:
        return torch.get_float32_matmul_precision() != "highest"
    except RuntimeError:
        # torch refuses to say once its newer switch has been set, and that is only set to allow them.
        return True


def _reason(error: Exception) -> str:
    text = str(error).strip().partition("\n")[0]
    return (
        text
        if isinstance(error, Unsupported)
        else f"it could not be recorded: {type(error).__name__}: {text}"
    )


def _worst(named: Named, skipped: Iterable[str] = (), enough: int = NAN) -> int:
    worst = FINITE
    for name, value in named.items():
        if worst >= enough or name in skipped:
            continue
        if isinstance(value, float) and not math.isfinite(value):
            worst = max(worst, NAN if math.isnan(value) else INFINITE)
        for _, each in tensors_in({name: value}):
            worst = max(worst, worst_value(each))
    return worst
