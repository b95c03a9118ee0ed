"""The verdict on one recorded call. Right only in a process in which no backend's code has run."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor

from kconform.backend import Unsupported
from kconform.capture import kinds
from kconform.capture.axes import is_elementwise
from kconform.capture.call import Call
from kconform.capture.invocation import decoded
from kconform.capture.judging.answers import ExactAnswers, RecordedOracle
from kconform.capture.judging.aten_reference import AtenReference
from kconform.capture.memory import NAN, worst_value
from kconform.capture.recording import made_again
from kconform.capture.schema import schema_named
from kconform.capture.unspecified import as_reals
from kconform.raw import same_bits
from kconform.results.records import FailedCheck, Metrics, Outcome, failure, outcome
from kconform.suite.discovery import Suites
from kconform.verdict.assessment import assess
from kconform.verdict.interface import Assessment, Tensors
from kconform.verdict.op_functions import widen

AS_TORCH = "torch's own CPU kernel is as far off on these inputs, so no replaced kernel is to blame"
_HOLDS_NAN = "its inputs hold NaN, which kernels spread in different ways"
# An error counts as that of torch's own kernel up to this many times its size.
_ALIKE = 1.5
_MOST_REMADE_ELEMENTS = 1 << 25
_result_dtypes: dict[str, dict[str, torch.dtype]] = {}


def judge_call(call: Call, suites: Suites, figures: bool = True) -> Outcome:
    if call.refusal:
        return outcome("unsupported", call.refusal)
    try:
        if not figures and _is_rounded_to_nearest(call):
            return outcome("passed")
        return CallJudge(call, suites).verdict(figures)
    except Unsupported as error:
        return outcome("unsupported", str(error))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200]
        return outcome("unsupported", f"the reference cannot run it: {type(error).__name__}: {cause}")


def _is_rounded_to_nearest(call: Call) -> bool:
    """Most results of elementwise ops are, and those need no limits."""
    if call.function != call.op or call.changed or not is_elementwise(schema_named(call.op)):
        return False
    aten, got = AtenReference(call), call.values(call.results)
    dtypes = {each.dtype for each in (*got.values(), *aten.tensors.values())}
    if not got or len(dtypes) > 1 or not (dtype := dtypes.pop()).is_floating_point:
        return False
    exact = aten.results(widen(aten.tensors), torch.float64)
    return got.keys() == exact.keys() and _are_same(
        got, {name: each.to(dtype) for name, each in exact.items()}
    )


class CallJudge:
    def __init__(self, call: Call, suites: Suites) -> None:
        self._call = call
        self._got = got = call.values(call.results)
        self._aten = aten = AtenReference(call) if call.is_aten else None
        self.answers: RecordedOracle | ExactAnswers
        if aten is None:
            tensors = call.values(call.tensors)
            self.arguments = {name: decoded(each, tensors) for name, each in call.arguments.items()}
            self.answers = RecordedOracle(suites.op(call.op), call, self.arguments, got)
            return
        is_rounded = any(each.is_floating_point() or each.is_complex() for each in got.values())
        if not call.upstream and (not is_rounded or kinds.only_moves(aten.schema, aten.named)):
            self.answers = ExactAnswers(aten.comparable(aten.results(aten.tensors)))
        else:
            self.answers = RecordedOracle(
                aten.as_op(), call, as_reals(aten.tensors), as_reals(got), self._own
            )

    def verdict(self, figures: bool) -> Outcome:
        call, assessment = self._call, self._assess(self._got, figures)
        changed: list[FailedCheck] = [
            {"check": "intact", "message": f"it changed its input {name}"} for name in call.changed
        ]
        result = outcome("passed") | assessment.recorded
        result.pop("weak", None)
        if "warnings" in result:
            result["warnings"] = ["the noise model lacks this op, so its limits follow torch's CPU kernel"]
        if call.reduced and isinstance(self.answers, RecordedOracle):
            result["reduced"] = list(call.reduced)
        if not (assessment.failed or changed):
            return result
        result |= failure([*assessment.failed, *changed])
        if self._aten and not changed and self._may_spread_nan(self._aten):
            return outcome("unsupported", _HOLDS_NAN)
        if call.function == call.op and self._is_as_torch(assessment):
            result["status"], result["reason"] = "xfailed", AS_TORCH  # type: ignore[typeddict-unknown-key]
        return result

    def _assess(self, got: Tensors, figures: bool) -> Assessment:
        if self._aten is None:
            assert isinstance(self.answers, RecordedOracle)
            signatures = self.answers.truth.signatures
            wrong = _other_shapes(got, {name: each.shape for name, each in signatures.items()})
            return Assessment(wrong) if wrong else self.answers.assess(got, figures=figures)
        expected = self.answers.expected
        compared = self._aten.comparable(got)
        shapes = {name: each.shape for name, each in expected.items()}
        if wrong := _other_shapes(compared, shapes) or self._other_dtypes(got):
            return Assessment(wrong)
        shared = {name: compared[name] for name in expected if name in compared}
        if not shared:
            raise Unsupported("it gave no result to compare")
        if isinstance(self.answers, ExactAnswers) and not figures and _are_same(shared, expected):
            return Assessment()
        return assess(self.answers, shared, None, figures)

    def result_dtypes(self) -> dict[str, torch.dtype]:
        """Of an ATen op's first result. The others hold statistics, whose dtype differs between devices."""
        call = self._call
        if call.function != call.op or not call.results:
            return {}
        first = next(iter(call.results))
        tensors = [(each.dtype, bool(each.shape)) for each in call.tensors.values()]
        others = [
            type(each) if type(each) in (int, float, list) else each for each in call.arguments.values()
        ]
        if (key := repr((call.op, first, call.default_dtype, tensors, others))) not in _result_dtypes:
            _result_dtypes[key] = {name: each.dtype for name, each in self._natively.items() if name == first}
        return _result_dtypes[key]

    def _other_dtypes(self, got: Tensors) -> list[FailedCheck]:
        return [
            {"check": "signature", "message": f"{name}: expected dtype {dtype}, got {got[name].dtype}"}
            for name, dtype in self.result_dtypes().items()
            if got[name].dtype != dtype
        ]

    @cached_property
    def _natively(self) -> Tensors:
        """From torch's CPU kernel, on the sampled slices. Nothing where it lacks the op or the dtype."""
        assert self._aten
        try:
            return self._aten.results(self._aten.tensors)
        except (RuntimeError, IndexError):
            return {}

    def _own(self) -> Tensors:
        return self._aten.comparable(self._natively) if self._aten and self._natively else {}

    def _may_spread_nan(self, aten: AtenReference) -> bool:
        if isinstance(self.answers, ExactAnswers) or is_elementwise(aten.schema):
            return False
        return any(worst_value(each) == NAN for each in aten.tensors.values())

    def _is_as_torch(self, assessment: Assessment) -> bool:
        """Whether this process's own kernel, given the same layouts and threads, fails no better."""
        call, threads = self._call, torch.get_num_threads()
        if call.elements > _MOST_REMADE_ELEMENTS:
            return False
        torch.set_num_threads(call.threads)
        try:
            again = made_again(call, "cpu")
        except (RuntimeError, IndexError, Unsupported):
            return False
        finally:
            torch.set_num_threads(threads)
        own = again.values(again.results)
        if not {*call.changed} <= {*again.changed}:
            return False
        if own.keys() == self._got.keys() and _are_same(self._got, own):
            return True
        theirs = {each["name"]: each for each in self._assess(own, True).recorded.get("outputs", ())}
        failed = [each for each in assessment.recorded.get("outputs", ()) if "bad" in each]
        return bool(failed) and all(_is_no_worse(each, theirs.get(each["name"], {})) for each in failed)


def _are_same(got: Tensors, expected: Tensors) -> bool:
    return all(same_bits(each, expected[name]) for name, each in got.items())


def _is_no_worse(ours: Metrics, theirs: Metrics) -> bool:
    if "bad" not in theirs:
        return False
    pairs = ((float(ours[key]), float(theirs[key])) for key in ("ratio", "diff2"))
    return all(own <= _ALIKE * other < float("inf") for own, other in pairs)


def _other_shapes(got: Mapping[str, Tensor], shapes: Mapping[str, tuple[int, ...]]) -> list[FailedCheck]:
    return [
        {
            "check": "signature",
            "message": f"{name}: expected shape {list(shape)}, got {list(got[name].shape)}",
        }
        for name, shape in shapes.items()
        if name in got and got[name].shape != shape
    ]
