"""The record of a run: JSON lines, one file for each backend."""
