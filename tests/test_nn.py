import math

import plain_torch
import pytest
import swarmfit as sf
import torch
from swarmfit.nn import WeightSwarm
from torch import nn

X = torch.randn(64, 3, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def net():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Linear(3, 7), nn.BatchNorm1d(7), nn.ReLU(), nn.Dropout(), nn.Linear(7, 1)
    )


def error_of(net):
    return lambda: (net(X.to(net[0].weight.dtype))[:, 0] - X[:, 0] * X[:, 1]).square().mean()


def flat(net):
    return nn.utils.parameters_to_vector(net.parameters()).detach()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "strategy", ["constriction", "taiw", "ldi", sf.Strategy(sf.Random(), 1, 1, topology="ring")]
)
def test_the_module_ends_with_the_best_weights_and_their_statistics(net, dtype, strategy):
    net, score = net.to(dtype), error_of(net)
    swarm = WeightSwarm(net, particles=10, strategy=strategy, maxiter=20, rng=0)
    first = swarm.step(score)
    assert swarm.run(score) < first
    assert all(layer.training for layer in net.modules())
    assert net[1].momentum == 0.1
    net.eval()
    assert score().item() == pytest.approx(swarm.best_value, rel=1e-6)
    torch.testing.assert_close(net[1].running_mean, net[0](X.to(dtype)).mean(dim=0))


def test_on_the_cpu_the_weights_are_the_swarms_own_memory():
    net = nn.Conv2d(3, 5, 3).to(memory_format=torch.channels_last)
    swarm, seen, own = WeightSwarm(net, rng=0), [], net.weight.data_ptr()
    swarm.step(lambda: seen.append((net.weight.data_ptr(), net.weight.stride())) or 0)
    assert seen == [(row.data_ptr(), net.weight.stride()) for row in swarm.positions]
    assert net.weight.data_ptr() == own


@pytest.mark.parametrize("weights", [5, 100_003])
def test_a_step_follows_the_plain_rule(weights):
    """Given r1 and r2, which two more swarms show, each with a single pull."""

    def moved(inertia, *pulls):
        torch.manual_seed(0)
        strategy = sf.Strategy(inertia, *pulls, draws="dimension")
        swarm, values = (
            WeightSwarm(nn.Linear(weights, 1), particles=3, strategy=strategy, rng=0),
            iter([2, 1, 3, 9, 9, 9]),
        )
        swarm.step(lambda: next(values))
        swarm.positions += 1
        before = swarm.positions.clone(), swarm.velocities.clone(), swarm.bests.clone()
        swarm.step(lambda: next(values))
        return swarm, *before

    swarm, x, v, p = moved(0.5, 1.2, 0.7)
    r1, r2 = moved(0, 1, 0)[0].velocities / (p - x), moved(0, 0, 1)[0].velocities / (p[1] - x)
    expected = 0.5 * v + 1.2 * r1 * (p - x) + 0.7 * r2 * (p[1] - x)
    torch.testing.assert_close(swarm.velocities, expected)
    torch.testing.assert_close(swarm.positions, x + expected)
    assert 0 <= r1.min() < r2.max() <= 1
    assert r1.mean() == pytest.approx(0.5, abs=1 / math.sqrt(weights))
    assert torch.equal(swarm.bests, p)


def test_the_plain_step_of_the_benchmark_converges():
    torch.manual_seed(0)
    x, v, best_values = torch.randn(20, 2), torch.zeros(20, 2), torch.full((20,), math.inf)
    bests = x.clone()
    for _ in range(50):
        plain_torch.swarm_step(x, v, bests, best_values, x.square().sum(dim=1))
    assert best_values.min() < 1e-6


@pytest.mark.parametrize("layers", ["4", ["4.weight", "4.bias"]])
def test_only_chosen_layers_move_for_a_score_with_no_gradient(net, layers):
    before, score = net[0].weight.clone(), lambda: ((net(X)[:, 0] > 0) != (X[:, 0] > 0)).sum()
    swarm = WeightSwarm(net, layers=layers, particles=20, maxiter=30, spread=1, rng=0)
    assert swarm.positions.shape == (20, 8)
    assert swarm.step(score) > swarm.run(score)
    assert torch.equal(net[0].weight, before)


@pytest.mark.parametrize("inertia", [5, sf.Adaptive(0.68, -1.05)])
def test_an_exploding_swarm_stays_finite(net, inertia):
    swarm = WeightSwarm(net, strategy=sf.Strategy(inertia, 1, 1), maxiter=80, rng=0)
    assert math.isfinite(swarm.run(error_of(net)) + swarm.diversity)
    assert all(each.isfinite().all() for each in [swarm.positions, *net.state_dict().values()])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_gradient_steps_move_the_particles(dtype):
    line = nn.Linear(3, 1).to(dtype)
    sgd, score = torch.optim.SGD(line.parameters(), 0.2), lambda: line(X.to(dtype)).square().mean()

    def descend():
        for _ in range(100):
            sgd.zero_grad()
            score().backward()
            sgd.step()

    swarm = WeightSwarm(line, rng=0)
    assert swarm.step(score, train=descend) < 1e-9
    assert swarm.positions.abs().max() < 1e-4


def test_rescoring_can_change_the_leader(net):
    swarm, values = WeightSwarm(net, particles=3, rng=0), iter([1, 2, 3, math.nan, 8, 7])
    swarm.step(lambda: next(values), statistics=lambda: net(X))
    assert swarm.rescore(lambda: next(values), statistics=lambda: net(X)) == 7
    assert torch.equal(flat(net), swarm.bests[2])


def test_an_error_in_the_score_leaves_the_module_as_it_was(net):
    before, values = {name: each.clone() for name, each in net.state_dict().items()}, iter([1])
    with pytest.raises(StopIteration):
        WeightSwarm(net, rng=0).step(lambda: next(values), statistics=lambda: net(X))
    assert all(torch.equal(each, before[name]) for name, each in net.state_dict().items())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": ["nine"]}, "no layer"),
        ({"layers": [nn.Linear(1, 1)]}, "parts of the module"),
        ({"layers": ["2"]}, "weights, must be at least 1"),
        ({"spread": math.nan}, "spread"),
        ({"strategy": sf.Strategy(0.5, draws="principal-axis")}, "principal axes"),
    ],
)
def test_wrong_settings_are_named(net, settings, message):
    with pytest.raises(ValueError, match=message):
        WeightSwarm(net, **settings)
