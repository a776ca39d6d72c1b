"""examples/hidden_markov.py, against enumerating every path, and against the truth that it fits."""

import itertools
import sys
from pathlib import Path

import gyre as gy
import numpy as np
import pytest
import scipy.special
import scipy.stats

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples"))
import hidden_markov as example  # noqa: E402


def score_of_each_path(model, signal):
    densities = scipy.stats.norm.logpdf(signal[:, None], model.means, np.exp(model.log_deviations))
    moves = scipy.special.log_softmax(np.asarray(model.moves), 1)
    return {
        path: densities[range(len(path)), path].sum() + moves[path[:-1], path[1:]].sum() - np.log(3)
        for path in itertools.product(range(3), repeat=len(signal))
    }


def test_likelihood_and_best_path():
    model, rng = example.HiddenMarkov(), np.random.default_rng(1)
    model.moves.assign(rng.normal(size=(3, 3)).astype(np.float32))
    signals, lengths = rng.normal(size=(2, 5)).astype(np.float32), np.array([5, 2])
    total = 0
    for signal, length in zip(signals, lengths):
        scores = score_of_each_path(model, signal[:length])
        assert tuple(model.decode(signal[:length]).tolist()) == max(scores, key=scores.get)
        total += scipy.special.logsumexp(list(scores.values()))
    loss = gy.function(model.loss)({"signal": signals, "lengths": lengths})
    assert float(loss) == pytest.approx(-total / 7, 1e-5)


def test_it_finds_the_regimes():
    rng = np.random.default_rng(0)
    model = example.fit([example.simulate(rng)[0] for _ in range(200)])
    np.testing.assert_allclose(model.means, example.MEANS, atol=0.1)
    np.testing.assert_allclose(np.exp(model.log_deviations), example.DEVIATIONS, atol=0.05)
    np.testing.assert_allclose(np.diag(gy.softmax(model.moves)), example.STAY, atol=0.03)
