"""A swarm whose particles are a module's weights."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, SupportsFloat, TypeAlias

import numpy as np
import torch

from swarmfit import _native
from swarmfit._arrays import Seed
from swarmfit.nn.batch_norm import evaluating, recompute_statistics
from swarmfit.optimize.plan import as_count, draw_seeds
from swarmfit.optimize.strategy import Strategy, StrategyLike, as_strategy

Score: TypeAlias = Callable[[], SupportsFloat]
Layers: TypeAlias = Iterable[torch.nn.Module | torch.Tensor | str]


class WeightSwarm:
    """Lowers any score of a module, with or without gradients.

    Between steps the module holds the best weights so far, with their batch-norm statistics.

    >>> line, x = torch.nn.Linear(1, 1), torch.linspace(-1, 1, 20)[:, None]
    >>> swarm = WeightSwarm(line, particles=20, maxiter=150, spread=1, rng=0)
    >>> swarm.run(lambda: (line(x) - 3 * x).abs().mean()) < 1e-3
    True

    Args:
        layers: Those to move: modules, parameters, or the names of either. By default all
            parameters that require a gradient.
        strategy: As in `minimize`. There is no box, and a velocity limit is in the weights' units.
        maxiter: The moves that the strategy's schedules span, and that `run` makes.
        spread: The first velocities are N(0, spread²). One particle starts at the module's weights,
            and each other one such a velocity away.

    Attributes:
        positions: (particles, weights), in float32 on the CPU. It may be changed between steps.
        velocities: Likewise.
        bests: Each particle's best position.
        best_values: Their scores.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        *,
        layers: Layers | None = None,
        particles: int = 5,
        strategy: StrategyLike = "constriction",
        maxiter: int = 100,
        spread: float = 0.1,
        rng: Seed = None,
    ) -> None:
        if not 0 <= spread < math.inf:
            raise ValueError(f"spread must be 0 or more, and finite, not {spread}")
        self.module, self.parameters = module, _chosen(module, layers)
        self.maxiter, self.steps = as_count("maxiter", maxiter), 0
        generator = np.random.default_rng(rng)
        shape = as_count("particles", particles), sum(p.numel() for p in self.parameters)
        self._stepper = _native.Stepper(
            as_strategy(strategy) or Strategy.constriction(), shape, draw_seeds(generator, 1)[0]
        )
        padded = shape[1] + -shape[1] % _native.ROW_MULTIPLE
        arrays = np.zeros((3, shape[0], padded), np.float32)
        self._rows = (*arrays, np.full(shape[0], np.inf, np.float32))
        self.positions, self.velocities, self.bests = torch.from_numpy(arrays)[..., : shape[1]]
        self.best_values = torch.from_numpy(self._rows[3])

        for velocity in arrays[1, :, : shape[1]] if spread else ():
            generator.standard_normal(dtype=np.float32, out=velocity)
        self.velocities *= spread
        for parameter, view in self.views(self.positions[0]):
            view.copy_(parameter.data)
        torch.add(self.positions[0], self.velocities[1:], out=self.positions[1:])
        self.bests.copy_(self.positions)
        self._best_buffers = [self._buffers()] * shape[0]

    @property
    def done(self) -> bool:
        return self.steps > self.maxiter

    @property
    def best_value(self) -> float:
        return float(self.best_values.min())

    @property
    def diversity(self) -> float:
        """The mean distance between two particles."""
        return torch.pdist(self.positions.double()).mean().nan_to_num(0).item()

    def run(self, score: Score, *, statistics: Callable[[], object] | None = None) -> float:
        """Steps until `maxiter`, and returns the best score."""
        while not self.done:
            self.step(score, statistics=statistics)
        return self.best_value

    def step(
        self,
        score: Score,
        *,
        statistics: Callable[[], object] | None = None,
        train: Callable[[], object] | None = None,
        progress: float | None = None,
    ) -> float:
        """Moves the swarm, unless this is its first step, scores each particle, and returns the best.

        Args:
            score: Judges the module as it stands; lower is better, and NaN is worst.
            statistics: Puts data through the module, for batch norm. By default `score` does.
            train: Changes the weights in place before they are scored, as gradient steps do.
            progress: The share of the run that is over, if it is not steps / maxiter.
        """
        if self.steps:
            share = self.steps / self.maxiter if progress is None else progress
            self._stepper.step(self._rows, self.steps, min(1.0, share))
        self._judge(self.positions, score, statistics, train)
        self.steps += 1
        return self.best_value

    def rescore(self, score: Score, *, statistics: Callable[[], object] | None = None) -> float:
        """Scores the personal bests afresh, for when the score has changed, as with a new batch."""
        self._judge(self.bests, score, statistics, None)
        return self.best_value

    def _judge(
        self,
        rows: torch.Tensor,
        score: Score,
        statistics: Callable[[], object] | None,
        train: Callable[[], object] | None,
    ) -> None:
        scores, buffers = [], []
        try:
            for row in rows:
                with self._wearing(row, is_changed=train is not None):
                    if train:
                        train()
                    recompute_statistics(self.module, statistics or score)
                    with evaluating(self.module):
                        scores.append(float(score()))
                buffers.append(self._buffers())
            values = torch.tensor(scores).float().nan_to_num(math.inf, math.inf, -math.inf)
            if rows is self.bests:
                self.best_values.copy_(values)
            else:
                self._stepper.tell(self._rows, values.numpy())
            for particle in np.flatnonzero((values == self.best_values) & (values < math.inf)):
                self._best_buffers[particle] = buffers[particle]
        finally:
            leader = int(self.best_values.argmin())
            self.assign(self.bests[leader])
            for buffer, kept in zip(self.module.buffers(), self._best_buffers[leader], strict=True):
                buffer.copy_(kept)

    def assign(self, weights: torch.Tensor) -> None:
        """Copies one row of weights into the module."""
        for parameter, view in self.views(weights):
            parameter.data.copy_(view)

    def views(self, row: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Each parameter, and its part of a row, in its shape and memory format."""
        parts = row.split([parameter.numel() for parameter in self.parameters])
        for parameter, part in zip(self.parameters, parts, strict=True):
            strides = torch.empty_like(parameter, device="meta").stride()
            yield parameter, part.as_strided(parameter.shape, strides)

    @contextmanager
    def _wearing(self, row: torch.Tensor, is_changed: bool) -> Iterator[None]:
        """The module's weights are `row` itself; on a GPU, or in another type, a copy of it."""
        worn = [(parameter, parameter.data, view) for parameter, view in self.views(row)]
        try:
            for parameter, own, view in worn:
                is_shared = own.is_cpu and own.dtype == view.dtype
                parameter.data = view if is_shared else own.copy_(view)
            torch.clear_autocast_cache()
            yield
        finally:
            torch.clear_autocast_cache()
            for parameter, own, view in worn:
                if is_changed and parameter.data_ptr() != view.data_ptr():
                    view.copy_(parameter.data)
                parameter.data = own

    def _buffers(self) -> list[torch.Tensor]:
        return [buffer.clone() for buffer in self.module.buffers()]

    def state_dict(self) -> dict[str, Any]:
        """What a swarm with the same settings and seed needs to go on."""
        rows = [torch.tensor(array) for array in self._rows]
        return {"rows": rows, "buffers": list(self._best_buffers), "steps": self.steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for array, saved in zip(self._rows, state["rows"], strict=True):
            array[...] = saved.numpy()
        self._best_buffers, self.steps = list(state["buffers"]), state["steps"]


def _chosen(module: torch.nn.Module, layers: Layers | None) -> list[torch.Tensor]:
    if layers is None:
        layers = [parameter for parameter in module.parameters() if parameter.requires_grad]
    named = dict(module.named_modules()) | dict(module.named_parameters())
    wanted: set[torch.Tensor] = set()
    for layer in [layers] if isinstance(layers, str | torch.nn.Module | torch.Tensor) else layers:
        if isinstance(layer, str) and layer not in named:
            raise ValueError(f"the module has no layer or parameter {layer!r}")
        found = named[layer] if isinstance(layer, str) else layer
        wanted.update(found.parameters() if isinstance(found, torch.nn.Module) else [found])
    chosen: list[torch.Tensor] = [each for each in module.parameters() if each in wanted]
    if len(chosen) < len(wanted) or not all(each.is_floating_point() for each in chosen):
        raise ValueError("layers must be real-valued parts of the module")
    return chosen
