"""The benchmarks written in Python give the losses that the peers agree on."""

import json
import os
import sys
from pathlib import Path

import pytest

BENCH = Path(__file__).resolve().parents[2] / "bench"
sys.path.insert(0, str(BENCH / "python"))


@pytest.mark.parametrize(
    "name, form", [("ode", "trainer"), ("ode", "function"), ("cell", "trainer")]
)
def test_losses(name, form):
    import workloads_in_python

    if name == "cell" and not Path(os.environ.get("GYRE_DATA", ""), "tinyshakespeare.txt").exists():
        pytest.skip("GYRE_DATA has no tinyshakespeare.txt")
    train = workloads_in_python.build(name, form)
    found = {"loss_1": train(0, 1), "loss_3": train(1, 2), "loss_20": train(3, 17)}
    assert found == pytest.approx(json.loads((BENCH / "peers/losses.json").read_text())[name], 2e-4)
