"""Suites: finding their files, and turning case files into cases."""
