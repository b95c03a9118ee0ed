"""Measuring the suite itself: the planted faults that it catches, and the correct kernels that it fails.

A file in a suite's selfcheck/ folder needs only `Catalogue`. See docs/selfcheck.md.
"""

from kconform.selfcheck.catalogue import Catalogue

__all__ = ["Catalogue"]
