import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

from swarmfit.optimize.evaluation import Objective
from swarmfit.optimize.minimize import minimize
from swarmfit.optimize.result import Result


def scipy_method(
    fun: Objective,
    x0: Any,
    *,
    bounds: Any = None,
    callback: Callable[..., object] | None = None,
    **options: Any,
) -> Any:
    """A `method` for `scipy.optimize.minimize`, whose `options` are the settings of `minimize`.

    >>> import scipy.optimize
    >>> found = scipy.optimize.minimize(
    ...     scipy.optimize.rosen, [0, 0], method=scipy_method, bounds=[(-2, 2)] * 2, options={"rng": 0}
    ... )
    >>> found.x.round(3)
    array([1., 1.])
    """
    from scipy.optimize import Bounds, OptimizeResult

    if bounds is None:
        raise ValueError("a swarm needs finite bounds: pass bounds to scipy.optimize.minimize")
    if isinstance(bounds, Bounds) and len(bounds.lb) == 1:
        bounds = [(bounds.lb[0], bounds.ub[0])] * len(x0)
    for unused in ("jac", "hess", "hessp", "tol", "disp"):
        options.pop(unused, None)

    def as_scipy(result: Result) -> Any:
        converted: Any = OptimizeResult()
        converted.update(dataclasses.asdict(result), status=int(not result.success))
        return converted

    if callback is not None:
        takes_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}
        options["callback"] = lambda now: (
            callback(intermediate_result=as_scipy(now)) if takes_result else callback(now.x)
        )
    return as_scipy(minimize(fun, bounds, x0=x0, **options))
