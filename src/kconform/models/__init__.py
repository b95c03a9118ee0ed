"""What a suite's file under models/ uses to turn a model's config into cases. See docs/models.md."""

from kconform.models.config import Config
from kconform.models.plan import Family, Plan

__all__ = ["Config", "Family", "Plan"]
