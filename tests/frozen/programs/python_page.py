import gyre as gy
import numpy as np

x = np.random.default_rng(0).normal(size=(256, 12, 3)).astype(np.float32)
y = x[:, :, 0].sum(axis=1) > 0


def forward(x):
    outputs, (h, c) = gy.dynamic_rnn(gy.lstm_cell("lstm", 16), x)
    return gy.dense(h, "logits", 2)


model = gy.Model(forward)
model.add_loss(gy.cross_entropy)
model.add_metric("accuracy", gy.metric_accuracy)
last = model.fit(gy.Adam(0.01), x, y.astype(int), batch_size=32, epochs=20, shuffle=True)
assert last["accuracy"] > 0.9 and model.predict(x, batch_size=64).shape == (256, 2)

@gy.function(varying={"x": (0, 1), "lengths": 0})
def encode(x, lengths):
    return gy.dynamic_rnn(gy.gru_cell("encoder", 8), x, sequence_length=lengths)[1]


assert encode(x[:2], [12, 5]).shape == (2, 8)
assert encode(x[:3, :7], [7, 0, 1]).shape == (3, 8)  # the same program

import scipy.optimize


def cost(theta, series):  # of exponential smoothing
    def step(level, y):
        return level + gy.sigmoid(theta[0]) * (y - level), (y - level) ** 2

    return gy.scan(step, theta[1], series)[1].mean()


series = np.sin(np.arange(200) / 30) + np.random.default_rng(0).normal(size=200) / 4
objective = gy.function(gy.value_and_grad(cost))
assert scipy.optimize.minimize(objective, [0, 0], args=(series,), jac=True).success

import tempfile


def sentences():
    for length in range(1, 9):
        yield {"ids": np.arange(length), "parity": length % 2}


def step(batch):
    words = gy.embedding(batch["ids"], "words", 8, 4)
    logits = gy.dense(gy.sequence_mean(words, batch["lengths"]), "parity", 2)
    gy.metric_accuracy("accuracy", logits, batch["parity"])
    return optimizer.minimize(gy.cross_entropy(logits, batch["parity"]))


with gy.Context(seed=1), tempfile.TemporaryDirectory() as folder:
    spec = {"ids": gy.Spec([None], np.int32), "parity": gy.Spec([], np.int32)}
    data = gy.Dataset.from_generator(sentences, spec).repeat()
    data = data.padded_batch(4, lengths={"ids": "lengths"}).prefetch(2)
    optimizer = gy.Adam(0.1)
    trainer = gy.Trainer(step, data)
    with gy.Controller(trainer, iterations_per_loop=100, checkpoint_dir=folder) as controller:
        assert controller.train(500)["accuracy"] == 1
