"""Ops across ranks: groups of workers, each of which checks its own share of a case."""
