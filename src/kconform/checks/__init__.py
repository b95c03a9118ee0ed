"""Calling a kernel on one case and applying every check to it, within one process."""
