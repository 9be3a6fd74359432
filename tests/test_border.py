"""Whatever crosses from Python to Rust ends in a result or a clear exception.

A panic is a `BaseException`, so it passes `CLEAR` and fails the test.
"""

import contextlib
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import swarmfit as sf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from swarmfit import _native, xray

CLEAR = (ValueError, TypeError, MemoryError)
DTYPES = st.sampled_from(["f8", "f8", "f4", "f2", ">f8", "i2", "i8", "u1", "?"])
NUMBERS = st.floats() | st.floats(-3, 3) | st.sampled_from([0.0, 1.0, 1e30, 1e-30])
COUNTS = st.integers(-1, 12) | st.sampled_from([2**31, 2**64, 1e30, 0.5])
STRATEGIES = st.sampled_from(["auto", "taiw", "constriction"]) | st.builds(
    sf.Strategy,
    st.builds(sf.Adaptive, *[st.floats(allow_nan=False, allow_infinity=False)] * 2),
    boundary=st.sampled_from(["fly", "clip", "reflect", "periodic"]),
    draws=st.sampled_from(["particle", "dimension", "principal-axis"]),
    topology=st.sampled_from(["global", "ring", "von-neumann", "random", "centroid"]),
)
seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = st.sampled_from(
    [
        np.array,
        np.asfortranarray,
        lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
        lambda array: np.flip(np.flip(array).copy()),
        lambda array: np.broadcast_to(array, array.shape),
        unaligned,
    ]
)


@st.composite
def awkward(draw, *sides):
    """Of any real type and layout, read-only or not, with NaN and infinity."""
    shape = tuple(side if isinstance(side, int) else draw(st.integers(*side)) for side in sides)
    return draw(LAYOUTS)(draw(arrays.arrays(draw(DTYPES), shape)))


@seeded
@given(
    st.sampled_from(["sphere", "rastrigin", "griewank", "rosenbrock"]), awkward((0, 20), (0, 60))
)
def test_a_builtin_function_ignores_the_layout(name, points):
    fun = getattr(sf.functions, name)
    with contextlib.suppress(*CLEAR):
        np.testing.assert_array_equal(fun(points), fun(np.array(points, order="C")))


@seeded
@given(
    awkward((0, 4), 2),
    st.none() | awkward((0, 2), (0, 4)),
    STRATEGIES,
    COUNTS,
    st.sampled_from(["f4", "f8"]),
)
def test_minimize(bounds, x0, strategy, particles, dtype):
    with contextlib.suppress(*CLEAR):
        bounds = np.sort(bounds)
        found = sf.minimize(
            sf.functions.rastrigin,
            bounds,
            x0=x0,
            strategy=strategy,
            particles=particles,
            maxiter=5,
            dtype=dtype,
            rng=0,
        )
        assert np.isfinite(found.x).all()


@seeded
@given(STRATEGIES, st.sampled_from([1, 3, 50]), st.data())
def test_any_values_may_be_told(strategy, dimensions, data):
    swarm = sf.Swarm([(-1, 1)] * dimensions, strategy=strategy, particles=6, maxiter=6, rng=0)
    while not swarm.done:
        points = swarm.ask()
        assert (np.abs(points) <= 1).all()
        swarm.tell(data.draw(awkward(len(points))))


def test_a_checkpoint_with_any_byte_changed_is_refused_or_the_same(tmp_path):
    swarm, path = sf.Swarm([(-1, 1)], particles=4, rng=0), tmp_path / "run.zip"
    swarm.save(path)
    whole = path.read_bytes()
    for index, byte in enumerate(whole):
        path.write_bytes(whole[:index] + bytes([byte ^ 9]) + whole[index + 1 :])
        with contextlib.suppress(ValueError):
            np.testing.assert_array_equal(sf.Swarm.load(path).ask(), swarm.ask())


