"""Work on other processes and machines. Results come back in order, so no bit depends on where."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.optimize.evaluation import Call

if TYPE_CHECKING:
    from concurrent.futures import Executor

Workers: TypeAlias = "int | Executor"
_T = TypeVar("_T")
_R = TypeVar("_R")
# More tasks than workers even out points that differ in cost.
_TASKS_PER_WORKER = 4


class Pool:
    """`workers` is a count, −1 for all cores, or any `concurrent.futures.Executor`."""

    def __init__(self, workers: Workers) -> None:
        self._executor: Any = None
        self._count = None
        if hasattr(workers, "get_executor"):  # a Dask client
            workers = workers.get_executor(pure=False)
        if hasattr(workers, "submit"):
            self._executor = workers
        elif not isinstance(workers, int | np.integer) or not (workers >= 1 or workers == -1):
            raise ValueError(
                f"workers must be a count, -1 for all cores, or an Executor, not {workers!r}"
            )
        else:
            self._count = (os.cpu_count() or 1) if workers == -1 else int(workers)

    @property
    def is_serial(self) -> bool:
        return self._count == 1

    def map(self, function: Callable[[_T], _R], items: Iterable[_T]) -> Iterator[_R]:
        if self.is_serial:
            yield from map(function, items)
            return
        import loky

        executor = self._executor or loky.get_reusable_executor(self._count)
        # The standard library's processes cannot carry a lambda by themselves.
        portable = loky.wrap_non_picklable_objects(function, keep_wrapper=False)
        futures = [executor.submit(_apply, portable, item) for item in items]
        try:
            yield from (future.result() for future in futures)
        finally:
            for future in futures:
                future.cancel()

    def evaluate(self, call: Call, points: Floats, so_far: list[float]) -> Floats:
        if self.is_serial or call.builtin or call.compiled is not None:
            return call(points, so_far)
        # An executor does not tell its size, and may be a cluster.
        tasks = (
            len(points)
            if self._count is None
            else self._count * (1 if call.vectorized else _TASKS_PER_WORKER)
        )
        shares = np.array_split(points, min(tasks, len(points)))
        return np.concatenate(list(self.map(call, shares)))


def _apply(function: Callable[[_T], _R], item: _T) -> _R:
    return function(item)
