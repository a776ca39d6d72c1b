"""A folder of `Model.fit` and a weights file, which Python stored in format 1, open whole.

They hold the names that Python chose for unnamed variables and for an optimizer's state. Run as a
program, with a new folder's name, this makes the files; that is for adding a later format.
"""

import json
import shutil
import sys
from pathlib import Path

import gyre as gy
import numpy as np
import pytest
from safetensors.numpy import load_file

STORED = Path(__file__).resolve().parent / "python"
SAVED, LAST = 2, 4  # epochs
X = np.sin(np.arange(48.0) ** 2).reshape(12, 4, 1)
Y = X.sum(1)


def new_model():
    gain, offset = gy.Variable(np.ones(1)), gy.Variable(np.zeros(1))

    def forward(x):
        state = gy.dynamic_rnn(gy.gru_cell("gru", 3), x)[1]
        return gy.dense(gy.dropout(state, 0.25), "output", 1) * gain + offset

    model = gy.Model(forward)
    model.add_loss(gy.squared_error)
    return model


def fit(model, epochs, folder):
    settings = {"batch_size": 4, "shuffle": True, "checkpoint_interval": 3, "max_to_keep": 1}
    model.fit(gy.Adam(0.05), X, Y, epochs=epochs, checkpoint_dir=folder, **settings)
    return model.predict(X, batch_size=4)


def expected(key):
    return pytest.approx(np.array(json.loads((STORED / "expected.json").read_text())[key]), 1e-9)


def test_a_fit_resumes_without_a_seed_and_ends_like_the_unbroken_one(tmp_path):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    with gy.Context(threads=1):
        assert fit(new_model(), LAST, folder) == expected("last")
    (old,), (new,) = (path.glob("ckpt-*") for path in (STORED / "run", folder))
    assert load_file(old).keys() <= load_file(new).keys()


def test_weights_give_the_predictions_that_they_gave():
    with gy.Context(threads=1):
        model = new_model()
        model.predict(X, batch_size=4)  # makes the layers' variables
        gy.Checkpoint.read(STORED / "weights.safetensors").restore(weights_only=True)
        assert model.predict(X, batch_size=4) == expected("saved")


def record(stored):
    stored.mkdir()
    with gy.Context(seed=0, threads=1):
        saved = fit(new_model(), SAVED, stored / "run")
        gy.Checkpoint(weights_only=True, except_scope="adam").write(stored / "weights.safetensors")
    with gy.Context(seed=0, threads=1):
        last = fit(new_model(), LAST, stored / "unbroken")
    shutil.rmtree(stored / "unbroken")
    (stored / "run" / "lock").unlink()
    results = {"saved": saved.tolist(), "last": last.tolist()}
    (stored / "expected.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
