"""Checking one function of the calling program, which no other process can import."""
