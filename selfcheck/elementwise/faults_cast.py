"""Faults in cast: rounding, the ends of a range, and detours through another dtype."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kconform.selfcheck import Catalogue

from .._shared.common_faults import CommonFaults
from .._shared.planting import misreading, without_low_bits, writing
from .._shared.tensors import flushed, through
from .._shared.types import HALVES, Change
from .kernels import CORRECT, cast

catalogue = Catalogue()
common = CommonFaults(catalogue, CORRECT)
FLOATS, FLOAT8 = ("float32", *HALVES), "float8_e4m3fn"


def before(to: str, name: str, change: Change, dtypes: Sequence[str] = FLOATS) -> None:
    catalogue.fault("cast", f"to {to}, {name}", when=lambda case: case.to == to, dtypes=dtypes)(
        misreading(cast, "x", lambda x: change(x.float() if x.dtype == torch.float8_e4m3fn else x))
    )


def half_up(x: Tensor, bits: int) -> Tensor:
    return without_low_bits((x.float().view(torch.int32) + (1 << bits - 1)).view(torch.float32), bits)


before("bfloat16", "it truncates", lambda x: without_low_bits(x, 16), ["float32", "float16"])
before("bfloat16", "ties go away from zero", lambda x: half_up(x, 16), ["float32", "float16"])
before("bfloat16", "it goes by way of float16", through(torch.float16), ["float32", "int32"])
before("float16", "ties go away from zero", lambda x: half_up(x, 13), ["float32", "int32"])
before("float16", "subnormals are flushed", lambda x: flushed(x.half()), ["float32", "bfloat16"])
before("float16", "infinities saturate", lambda x: x.float().clamp(-65504, 65504), ["float32", "bfloat16"])
before(FLOAT8, "it goes by way of float16", through(torch.float16), ["float32"])
before(FLOAT8, "ties go away from zero", lambda x: half_up(x, 20))
before(FLOAT8, "it saturates at 240", lambda x: x.clamp(-240, 240))
before(FLOAT8, "subnormals are flushed", lambda x: x.where(x.abs() >= 2.0**-6, x * 0))
before(FLOAT8, "the sign of -0 is lost", lambda x: x + 0)
before("float32", "float16's subnormals are flushed", flushed, ["float16"])
before("float64", "it goes by way of float32", through(torch.float32), ["int64", "int32"])
before("int32", "it rounds to nearest", torch.round)
before("int64", "it rounds down", torch.floor)
before("int64", "it goes by way of int32", through(torch.int32), ["float32", "bfloat16", "float64"])
before("int64", "it goes by way of float64", through(torch.float64), ["int64"])
before("int32", "bytes are read as signed", lambda x: x.char(), ["uint8"])
before("uint8", "it saturates at 127", lambda x: x.clamp(max=127), [*FLOATS, "int32"])
before("float32", "true gives -1", lambda x: -x.float(), ["bool"])
before("bool", "it truncates first", torch.trunc)
before("bool", "only the low byte counts", lambda x: x.byte(), ["int64", "int32"])
before("bool", "negative numbers are false", lambda x: x > 0, [*FLOATS, "int8"])

catalogue.fault(
    "cast",
    "from float8, subnormals are flushed",
    when=lambda case: case.from_float8 and case.to == "float32",
    dtypes=["float32"],
)(writing(cast, lambda y: y.where(y.abs() >= 2.0**-6, y * 0)))
common.grid_ends("cast", "d0", 0, 65535)
common.tail_unread("cast", "x", "d0", 0, 4096)
