"""Replicas and the run configuration. Run as a script, this is one rank of a job."""

import os
import subprocess
import sys
from pathlib import Path

import gyre as gy
import numpy as np
import pytest

Mode = gy.InputMode
pytestmark = pytest.mark.filterwarnings("ignore:.*take turns")

X = np.random.default_rng(0).normal(size=(21, 3))
Y = X @ np.array([[1.0], [-2.0], [0.5]])


def fit():
    model = gy.Model(lambda x: gy.dense(x, "out", 1))
    model.add_loss(gy.squared_error)
    model.fit(gy.Adam(0.1), X, Y, batch_size=8, epochs=3, shuffle=True)
    return model


@pytest.mark.parametrize("replicas", [1, 2, 4])
def test_replicas_fit_as_one_context_does(replicas):
    model = gy.replicate(fit, gy.RunConfig(num_shards=replicas))
    expected = fit().predict(X, batch_size=8)
    np.testing.assert_allclose(model.predict(X, batch_size=8), expected, rtol=1e-10)


@pytest.mark.skipif("GYRE_MPIRUN" not in os.environ, reason="the build has no MPI")
def test_a_script_runs_under_mpirun(tmp_path):
    job = [os.environ["GYRE_MPIRUN"], "vader", "2", sys.executable, "-B", __file__, str(tmp_path)]
    subprocess.run(job, check=True, stdin=subprocess.DEVNULL)
    first, second = (np.load(tmp_path / f"{host}.npy") for host in range(2))
    np.testing.assert_array_equal(first, second)
    (seed,) = {int((tmp_path / f"{host}.seed").read_text()) for host in range(2)}
    with gy.Context(seed=seed):
        np.testing.assert_allclose(first, fit().predict(X, batch_size=8), rtol=1e-10)


V2 = {"per_host_input_for_training": Mode.PER_HOST_V2, "num_cores_per_replica": 2}


@pytest.mark.parametrize(
    "fields",
    [
        *({"iterations_per_loop": n} for n in (0, -1, "012", "0s", "1.5h", "1H", " 1", "", "1|")),
        *({"num_shards": n} for n in (0, -1, 1.5, "2", True)),
        *({"num_cores_per_replica": n} for n in (0, 3, 256)),
        *({"initial_infeed_sleep_secs": n} for n in (-1, 0.5)),
        {"num_cores_per_replica": 2, "per_host_input_for_training": False},
        {"per_host_input_for_training": Mode.SLICED},
        {"eval_training_input_configuration": Mode.BROADCAST},
        {"host_call_every_n_steps": 0},
        {"job_name": "a/b"},
        {"input_partition_dims": [[2, 1]], "num_cores_per_replica": 2},
        {"input_partition_dims": [[2, 1]], "per_host_input_for_training": Mode.PER_HOST_V2},
        *({**V2, "input_partition_dims": dims} for dims in ([], [None, [2]], [[2], [2], [2]])),
        *({**V2, "input_partition_dims": [dims]} for dims in ([4, 1], [0, 2], [2.0], {"x": 2})),
    ],
    ids=str,
)
def test_a_broken_rule_is_refused_at_once(fields):
    with pytest.raises(gy.InvalidError):
        gy.RunConfig(**fields)


def test_the_job_name_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"service": {"tpu_worker_job_name": "found"}}')
    assert gy.replica() == gy.Replica(0, 1, 0, 1, None)
    assert gy.replicate(gy.replica, gy.RunConfig(num_shards=2)) == gy.Replica(0, 2, 0, 1, "found")


@pytest.mark.filterwarnings("error")
def test_too_many_replicas_warn():
    with pytest.warns(RuntimeWarning, match="take turns"):
        gy.replicate(gy.replica, gy.RunConfig(num_shards=os.cpu_count() + 1))


def test_replicas_with_different_data_are_refused():
    def own():
        return X + gy.replica().number

    def fit_own():
        model = gy.Model(lambda x: gy.dense(x, "out", 1))
        model.add_loss(gy.squared_error)
        model.fit(gy.SGD(0.1), own(), Y, batch_size=8)

    def predict_own():
        gy.Model(lambda x: x + 1).predict(own(), batch_size=8)

    def shard_own_order():
        number = gy.replica().number
        data = gy.Dataset.from_arrays(X).shuffle(seed=number).shard(2, number).batch(4)
        gy.Trainer(gy.mean, data).train(1)

    def capture_own():
        gy.Trainer(lambda: gy.mean(gy.random_uniform([], dtype=np.float64) * own())).train(1)

    for use in fit_own, predict_own, shard_own_order, capture_own:
        with pytest.raises(gy.InvalidError, match=r"different (data|arrays)"):
            gy.replicate(use, gy.RunConfig(num_shards=2))


def counting(given):
    rows = gy.Dataset.from_arrays((np.arange(1.0, 9.0)[:, None], np.arange(8)))
    return rows.shard(given.shards, given.shard).batch(given.batch_size)


def gathered(steps=2):
    seen = []
    trainer = gy.Trainer(lambda batch: batch[0], gy.distribute(counting, 4), host_call=seen.append)
    trainer.train(steps)
    return [output["loss"].ravel().tolist() for output in seen]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [[1, 2, 3, 4], [5, 6, 7, 8]]),
        ({"per_host_input_for_training": False}, [[1, 3, 2, 4], [5, 7, 6, 8]]),
        ({"host_call_every_n_steps": 2}, [[1, 2, 3, 4]]),
        ({"feed_hook": lambda batch: (-batch[0], batch[1])}, [[-1, -2, -3, -4], [-5, -6, -7, -8]]),
        ({**V2, "input_partition_dims": [[2, 1], None]}, [[1, 2, 3, 4], [5, 6, 7, 8]]),
    ],
)
def test_host_calls_gather_the_batches(fields, expected):
    assert gy.replicate(gathered, gy.RunConfig(num_shards=2, **fields)) == expected


def test_sharded_evaluation_of_a_generator_counts_each_record_once():
    def losses(given):
        return gy.Dataset.from_generator(lambda: iter([10.0, 1.0, 2.0, 3.0, 9.0])).batch(
            given.batch_size
        )

    def step(batch):
        gy.metric_mean("mean", batch)
        return gy.replica_sum(gy.sum(gy.ones_like(batch)))

    def evaluate():
        data = gy.distribute(losses, 4, evaluates=True)
        return gy.Evaluator(
            step, data, reduce=lambda n, more: more if n is None else n + more
        ).evaluate()

    assert gy.replicate(evaluate, gy.RunConfig(num_shards=4)) == {"mean": 5, "result": 5}


def test_eager_code_can_meet():
    def average():
        return float(gy.replica_mean(gy.constant(float(gy.replica().number))))

    assert gy.replicate(average, gy.RunConfig(num_shards=4)) == 1.5


def test_the_exception_of_the_replica_at_fault_is_raised():
    def fail():
        if gy.replica().number == 1:
            raise KeyError("mine")
        gathered()

    with pytest.raises(KeyError, match="mine"):
        gy.replicate(fail, gy.RunConfig(num_shards=2))


if __name__ == "__main__":
    host, model = gy.replicate(lambda: (gy.replica().host, fit()))
    (Path(sys.argv[1]) / f"{host}.seed").write_text(str(model.context.seed))
    np.save(Path(sys.argv[1]) / f"{host}.npy", model.predict(X, batch_size=8))
