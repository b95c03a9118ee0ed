"""Ops in groups, for lists and tables."""

from __future__ import annotations

from collections.abc import Mapping

OTHER = "other"
"""The family of the ops that name none."""


def by_family(families: Mapping[str, str]) -> dict[str, list[str]]:
    """From each op's family to each family's ops. Both are in alphabetical order, with `OTHER` last."""
    groups: dict[str, list[str]] = {}
    for op in sorted(families):
        groups.setdefault(families[op] or OTHER, []).append(op)
    return {family: groups[family] for family in sorted(groups, key=lambda family: (family == OTHER, family))}
