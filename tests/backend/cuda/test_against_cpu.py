"""The CUDA back end against the CPU's. These run on a real GPU as well as on the double."""

import contextlib
import queue
import threading
import time

import gyre as gy
import numpy as np
import pytest
from both_devices import Regression, X, assert_alike, normal, on_both
from gyre._native import ffi, lib

# ---- Programs


def recurrent(w, u, xs, ids):
    def step(h, x):
        h = gy.tanh(h @ u + gy.gather(w, x))
        return h, h.max(1)

    h, peaks = gy.scan(step, xs, ids)
    return gy.square(h).sum() + gy.softmax(peaks.T @ peaks).var()


def recurrent_inputs(rows, units):
    ids = np.random.default_rng(0).integers(0, 5, (7, rows))
    return normal(5, units), normal(units, units) / units**0.5, normal(rows, units, seed=1), ids


@pytest.mark.parametrize(("rows", "units"), [(3, 9), (2, 100), (70, 67)])
@pytest.mark.parametrize("reverses", [False, True])
def test_a_recurrence_and_its_gradient(rows, units, reverses, monkeypatch):
    """The sizes give one block, a team that holds the weights, and parts with tiled products."""
    if reverses:
        monkeypatch.setenv("GYRE_DOUBLE_REVERSE", "1")
    given = recurrent_inputs(rows, units)
    assert_alike(lambda: gy.function(gy.grad(recurrent, (0, 1, 2)))(*given), 2e-4)


def test_reference_kernels_and_draws():
    def mixed(x):
        square = x[:, :5] @ x[:, :5].T + 5 * np.eye(9, dtype=np.float32)
        solved = gy.solve(gy.stack([square, 2 * square]), gy.stack([x, x]))
        draws = gy.random_normal((9, 7)), gy.random_uniform(()), gy.random_poisson(x * x)
        return gy.sort(x), gy.cumsum(x, 1), gy.argmax(x, 1), solved, gy.eigh(square)[0], *draws

    assert_alike(lambda: gy.function(mixed)(normal(9, 7)))


# ---- Failures


def message_of(f, *given):
    with pytest.raises(gy.Error) as caught:
        gy.function(f, varying=[0])(*given)
    return type(caught.value), str(caught.value)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: gy.gather(x, gy.arange(5) * 2),
        lambda x: gy.scan(lambda h, i: (h + x[i], None), x[0], gy.arange(9))[0],
        lambda x: x.reshape(5, 5),
        lambda x: gy.TensorArray(gy.float32, 0, dynamic_size=True).write(0, x).write(1, x[1:]).stack(),
        lambda x: gy.check(x.sum() > 100, "too small"),
    ],
)
def test_a_failed_check_has_the_cpu_s_message(f):
    found, expected = on_both(lambda: message_of(f, normal(6, 4)))
    assert found == expected


def test_a_step_that_fails_leaves_the_last_whole_step():
    rows = X[:200].copy()
    rows[4 * 30, 1:] = np.inf

    def job():
        model = Regression(gy.Dataset.from_arrays(rows).batch(4))
        with pytest.raises(gy.Error) as caught:
            model.train(45)
        return str(caught.value), model.w.numpy()

    (found, w), (expected, cpu_w) = on_both(job)
    assert found == expected and "at step 31" in found
    np.testing.assert_allclose(w, cpu_w, atol=1e-5)


# ---- Variables


def test_the_host_and_kernels_take_turns_with_a_variable():
    with gy.Context(device="cuda"):
        v = gy.Variable(np.ones(5, np.float32), name="v")
        double = gy.function(lambda: v.assign(2 * v))
        double()
        v.assign_add(np.ones(5, np.float32))
        double()
        assert (v.numpy() == 6).all()
        double()
        v.assign(np.arange(5, dtype=np.float32))
        double()
        assert (v + 1).numpy().tolist() == [1, 3, 5, 7, 9]


def test_an_address_from_gy_var_get_stays_up_to_date():
    with gy.Context(seed=1, device="cuda"):
        model = Regression()
        held = np.frombuffer(ffi.buffer(lib.gy_var_get(model.w._pointer).data, 24), np.float32)
        model.train(5)
        seen = held.copy()
        assert seen.all() and np.array_equal(seen, model.w.numpy().ravel())


# ---- Training


def test_a_user_s_host_call_sees_the_variables_of_its_own_step():
    def job():
        seen = []

        def note(x):
            gy.cond(x[0, 0] > 0.5, lambda: gy.host_call(lambda _: seen.append(model.w.numpy().copy()), x), lambda: None)

        model = Regression(also=note)
        model.train(30)
        assert len(seen) > 3
        return seen

    assert_alike(job)


@pytest.mark.parametrize("takes_more", [False, True])
def test_a_generator_may_wait_for_the_step_before(takes_more):
    def job():
        w, given = gy.Variable(np.ones(3, np.float32), name="w"), queue.Queue()

        def replies():
            while True:
                yield given.get_nowait()

        def step(x):
            if takes_more:
                x += gy.cond(x > 5, lambda: others.draw(), lambda: 0 * x)
            w.assign(w + x)
            gy.host_call(lambda y: given.put(np.float32(y[0])), w)

        drawn = []
        counted = (drawn.append(i) or np.float32(i) for i in range(99))
        others = iter(gy.Dataset.from_generator(lambda: counted, gy.Spec()))
        given.put(np.float32(1))
        gy.Trainer(step, gy.Dataset.from_generator(replies, gy.Spec())).train(6)
        return w.numpy(), len(drawn)

    assert_alike(job)


