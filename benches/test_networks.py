"""Steps of the paper's network beside plain torch."""

import numpy as np
import plain_torch
import pytest
import torch
from swarmfit import mri
from swarmfit.mri.budget import Budget
from swarmfit.mri.recipes import PAPER_SWARM, as_recipe
from swarmfit.mri.trainer import Examples, Trainer
from swarmfit.nn import WeightSwarm

WEIGHTS, BATCH = 1_836_292, 32


@pytest.mark.benchmark(
    group="A step of 5 particles over 1.8 million weights", warmup=True, warmup_iterations=3
)
@pytest.mark.peers
class TestSwarmStep:
    """Two of the five improve in each step. Ours includes putting each particle into the module."""

    @staticmethod
    def values():
        return (value for step in range(10**9) for value in (-step, 1, -step, 1, 1))

    def test_swarmfit(self, benchmark):
        network, values = mri.Network(mri.Architecture.doubling()), self.values()
        swarm = WeightSwarm(network, strategy=PAPER_SWARM, rng=0)
        assert swarm.positions.shape == (5, WEIGHTS)
        benchmark(swarm.step, lambda: next(values), statistics=lambda: None)

    def test_plain_torch(self, benchmark):
        state, values = [*torch.randn(3, 5, WEIGHTS), torch.full((5,), torch.inf)], self.values()
        benchmark(
            lambda: plain_torch.swarm_step(
                *state, torch.tensor([float(next(values)) for _ in range(5)])
            )
        )


@pytest.mark.benchmark(
    group=f"A training step on {BATCH} images of 224²", warmup=True, warmup_iterations=1
)
@pytest.mark.peers
class TestTrainingStep:
    """Ours includes the augmentation."""

    pixels = torch.randint(256, (BATCH, 224, 224), dtype=torch.uint8)
    labels = torch.arange(BATCH) % 4

    def test_swarmfit(self, benchmark):
        examples, network = (
            Examples(self.pixels, self.labels),
            mri.Network(mri.Architecture.doubling()),
        )
        trainer = Trainer(
            network, examples, examples, as_recipe("paper"), Budget(), np.random.default_rng(0)
        )
        benchmark(trainer.descend, 1)

    def test_swarmfit_without_bfloat16(self, benchmark, monkeypatch):
        monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
        self.test_swarmfit(benchmark)

    def test_plain_torch(self, benchmark):
        network, images = plain_torch.classifier(), self.pixels[:, None].repeat(1, 3, 1, 1) / 255
        adam = torch.optim.Adam(network.parameters(), 1e-4)

        def step():
            adam.zero_grad()
            torch.nn.functional.cross_entropy(network(images), self.labels).backward()
            adam.step()

        benchmark(step)
