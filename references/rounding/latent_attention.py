"""Kernels round attention over latent rows as they round any other."""

from .. import _latent_attention
from .attention import attend
from .substitution import with_steps

attend_rows = with_steps(_latent_attention.attend_rows, attend=attend)
