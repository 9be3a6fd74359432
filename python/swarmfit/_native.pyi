from collections.abc import Callable, Sequence
from typing import Any, Self, final

from numpy.typing import NDArray

from swarmfit._arrays import Floats
from swarmfit.optimize.plan import Plan
from swarmfit.optimize.strategy import Strategy

__all__ = [
    "BINS",
    "PATCH",
    "ROW_MULTIPLE",
    "SIDE_MULTIPLE",
    "VERSION",
    "Projector",
    "Settings",
    "Stepper",
    "Swarm",
    "Target",
    "best_matches",
    "evaluate",
    "evaluate_compiled",
    "linearize",
    "rays",
    "reduce",
    "simd_level",
    "simd_levels",
    "study",
    "thread_count",
]

VERSION: str
BINS: int
PATCH: int
SIDE_MULTIPLE: int
ROW_MULTIPLE: int

def simd_level() -> str: ...
def simd_levels() -> list[str]: ...
def thread_count() -> int: ...

@final
class Settings:
    def __new__(cls, plan: Plan) -> Self: ...

@final
class Swarm:
    def __new__(cls, settings: Settings, seed: int) -> Self: ...
    @property
    def waiting(self) -> int: ...
    @property
    def counts(self) -> tuple[int, int]: ...
    @property
    def stop(self) -> str | None: ...
    def best(self) -> tuple[Floats, float]: ...
    def ask(self) -> Floats: ...
    def tell(self, values: Floats) -> None: ...
    def run_builtin(self, function: str, seconds: float) -> None: ...
    def run_compiled(self, function: object, threaded: bool, seconds: float) -> None: ...
    def run_python(
        self,
        function: Callable[[Floats], object],
        vectorized: bool,
        check: Callable[..., object],
        untold: list[float],
        seconds: float,
    ) -> None: ...
    def dump(self) -> bytes: ...
    @staticmethod
    def load(bytes: bytes) -> Swarm: ...

def evaluate(function: str, points: Floats) -> Floats: ...
def evaluate_compiled(function: object, points: Floats) -> Floats: ...
def study(
    trials: Sequence[tuple[Settings, int]], function: str, traced: bool
) -> list[tuple[float, Floats, Floats]]: ...

@final
class Stepper:
    def __new__(cls, strategy: Strategy, shape: Sequence[int], seed: int) -> Self: ...
    def tell(self, rows: tuple[Floats, ...], values: Floats) -> None: ...
    def step(self, rows: tuple[Floats, ...], iteration: int, progress: float) -> None: ...

@final
class Target:
    def __new__(
        cls,
        metric: str,
        planes: Sequence[Floats],
        floor: float,
        emphasis: float,
    ) -> Self: ...
    def score(self, image: Floats) -> float: ...

@final
class Projector:
    def __new__(cls, attenuation: Floats, world_from_index: Sequence[Sequence[float]]) -> Self: ...
    def render(self, rays: Floats, images: Floats, coarse: bool) -> None: ...
    def score(self, rays: Floats, target: Target) -> Floats: ...

def best_matches(templates: Floats, weights: Floats, queries: Floats) -> Floats: ...
def linearize(
    projectors: Sequence[Projector],
    rays: Sequence[Floats],
    motions: Sequence[Floats],
    distortions: Floats,
    target: Target,
) -> list[Floats]: ...
def rays(rows: Floats) -> Floats: ...
def reduce(
    voxels: NDArray[Any], window: tuple[float, float, float], factors: Sequence[int], out: Floats
) -> None: ...
