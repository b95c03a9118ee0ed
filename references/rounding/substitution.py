"""Making a rounding model out of a reference, without a second copy of its mathematics."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def with_steps(function: Function, **steps: Callable[..., Any]) -> Function:
    """A copy of `function` that calls `steps` in place of its helpers of those names."""
    code = function.__code__
    if unused := sorted(set(steps) - set(code.co_names).intersection(function.__globals__)):
        raise ValueError(f"{function.__name__} calls no helper named {', '.join(unused)}")
    copy = FunctionType(code, function.__globals__ | steps, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return cast(Function, copy)
