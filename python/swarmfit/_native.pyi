from collections.abc import Mapping, Sequence
from typing import Any, Self, final

from numpy.typing import NDArray

from swarmfit._arrays import Floats
from swarmfit.optimize.strategy import Strategy

__all__ = [
    "PATCH",
    "VERSION",
    "Projector",
    "Settings",
    "Swarm",
    "Target",
    "evaluate",
    "reduce",
    "simd_level",
    "simd_levels",
    "study",
    "thread_count",
]

VERSION: str
PATCH: int

def simd_level() -> str: ...
def simd_levels() -> list[str]: ...
def thread_count() -> int: ...

@final
class Settings:
    def __new__(
        cls,
        bounds: Floats,
        strategy: Strategy,
        particles: int,
        iterations: int,
        max_evaluations: int | None,
        guesses: Floats,
        single_precision: bool,
    ) -> Self: ...

@final
class Swarm:
    def __new__(cls, settings: Settings, seed: int) -> Self: ...
    @property
    def waiting(self) -> int: ...
    @property
    def iteration(self) -> int: ...
    @property
    def evaluations(self) -> int: ...
    def best(self) -> tuple[Floats, float]: ...
    def ask(self) -> Floats: ...
    def tell(self, values: Floats) -> None: ...
    def run(self, function: str) -> None: ...
    def snapshot(self) -> dict[str, Any]: ...
    def restore(self, snapshot: Mapping[str, Any]) -> None: ...

def evaluate(function: str, points: Floats) -> Floats: ...
def study(settings: Settings, function: str, seeds: Sequence[int]) -> list[float]: ...

@final
class Target:
    def __new__(
        cls,
        metric: str,
        planes: Sequence[Floats],
        floor: float,
        emphasis: float,
        backdrop: Floats | None,
    ) -> Self: ...
    def patch_scores(self, image: Floats) -> Floats: ...
    def score(self, image: Floats) -> float: ...

@final
class Projector:
    def __new__(cls, attenuation: Floats, world_from_index: Sequence[Sequence[float]]) -> Self: ...
    def render(self, rays: Floats, images: Floats) -> None: ...
    def score(self, rays: Floats, target: Target) -> Floats: ...

def reduce(
    voxels: NDArray[Any], window: tuple[float, float, float], factors: Sequence[int], out: Floats
) -> None: ...
