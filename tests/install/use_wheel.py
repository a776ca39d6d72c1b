"""`use_wheel.py [HOSTS]` trains a model with the installed package, and takes one through ONNX."""

import sys

import gyre as gy
import numpy as np

X = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)
Y = X @ np.array([[1], [-2], [0.5]], np.float32)


def fit() -> gy.Model:
    model = gy.Model(lambda x: gy.dense(x, "out", 1))
    model.add_loss(gy.squared_error)
    model.fit(gy.Adam(0.1), X, Y, batch_size=16, epochs=60)
    return model


assert "site-packages" in gy.__file__
if len(sys.argv) > 1:
    hosts, model = gy.replicate(lambda: (gy.replica().hosts, fit()))
    assert hosts == int(sys.argv[1])
else:
    model = fit()
    gy.function(lambda x: {"y": abs(x) ** 1.7}).export_onnx("power.onnx", X)  # pow is SLEEF's
    np.testing.assert_allclose(gy.import_onnx("power.onnx")({"x": X})["y"], abs(X) ** 1.7, 1e-5)
np.testing.assert_allclose(model.predict(X, batch_size=16), Y, atol=0.01)
