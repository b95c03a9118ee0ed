"""Profiles: frozen lists of cases, with a required core and optional features."""

from kconform.suite.profiles.definition import CORE, Feature
from kconform.suite.profiles.lookup import folder_of, load_profile, profile_folders
from kconform.suite.profiles.narrowing import cases_among
from kconform.suite.profiles.profile import Profile, Requirement

__all__ = [
    "CORE",
    "Feature",
    "Profile",
    "Requirement",
    "cases_among",
    "folder_of",
    "load_profile",
    "profile_folders",
]
