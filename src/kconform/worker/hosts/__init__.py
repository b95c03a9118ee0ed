"""Groups across hosts. The first host runs the cases, and an agent on each other host runs ranks for it."""
