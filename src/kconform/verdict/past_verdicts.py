"""The verdicts that one case's inputs have had. The same bits again need no reference."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

import torch

from kconform.contract.inputs import hash_tensors
from kconform.verdict.cache import ReferenceCache
from kconform.verdict.interface import Assessment, Signature
from kconform.verdict.truth import signatures_as_json, signatures_from_json

# Layouts and backends share the inputs, and each may give other bits.
_MOST_VERDICTS = 32


def hash_results(calls: Sequence[Mapping[str, torch.Tensor | None]], terms: object) -> str:
    """`terms` are all else that a verdict on them depends on."""
    digest = repr((terms, [list(each) for each in calls]))
    for each in calls:
        digest = hash_tensors(each, digest)
    return digest


class PastVerdicts:
    def __init__(self, cache: ReferenceCache, key: str) -> None:
        self._cache, self._key = cache, key
        facts, _ = cache.load(key) or ({}, {})
        self._verdicts: dict[str, str] = facts.get("verdicts", {})
        self.signatures = signatures_from_json(facts["signatures"]) if facts else None
        """Of the case's outputs, if an earlier run has judged it."""

    def find(self, results_hash: str) -> Assessment | None:
        found = self._verdicts.get(results_hash)
        return Assessment(*json.loads(found)) if found else None

    def add(self, results_hash: str, assessment: Assessment, signatures: dict[str, Signature]) -> None:
        self._verdicts[results_hash] = json.dumps([assessment.failed, assessment.recorded])
        latest = dict(list(self._verdicts.items())[-_MOST_VERDICTS:])
        self._cache.store(self._key, {"signatures": signatures_as_json(signatures), "verdicts": latest}, {})
