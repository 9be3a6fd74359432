"""A small, fast and honestly scored classifier from a folder of class folders, such as of brain MRI."""

from swarmfit._extras import needs_extra

with needs_extra("torch"):
    from swarmfit.mri.compression import compress
    from swarmfit.mri.evaluation import evaluate
    from swarmfit.mri.model import Model, load
    from swarmfit.mri.network import Architecture, Network
    from swarmfit.mri.recipes import Recipe
    from swarmfit.mri.report import Report, Scores
    from swarmfit.mri.training import train

__all__ = [
    "Architecture",
    "Model",
    "Network",
    "Recipe",
    "Report",
    "Scores",
    "compress",
    "evaluate",
    "load",
    "train",
]
