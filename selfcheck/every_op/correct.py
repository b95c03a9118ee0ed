"""torch's own kernels."""

from kconform.selfcheck import Catalogue

catalogue = Catalogue()
catalogue.correct_backend("cpu", "torch's own")
