"""The gated norm."""
