"""Whether a result is within what rounding alone can explain. See docs/verdict.md."""
