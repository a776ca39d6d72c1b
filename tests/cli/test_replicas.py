"""Training on several replicas, as threads and as ranks."""

import json
import os
import subprocess

import pytest
from running import (
    classify, command, forecast, gyre, language, messages, refusal, results, sales, save, sentences,
)  # fmt: skip

CONTENT = {language: sentences(), classify: messages(), forecast: sales()}
# The history averages over loops, so their lengths must not depend on the clock.
EXACT = ["--dropout", 0, "--steps", 6, "--iterations-per-loop", 2]
V2 = ["--input-mode", "per-host-v2"]

needs_mpi = pytest.mark.skipif("GYRE_MPIRUN" not in os.environ, reason="the build has no MPI")


def training_loss(folder):
    return json.loads((folder / "history.json").read_text())[-1]["training"]["loss"]


@pytest.mark.parametrize("task", CONTENT)
def test_every_mode_trains_on_the_batches_of_one_replica(task, tmp_path):
    data = save(tmp_path / "data", CONTENT[task])
    gyre(*task(data, tmp_path / "one", *EXACT))
    for i, flags in enumerate(
        [
            ["--input-mode", "per-host"],
            ["--input-mode", "per-shard"],
            ["--input-mode", "broadcast", "--sliced-eval"],
            [*V2, "--parallel-input"],
            [*V2, "--cores-per-replica", 2, "--partition", "1x2"],
        ]
    ):
        gyre(*task(data, tmp_path / str(i), *EXACT, "--replicas", 2, *flags))
        assert training_loss(tmp_path / str(i)) == pytest.approx(training_loss(tmp_path / "one"), 1e-5)


@needs_mpi
def test_mpirun_needs_no_flag_and_one_rank_speaks(tmp_path):
    data = save(tmp_path / "data", messages())
    words = command(*classify(data, tmp_path / "many", *EXACT, "--json"))
    job = [os.environ["GYRE_MPIRUN"], "vader", "3", *words]
    done = subprocess.run(job, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("to train on") == 1
    alone = results(*classify(data, tmp_path / "one", *EXACT))
    assert json.loads(done.stdout) == pytest.approx(alone, 1e-5)


@needs_mpi
@pytest.mark.parametrize("task", CONTENT)
def test_ranks_that_read_different_files_are_refused(task, tmp_path):
    first = save(tmp_path / "first", CONTENT[task])
    second = save(tmp_path / "second", "".join(first.read_text().splitlines(True)[:-1])[:-1])
    ranks = [command(*task(data, tmp_path / "model", *EXACT)) for data in (first, second)]
    job = [os.environ["GYRE_MPIRUN"], "vader", "1", *ranks[0], ":", "-n", "1", *ranks[1]]
    done = subprocess.run(job, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode != 0
    assert "the ranks have read different data" in done.stderr


def test_a_cluster_that_would_be_ignored_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": ["first:1", "second:1"]}}')
    data = save(tmp_path / "data", sentences())
    assert "a cluster of 2 tasks" in refusal(*language(data, tmp_path / "model", *EXACT))


def test_a_carried_state_does_not_keep_other_replicas_from_resuming(tmp_path):
    data, out = save(tmp_path / "data", sentences()), tmp_path / "model"
    gyre(*language(data, out, "--steps", 4, "--replicas", 2))
    done = gyre(*language(data, out, "--steps", 8, "--replicas", 3, "--job-name", "later", "--json"))
    assert "[later] the checkpoint is from 2 replica(s)" in done.stderr
    assert json.loads(done.stdout)["step"] == 8
    assert any((out / "events" / "later").iterdir())


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--replicas", 0], "--replicas must be a whole number"),
        (["--cores-per-replica", 3], "gyre: --cores-per-replica must be 1, 2, 4"),
        (["--cores-per-replica", 2, "--threads", 3], "3 cores; set --replicas too"),
        (["--cores-per-replica", 2, "--input-mode", "per-shard"], "with --input-mode per-shard"),
        (["--partition", "2x1"], "--partition needs --input-mode per-host-v2"),
        ([*V2, "--cores-per-replica", 2, "--partition", "2x2"], "1 nor --cores-per-replica"),
        (["--partition", "2"], "two counts such as 2x1"),
        (["--input-delay", -1], "--input-delay must be"),
        (["--job-name", "../up"], "--job-name must be fit"),
    ],
)
def test_a_broken_rule_is_a_misuse(flags, expected, tmp_path):
    assert expected in refusal(*language("none", tmp_path / "model", *flags), status=2)
    assert not (tmp_path / "model").exists()
