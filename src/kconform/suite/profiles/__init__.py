"""Profiles: frozen lists of cases, with a required core and optional features."""

from kconform.suite.profiles.definition import CORE, Feature
from kconform.suite.profiles.lookup import load_profile, profile_folders
from kconform.suite.profiles.profile import Profile, Requirement

__all__ = ["CORE", "Feature", "Profile", "Requirement", "load_profile", "profile_folders"]
