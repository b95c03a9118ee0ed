"""`kconform verify`: deciding on a package's claims from the verifier's own profiles and references."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kconform import __version__
from kconform.dtypes import dtype_name
from kconform.errors import InputError, quoted
from kconform.signoff.certificate_check import certificate_refusals
from kconform.signoff.claim import Claim
from kconform.signoff.decision import Decision, decide
from kconform.signoff.package import ProfileResults, Submission
from kconform.signoff.refusal import OTHER_SEED, SMALLER_CLAIM, Refusal
from kconform.signoff.rejudging import Progress, Rejudging
from kconform.suite.discovery import Suites
from kconform.suite.profiles import Profile, load_profile, profile_folders
from kconform.text import count, listed
from kconform.verdict.cache import engine_hash


@dataclass(frozen=True)
class Demands:
    """What the reviewer asks of every claim, beyond that it holds."""

    profiles: Sequence[Profile] = ()
    """One of these. Without any, any profile that the verifier's suites hold."""
    features: Sequence[str] = ()
    dtype: str | None = None
    seed: int | None = None


@dataclass
class Verification:
    decisions: list[tuple[Decision, list[str]]] = field(default_factory=list)
    """Each with notes on what was checked."""
    undecided: list[tuple[Submission, Refusal]] = field(default_factory=list)
    """The claims that the verifier has no profile for."""

    @property
    def holds(self) -> bool:
        refused = self.undecided or any(decision.refusals for decision, _ in self.decisions)
        return bool(self.decisions) and not refused


class NoSuchClaim(Exception):
    pass


def verify(
    submissions: Sequence[Submission],
    folders: Sequence[Path],
    suites: Suites,
    demands: Demands,
    progress: Progress,
) -> Verification:
    verification = Verification()
    for submission in submissions:
        try:
            claim = _claim_of(submission.first, suites, demands)
        except NoSuchClaim as error:
            verification.undecided.append((submission, Refusal("other profile", str(error))))
            continue
        unmet, decision = list(_unmet(claim, demands)), decide(submission, claim)
        rejudging = Rejudging(decision)
        decision.refusals += [*rejudging.refusals(progress), *unmet]
        verification.decisions.append((decision, list(_notes(decision, rejudging, demands))))
    decisions = [decision for decision, _ in verification.decisions]
    undecided = {(each.first.label, each.first.profile_name) for each, _ in verification.undecided}
    for decision, refusal in certificate_refusals(decisions, folders, undecided):
        decision.refusals.append(refusal)
    return verification


def _claim_of(file: ProfileResults, suites: Suites, demands: Demands) -> Claim:
    name, given = file.profile_name, {profile.name: profile for profile in demands.profiles}
    if given and name not in given:
        raise NoSuchClaim(f"the run is of {quoted(name)}, and --profile asks for {listed(list(given), 'or')}")
    # The name is the vendor's text, so it is never taken for a path.
    if not given and name not in profile_folders(suites):
        raise NoSuchClaim(f"there is no profile {quoted(name)} here: give your own copy with --profile DIR")
    profile = given.get(name) or load_profile(suites, profile_folders(suites)[name])
    if file.digest != profile.digest:
        raise NoSuchClaim(
            f"the run's {name} has the digest {file.digest}, and this copy has {profile.digest}"
        )
    try:
        return Claim(suites, profile, file.dtype, file.features, file.seed)
    except InputError as error:
        raise NoSuchClaim(error.cause) from None


def _unmet(claim: Claim, demands: Demands) -> Iterator[Refusal]:
    if demands.seed is not None and demands.seed != claim.seed:
        used = "no seed" if claim.seed is None else f"the seed {claim.seed}"
        yield Refusal(OTHER_SEED, f"the run had {used}, and --seed asks for {demands.seed}")
    if demands.dtype and dtype_name(demands.dtype) != claim.dtype:
        asked = claim.profile.dtype_meant(demands.dtype)
        yield Refusal(SMALLER_CLAIM, f"it is in {claim.dtype}, and --dtype asks for {asked}")
    if lacking := [
        name for name in claim.profile.features_meant(demands.features) if name not in claim.features
    ]:
        yield Refusal(SMALLER_CLAIM, f"it lacks {listed(lacking)}, which --feature asks for")


def _notes(decision: Decision, rejudging: Rejudging, demands: Demands) -> Iterator[str]:
    first, ops = decision.submission.first, {case.op for case in rejudging.judged}
    cases = count(len(rejudging.judged), "case")
    yield f"Judged again: the stored outputs of {cases}, in {count(len(ops), 'op')}."
    if decision.claim.seed is None:
        yield "The run had no --seed. Its inputs are public, so its outputs could have been prepared."
    elif demands.seed is None:
        yield f"The run had the seed {decision.claim.seed}. If you chose it, demand it with --seed."
    if first.kconform != __version__:
        yield (
            f"The run was made with kconform {first.kconform}, and this is {__version__}. "
            "So its references and its certificate's page were not compared."
        )
    elif first.run.get("engine_hash") != engine_hash():
        yield f"The run's kconform {__version__} has other files than this one: ask what was changed."
