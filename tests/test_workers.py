import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import swarmfit as sf
from distributed import Client, LocalCluster
from scenes import shoot
from swarmfit import xray

BOX = [(-5.0, 5.0)] * 3


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        yield client


@pytest.fixture(params=["count", "threads", "processes", "dask client", "dask executor"])
def workers(request):
    if request.param == "count":
        yield 2
    elif request.param.startswith("dask"):
        client = request.getfixturevalue("client")
        yield client if request.param == "dask client" else client.get_executor()
    else:
        spawn = multiprocessing.get_context("spawn")
        with (
            ThreadPoolExecutor(3)
            if request.param == "threads"
            else ProcessPoolExecutor(2, spawn) as executor
        ):
            yield executor


def test_a_lambda_gives_the_same_bits_anywhere(workers):
    fun = lambda x, at: np.abs(x - at).sum(axis=-1)  # noqa: E731
    for vectorized in (False, True):
        here, there = (
            sf.minimize(fun, BOX, args=(1,), maxfev=150, vectorized=vectorized, workers=w, rng=0)
            for w in (1, workers)
        )
        assert (here.x.tobytes(), here.fun, here.nfev) == (there.x.tobytes(), there.fun, there.nfev)
    here, there = (
        sf.study(fun, BOX, args=(1,), runs=5, particles=10, maxiter=9, workers=w, rng=0)
        for w in (1, workers)
    )
    assert np.array_equal(here.values, there.values)


def test_an_error_on_a_worker_surfaces_as_itself(workers):
    with pytest.raises(ZeroDivisionError):
        sf.minimize(lambda _: 1 / 0, BOX, workers=workers)


def test_a_dask_worker_that_dies_mid_run_changes_nothing(client, tmp_path):
    armed, parent = tmp_path / "armed", os.getpid()

    def fun(x):
        try:
            if os.getpid() != parent:
                armed.rename(armed.with_name("fired"))
                os._exit(1)
        except FileNotFoundError:
            pass
        return x @ x

    def arm(now):
        if now.nit == 3:
            armed.touch()

    there = sf.minimize(fun, BOX, maxfev=250, workers=client, callback=arm, rng=0)
    assert (tmp_path / "fired").exists()
    assert np.array_equal(there.x, sf.minimize(fun, BOX, maxfev=250, rng=0).x)


def test_a_batch_of_registrations_runs_on_dask(client, spine):
    shots = [shoot(), shoot((40, 0, 0))]
    found = client.gather(
        client.map(
            xray.register,
            [client.scatter(spine)] * 2,
            [shot.view for shot in shots],
            rng=0,
            device="cpu",
        )
    )
    assert all(shot.error(each).across < 0.3 for shot, each in zip(shots, found, strict=True))
