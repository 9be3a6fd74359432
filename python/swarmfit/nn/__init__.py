"""A swarm over the weights of any torch module."""

from swarmfit._extras import needs_extra

with needs_extra("torch"):
    from swarmfit.nn.batch_norm import recompute_statistics
    from swarmfit.nn.weight_swarm import WeightSwarm

__all__ = ["WeightSwarm", "recompute_statistics"]
