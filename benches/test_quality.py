"""Solution quality on BBOB. The default strategy was tuned on instances 1 to 15."""

import bbob
import pytest

INSTANCES = range(71, 76)


@pytest.mark.parametrize("budget", [100, 1000, 10_000])
@pytest.mark.parametrize("dimensions", [5, 10, 20])
@pytest.mark.parametrize("solver", [bbob.swarmfit, bbob.pygmo, bbob.cma_with_restarts])
def test_bbob(solver, dimensions, budget):
    pytest.importorskip("cocoex")
    share = bbob.shares(solver, dimensions, budget, INSTANCES).mean()
    print(f"\n{solver.__name__:18} {dimensions:2}-D, {budget:6,} x D evaluations: {share:.3f}")
    assert share > 0
