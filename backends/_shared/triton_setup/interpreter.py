"""Repairs to Triton's interpreter, and a self-test that finds the dtypes it still gets wrong."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import Autotuner, interpreter

from kconform import Session, Unavailable
from kconform.dtypes import DTYPES


def prepare(session: Session) -> None:
    session.emulation.append(f"Triton {triton.__version__} interpreter on the CPU")
    # Kernels rely on IEEE infinities, which numpy would otherwise warn about.
    np.seterr(all="ignore")

    libdevice.rsqrt = _in_numpy(lambda x: 1 / np.sqrt(x))
    libdevice.tanh = _in_numpy(np.tanh)
    session.patches.append("Triton interpreter: libdevice's rsqrt and tanh are numpy's")

    interpreter._implicit_cvt = _with_float_scalars(interpreter._implicit_cvt)
    session.patches.append("Triton interpreter: float arguments are float32 scalars, as on a device")

    interpreter.ASTTransformer.visit_For = _with_scalar_index
    session.patches.append("Triton interpreter: a loop's index is a scalar tensor, as on a device")

    # The checks cost most of the time, and their result is thrown away outside Triton's debug mode.
    builder = interpreter.interpreter_builder
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
    session.patches.append("Triton interpreter: no integer overflow checks, as on a device")

    builder.binary_op = _with_boolean_comparisons(builder.binary_op)
    session.patches.append("Triton interpreter: a comparison gives int1, and not its operands' type")

    # tl.sort is made of these, and would take seconds for a thousand elements.
    interpreter.ReduceOps.generic_reduce = _with_numpy_xor(interpreter.ReduceOps.generic_reduce)
    session.patches.append("Triton interpreter: xor_sum is numpy's")

    # Timing the configurations needs a device's driver.
    Autotuner.prune_configs = _first_only(Autotuner.prune_configs)
    session.patches.append("Triton autotuner: takes the first valid configuration, and times none")

    faults = {name: fault for name in DTYPES if (fault := self_test(getattr(torch, name)))}
    if "float32" in faults:
        raise Unavailable(f"Triton's interpreter fails its float32 self-test: {faults['float32']}")
    for name, fault in faults.items():
        session.refused_dtypes[name] = f"Triton's interpreter fails its {name} self-test: {fault}"


def self_test(dtype: torch.dtype) -> str | None:
    """What the interpreter gets wrong in `dtype`, if anything. Every step has one right answer."""
    x = torch.arange(-7, 9).to(dtype) / 4
    wide = torch.linspace(1, 2, len(x), dtype=torch.float32)
    expected = {"a product": x * x, "a sum": x.sum().reshape(1), "rounding from float32": wide.to(dtype)}
    got = [torch.zeros_like(each) for each in expected.values()]
    try:
        triton.jit(_probe)[(1,)](x, wide, *got, len(x))
    except Exception as error:
        return f"it raises {error}"
    wrong = [step for step, each in zip(expected, got, strict=True) if not torch.equal(each, expected[step])]
    return f"it gets {' and '.join(wrong)} wrong" if wrong else None


def _probe(x: Any, wide: Any, product: Any, total: Any, rounded: Any, size: tl.constexpr) -> None:
    index = tl.arange(0, size)
    values = tl.load(x + index)
    tl.store(product + index, values * values)
    tl.store(total, tl.sum(values, axis=0))
    tl.store(rounded + index, tl.load(wide + index))


def _in_numpy(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(x: Any) -> Any:
        data = x.handle.data
        return tl.tensor(interpreter.TensorHandle(function(data).astype(data.dtype), x.handle.dtype), x.type)

    return apply


def _with_float_scalars(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(argument: Any) -> Any:
        if not isinstance(argument, float):
            return convert(argument)
        return tl.tensor(interpreter.TensorHandle(np.array([argument], np.float32), tl.float32), tl.float32)

    return apply


def _with_numpy_xor(one_by_one: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(reduction: Any, inputs: Any) -> Any:
        if reduction.combine_fn is not tl.standard._xor_combine:
            return one_by_one(reduction, inputs)
        (x,) = inputs
        result = np.bitwise_xor.reduce(x.handle.data, reduction.axis, keepdims=reduction.keep_dims)
        return reduction.to_tensor(result, x.dtype)

    return apply


def _first_only(prune: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    return lambda *arguments: prune(*arguments)[:1]


def _with_scalar_index(transformer: ast.NodeTransformer, loop: ast.For) -> ast.AST:
    """Starts the body with `index = index`, since the interpreter makes a tensor of whatever is assigned."""
    iterator = ast.unparse(loop.iter.func) if isinstance(loop.iter, ast.Call) else ""
    if iterator in ("range", "tl.range") and isinstance(index := loop.target, ast.Name):
        assignment = ast.Assign([ast.Name(index.id, ast.Store())], ast.Name(index.id, ast.Load()))
        loop.body.insert(0, ast.copy_location(assignment, loop))
    return transformer.generic_visit(loop)


def _with_boolean_comparisons(binary_op: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*arguments: Any) -> Any:
        result = binary_op(*arguments)
        return interpreter.TensorHandle(result.data, tl.int1) if result.data.dtype == np.bool_ else result

    return apply
