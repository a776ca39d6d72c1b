import gyre as gy
import numpy as np

random = np.random.default_rng(0)
lengths = random.integers(1, 9, 10000)
digits = random.integers(0, 10, (10000, 8)) * (np.arange(8) < lengths[:, None])
remainders = digits.sum(axis=1) % 3


def scores_of(x):
    numbers, length = x
    embedded = gy.embedding(numbers, "digit", 10, 16)
    outputs, state = gy.dynamic_rnn(gy.gru_cell("gru", 32), embedded, sequence_length=length)
    return gy.dense(state, "scores", 3)


model = gy.Model(scores_of)
model.add_loss(gy.cross_entropy)
model.add_metric("accuracy", gy.metric_accuracy)
model.fit(gy.Adam(0.01), (digits[:9000], lengths[:9000]), remainders[:9000],
          batch_size=50, epochs=11, shuffle=True)

held_out = model.evaluate((digits[9000:], lengths[9000:]), remainders[9000:], batch_size=50)
assert held_out["accuracy"] > 0.99