def test_another_thread_sees_a_loop_s_progress_and_can_change_a_variable():
    with gy.Context(device="cuda"):
        stops = gy.Variable(np.zeros(4, np.float32), name="stops")
        model, step = Regression(also=lambda x: gy.check(stops[0] == 0, "stopped")), gy.global_step()
        model.train(1)

        def watch():
            deadline = time.monotonic() + 30
            while step.item() < 20 and time.monotonic() < deadline:
                time.sleep(0.001)
            stops.assign(np.ones(4, np.float32))
            if not ended.wait(deadline - time.monotonic()):
                model.trainer.cancel()

        ended, watcher = threading.Event(), threading.Thread(target=watch)
        watcher.start()
        with pytest.raises(gy.CheckError, match="stopped"):
            model.train(10**12)
        ended.set()
        watcher.join()
        assert step.item() >= 20


def test_no_batch_or_failure_of_a_generator_is_lost():
    """The generator can be read only once, its batches grow, and it ends by failing."""

    def job():
        def batches():
            yield from (X[i : 2 * i + 1] for i in range(40))
            raise KeyError("the source broke")

        source = batches()
        spec = gy.Spec((None, 6), gy.float32)
        data = gy.Dataset.from_generator(lambda: source, spec)
        model = Regression(data, lambda x: gy.check((x.shape[0] != 12) | (patience > 0), "not yet"))
        with pytest.raises(gy.Error, match="not yet.*step 12"):
            model.train(100)
        patience.assign(1)
        with pytest.raises(KeyError, match="the source broke"):
            model.train(100)
        with pytest.raises(gy.EndOfDataError):
            model.train(100)
        return model.w.numpy(), gy.global_step().numpy()

    results = []
    for device in "cuda", "cpu":
        with gy.Context(seed=1, device=device):
            patience = gy.Variable(0, name="patience")
            results.append(job())
    assert results[0][1] == results[1][1] == 40
    np.testing.assert_allclose(results[0][0], results[1][0], atol=1e-5)


def test_a_row_that_fails_far_ahead_fails_its_own_step():
    def job():
        def checked(x):
            gy.check(gy.all(x[:, 0] != X[4 * 30, 0]), "a bad row")
            return x

        model = Regression(gy.Dataset.from_arrays(X).batch(4).map(checked))
        with pytest.raises(gy.CheckError, match="a bad row"):
            model.train(100)
        assert gy.global_step().numpy() == 30
        return [model.w.numpy()]

    assert_alike(job)


def test_a_checkpoint_moves_between_devices_and_resuming_is_exact(tmp_path):
    def run(device, folder, steps):
        with gy.Context(seed=1, device=device):
            model = Regression()
            gy.Controller(model.trainer, checkpoint_dir=tmp_path / folder, iterations_per_loop=5).train(steps)
            return model.w.numpy()

    whole = run("cuda", "whole", 20)
    run("cuda", "broken", 7)
    assert np.array_equal(run("cuda", "broken", 20), whole)
    for device, steps in ("cpu", 6), ("cuda", 13), ("cpu", 20):
        moved = run(device, "moved", steps)
    np.testing.assert_allclose(moved, whole, atol=1e-5)


def test_the_profile_times_each_kind_of_step():
    with gy.Context(device="cuda", profile=True) as context:
        gy.function(gy.grad(recurrent))(*recurrent_inputs(3, 9))
        line = next(line.split() for line in context.profile().splitlines() if "matmul f32[3,9]" in line)
    assert float(line[0]) > 0 and int(line[2]) == 7


# ---- Replicas


def replica_job(also=lambda x: None):
    """The batch's mean and the saved values of the loop make the first launches stop part way."""
    w, adam = gy.Variable(np.zeros((6, 900), np.float32), name="w"), gy.Adam(0.05, name="adam")

    def step(x):
        also(x)
        y = (x - gy.replica_mean(x.mean(0))) @ w + 1
        y = gy.while_loop(lambda s: s[1] < 40, lambda s: (gy.sin(s[0]), s[1] + 1), (y, 0))[0]
        return adam.minimize(gy.square(y - x[:, :1]).mean())

    trainer = gy.Trainer(step, gy.Dataset.from_arrays(X[:88]).batch(16))
    try:
        said = str(trainer.train(9)["loss"].shape)
    except gy.Error as error:
        said = str(error)
    return said, gy.global_step().numpy(), w.numpy()


@pytest.mark.filterwarnings("ignore:.*take turns")
@pytest.mark.parametrize("replicas", [2, 4])
def test_replicas_train_as_on_the_cpu(replicas):
    found, expected = on_both(lambda: gy.replicate(replica_job, gy.RunConfig(num_shards=replicas)))
    assert found[:2] == expected[:2] and found[1] == 6
    np.testing.assert_allclose(found[2], expected[2], atol=1e-4)


def test_a_step_that_fails_on_one_replica_commits_on_none():
    def check(x):
        gy.check(gy.all(x[:, 0] != X[16 * 3 + 12, 0]), "a bad row")

    def job():
        outcomes = []
        with contextlib.suppress(gy.Error):
            gy.replicate(lambda: outcomes.append(replica_job(check)), gy.RunConfig(num_shards=2))
        assert [("a bad row" in said, steps) for said, steps, _ in outcomes] == [(True, 3)] * 2
        return [w for _, _, w in outcomes]

    assert_alike(job, 1e-4)


# ---- Other libraries


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_arrays_come_from_and_go_to_another_library_s_gpu(name):
    library = pytest.importorskip(name)
    theirs = library.from_dlpack(gy.to_dlpack(X))
    assert theirs.__dlpack_device__() == (2, 0)
    np.testing.assert_array_equal(gy.from_dlpack(theirs * 2), 2 * X)
    with gy.Context(device="cuda"):
        np.testing.assert_array_equal(gy.function(lambda x: -x)(theirs[::2]), -X[::2])