def test_a_pickle_with_any_byte_of_the_engine_changed_is_refused():
    swarm = sf.Swarm([(-1, 1)], particles=4, rng=0)
    whole, engine = pickle.dumps(swarm), swarm.__getstate__()["engine"]
    for index, byte in enumerate(engine, whole.index(engine)):
        with pytest.raises(ValueError, match="damaged"):
            pickle.loads(whole[:index] + bytes([byte ^ 9]) + whole[index + 1 :])


@seeded
@given(
    awkward((0, 5), (1, 5), (1, 20)),
    st.lists(NUMBERS, min_size=3, max_size=3),
    NUMBERS,
    st.integers(1, 20),
    NUMBERS,
)
def test_rendering_any_volume(values, spacing, pixel, side, angle):
    with contextlib.suppress(*CLEAR):
        volume = xray.Volume(values, np.diag([*spacing, 1]), hounsfield=False)
        camera = xray.Camera.from_c_arm(volume.center, (side, 9), pixel, primary=angle)
        assert xray.render(volume, camera, "cpu").shape == (1, side, 9)


@seeded
@given(awkward(3, 4) | arrays.arrays(float, (3, 4), elements=NUMBERS, fill=st.nothing()))
def test_rendering_with_any_matrix(spine, matrix):
    with contextlib.suppress(*CLEAR):
        assert np.isfinite(
            xray.render(spine, xray.Camera.from_matrix(matrix, (12, 17)), "cpu")
        ).all()


@pytest.fixture(scope="module")
def objective(spine):
    camera = xray.Camera.aimed("ap", spine.center, (64, 64), 5)
    return xray.PoseObjective(
        spine, xray.View(xray.render(spine, camera, "cpu")[0], camera), resolution=16, device="cpu"
    )


@seeded
@given(awkward((0, 3), 6))
def test_scoring_any_pose(objective, poses):
    with contextlib.suppress(*CLEAR):
        assert np.isfinite(objective(poses)).all()


@settings(seeded, max_examples=25)
@given(awkward((1, 24), (1, 24)))
def test_registering_any_image(spine, image):
    camera = xray.Camera.aimed("ap", spine.center, image.shape, 8)
    with contextlib.suppress(*CLEAR):
        found = xray.register(
            spine, xray.View(image, camera), search=xray.Flat(8, 2, 16), device="cpu", rng=0
        )
        assert found.verdict == "failed"


@seeded
@given(COUNTS, COUNTS, awkward((0, 3), (0, 17)), awkward((0, 3)))
def test_stepper_any_rows(particles, weights, rows, values):
    with contextlib.suppress(*CLEAR, OverflowError):
        stepper = _native.Stepper(sf.Strategy.taiw(), (particles, weights), 0)
        borrowed = (rows.copy(), rows.copy(), rows.copy(), values.copy())
        stepper.tell(borrowed, values)
        stepper.step(borrowed, 1, 0.5)


def test_threads_get_the_results_of_serial_calls(spine, objective):
    camera = xray.Camera.aimed("ap", spine.center, (40, 40), 5)

    def work(seed):
        return [
            sf.minimize(
                sf.functions.griewank,
                [(-9, 9)] * 200,
                strategy="taiw",
                particles=400,
                maxiter=3,
                rng=seed,
            ).fun,
            sf.study(sf.functions.sphere, [(-1, 1)], runs=4, maxiter=3, rng=seed).values.sum(),
            xray.render(spine, camera, "cpu").sum(),
            objective(np.full((9, 6), seed)).sum(),
        ]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(16))) == list(map(work, range(16)))


def test_one_swarm_in_several_threads_at_worst_says_so():
    swarm = sf.Swarm([(-1, 1)] * 100, strategy="constriction", particles=500, maxiter=200, rng=0)

    def work(_):
        messages = set()
        for _ in range(30):
            try:
                swarm.tell(sf.functions.sphere(swarm.ask()))
            except RuntimeError as error:
                messages.add(str(error))
        return messages

    with ThreadPoolExecutor(4) as threads:
        assert all(
            "borrowed" in each for messages in threads.map(work, range(4)) for each in messages
        )
    assert swarm.result().nit > 0
