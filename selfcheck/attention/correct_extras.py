"""Correct kernels for sinks, the log-sum-exp, a value width and 8-bit caches."""

from kconform.selfcheck import Catalogue

from .extras import with_extras
from .sinks import after_the_splits, as_a_stored_column, in_the_epilogue

catalogue = Catalogue()

for name, kernels in {
    "the sink as a stored column, caches dequantised": with_extras(as_a_stored_column),
    "the sink merged with stored splits, scales folded": with_extras(after_the_splits, folds_scales=True),
    "the sink in the epilogue, scales folded": with_extras(in_the_epilogue(False), folds_scales=True),
    "the sink in the epilogue, q scaled first, caches dequantised": with_extras(in_the_epilogue(True)),
}.items():
    for op, kernel in kernels.items():
        catalogue.correct(op, name)(kernel)
