"""A claim: a profile, with the dtype, the features and the seed that were chosen for it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from kconform.hashing import hash_files
from kconform.results.records import ProfileClaim
from kconform.suite.discovery import Suites
from kconform.suite.profiles import Profile, Requirement

if TYPE_CHECKING:
    from kconform.contract.case import Case


class Claim:
    """Making one needs no torch. Its cases are read when they are first asked for."""

    def __init__(
        self, suites: Suites, profile: Profile, dtype: str | None, features: Iterable[str], seed: int | None
    ) -> None:
        self.suites = Suites() if profile.is_standard else suites
        self.profile = profile
        self.dtype = profile.dtype_meant(dtype)
        self.features = profile.features_meant(features)
        self.promises = [promise for name in self.features if (promise := profile.features[name].promise)]
        self.seed = seed

    @cached_property
    def requirements(self) -> dict[str, Requirement]:
        """By id. Each case has the seed, and says whether its outputs are to be stored."""
        from kconform.signoff.sample import choose_sample

        listed = self.profile.requirements(self.dtype, self.features)
        sample = choose_sample(self.suites, listed, self.seed)

        def as_run(each: Requirement) -> Case:
            return replace(each.case, run_seed=self.seed, stored_bytes=sample.get(each.case.id, 0))

        return {each.case.id: replace(each, case=as_run(each)) for each in listed}

    @property
    def cases(self) -> list[Case]:
        return [each.case for each in self.requirements.values()]

    @cached_property
    def references_hash(self) -> str:
        """Of the standard references, and of those private ones that the claim's cases use."""
        standard = Suites()
        in_force, ops = self.suites.modules("references"), {case.op for case in self.cases}
        private = [in_force[op] for op in ops - standard.modules("references").keys()]
        return hash_files([*standard.sources("references"), *private])

    def as_record(self) -> ProfileClaim:
        return {
            "name": self.profile.name,
            "digest": self.profile.digest,
            "dtype": self.dtype,
            "features": list(self.features),
        }
