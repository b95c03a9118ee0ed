"""Input values and their layouts in memory."""
