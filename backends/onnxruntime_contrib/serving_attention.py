"""Attention over caches."""
