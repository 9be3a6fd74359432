"""The swarm, and `minimize` on top of it."""
