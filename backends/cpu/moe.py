"""Routers, permutations and fused experts."""
