"""The formats of quantised values."""

import torch

from kconform.contract import Choice

FORMAT = Choice(("int8", "float8_e4m3fn"))
LARGEST_CODE = {torch.int8: 127, torch.float8_e4m3fn: 448}
