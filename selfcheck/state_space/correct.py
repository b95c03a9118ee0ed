"""Correct state space kernels: in chunks of each length, and token by token."""

from functools import partial

from kconform.selfcheck import Catalogue

from .._shared.arithmetic import APPROXIMATE, STYLES
from .chunked import Chunked, chunked_scan
from .packed import packed_scan
from .recurrent import recurrent_scan, ssm_step
from .steps import Style

catalogue = Catalogue()

catalogue.correct("ssm_scan", "eager steps in chunks of 16", plain=True)(
    partial(chunked_scan, style=Chunked(eager=True, chunk=16))
)
catalogue.correct("ssm_scan", "chunks of 64")(chunked_scan)
catalogue.correct("ssm_scan", "chunks of 256, the decay's gradient by differences")(
    partial(chunked_scan, style=Chunked(APPROXIMATE, chunk=256, by_differences=True))
)
catalogue.correct("ssm_scan", "chunks of 128 that sequences share")(packed_scan)
catalogue.correct("ssm_scan", "token by token, with a fast exp")(
    partial(recurrent_scan, style=Style(APPROXIMATE))
)

catalogue.correct("ssm_step", "eager steps", plain=True)(partial(ssm_step, style=Style(eager=True)))
for name, ops in STYLES.items():
    catalogue.correct("ssm_step", name)(partial(ssm_step, style=Style(ops)))
