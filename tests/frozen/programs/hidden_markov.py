"""Finds the regimes of noisy signals with a hidden Markov model, and no labels.

The forward algorithm is a recurrent cell, so `dynamic_rnn` runs it over a batch of ragged signals
and Adam climbs its likelihood. Viterbi's algorithm, a scan each way, then names the regimes.

    python examples/hidden_markov.py
"""

import math

import gyre as gy
import numpy as np

REGIMES = 3
MEANS, DEVIATIONS, STAY = np.array([-2.0, 0.0, 3.0]), np.array([0.5, 1.0, 0.7]), 0.9
STEPS = 300


def simulate(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A signal of any length, and the regime of each of its samples."""
    length = rng.integers(20, 80)
    jumps = (rng.random(length) > STAY) * rng.integers(1, REGIMES, length)
    regimes = (rng.integers(REGIMES) + jumps.cumsum()) % REGIMES
    return rng.normal(MEANS[regimes], DEVIATIONS[regimes]).astype(np.float32), regimes


class HiddenMarkov:
    def __init__(self) -> None:
        self.means = gy.Variable(np.linspace(-1, 1, REGIMES), np.float32, name="means")
        self.log_deviations = gy.Variable(gy.zeros(REGIMES), name="log_deviations")
        self.moves = gy.Variable(gy.zeros((REGIMES, REGIMES)), name="moves")  # logits, by origin

    def log_densities(self, x: gy.Tensor) -> gy.Tensor:
        z = (x[..., None] - self.means) * gy.exp(-self.log_deviations)
        return -0.5 * z**2 - self.log_deviations - 0.5 * math.log(2 * math.pi)

    def loss(self, batch: dict[str, gy.Tensor]) -> gy.Tensor:
        """Minus the log-likelihood, for each sample."""
        signals, lengths, log_moves = batch["signal"], batch["lengths"], gy.log_softmax(self.moves)

        def observe(x: gy.Tensor, belief: gy.Tensor) -> tuple[gy.Tensor, gy.Tensor]:
            joint = belief + self.log_densities(x)
            posterior = gy.log_softmax(joint)
            return gy.logsumexp(joint, -1), gy.logsumexp(posterior[:, :, None] + log_moves, 1)

        prior = gy.full((signals.shape[0], REGIMES), -math.log(REGIMES))
        evidence, _ = gy.dynamic_rnn(observe, signals, prior, lengths)
        return gy.reduce_loss(-evidence, mask=gy.sequence_mask(lengths, signals.shape[1]))

    @gy.function(varying={"signal": 0})
    def decode(self, signal: gy.Tensor) -> gy.Tensor:
        """The likeliest path of regimes."""
        densities, log_moves = self.log_densities(signal), gy.log_softmax(self.moves)

        def extend(scores: gy.Tensor, density: gy.Tensor) -> tuple[gy.Tensor, gy.Tensor]:
            paths = scores[:, None] + log_moves
            return paths.max(0) + density, paths.argmax(0)

        scores, origins = gy.scan(extend, densities[0], densities[1:])
        first, rest = gy.scan(lambda at, came: (came[at], at), scores.argmax(), origins, True)
        return gy.concat([first[None], rest])


def fit(signals: list[np.ndarray]) -> HiddenMarkov:
    offsets = np.cumsum([0, *map(len, signals)])
    data = gy.Dataset.from_ragged({"signal": np.concatenate(signals)}, offsets)
    data = data.shuffle().padded_batch(20, lengths={"signal": "lengths"}).repeat()
    model, adam = HiddenMarkov(), gy.Adam(0.1, decay="cosine", decay_steps=STEPS)
    gy.Trainer(lambda batch: adam.minimize(model.loss(batch)), data).train(STEPS)
    return model


def main() -> None:
    rng = np.random.default_rng(0)
    model = fit([simulate(rng)[0] for _ in range(200)])
    held_out = (simulate(rng) for _ in range(40))
    right = np.concatenate([model.decode(signal) == regimes for signal, regimes in held_out])
    print("means", np.round(model.means, 2), "for", MEANS)
    print("deviations", np.exp(model.log_deviations).round(2), "for", DEVIATIONS)
    print("staying", np.diag(gy.softmax(model.moves)).round(2), "for", STAY)
    print(f"{right.mean():.1%} of new samples are put in the right regime")


if __name__ == "__main__":
    main()
