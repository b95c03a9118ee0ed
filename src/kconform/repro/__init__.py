"""From a failure to a bug report: one case rerun, explained, shrunk and written as a script."""
