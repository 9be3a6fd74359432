"""Learning the inertia's (α, β) for an objective."""

from swarmfit.tuning.recipes import Paper, Race, Range, Training
from swarmfit.tuning.result import Tried, Tuned

__all__ = ["Paper", "Race", "Range", "Training", "Tried", "Tuned"]
