"""`gyre inspect` and `gyre predict` on ONNX files. The program is GYRE_COMMAND."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest
import real_models as m
from support import assert_close, by_onnxruntime, floats, of_node


def gyre(*words, status=0):
    done = subprocess.run([os.environ["GYRE_COMMAND"], *words], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_inspect():
    facts = json.loads(gyre("inspect", m.exported("packed"), "--json"))
    assert facts["inputs"] == {"ids": "i64[?,?]", "lengths": "i64[?]"}
    assert facts["weights"]["embedding.weight"] == "f32[1000,64]"
    assert facts["parameters"] == sum(p.numel() for p in m.module("packed").parameters())
    assert "  16k/decoder.rnn.bias_hh  " in gyre("inspect", m.silero("6.3"))


def test_predict_takes_the_types_that_numpy_saves():
    inputs = m.sound(2)
    np.savez_compressed("in.npz", **inputs | {"input": inputs["input"].astype(float)})
    found = json.loads(gyre("predict", m.silero("6.3"), "in.npz"))
    assert_close(found, by_onnxruntime(m.silero("6.3"), inputs))


def test_predict_with_one_array_and_numbers_that_json_lacks():
    onnx.save(of_node("Log", {"x": floats(3)})[0], "LOG.ONNX")
    np.save("x.npy", [1, 0, -1])
    assert gyre("predict", "LOG.ONNX", "x.npy") == '{"y0":[0,"-Infinity","NaN"]}\n'


def test_mistakes():
    onnx.save(of_node("Add", {"a": np.int32([1]), "b": np.int32([1])})[0], "add.onnx")
    np.save("one.npy", [1])
    np.savez("half.npz", a=[1], b=[0.5])
    np.savez("other.npz", a=[1], c=[1])
    assert "npz" in gyre("predict", "add.onnx", "one.npy", status=1)
    assert '"b" has a value that is no i32' in gyre("predict", "add.onnx", "half.npz", status=1)
    assert 'no input "c"; it has: a, b' in gyre("predict", "add.onnx", "other.npz", status=1)
    assert "absent.onnx" in gyre("inspect", "absent.onnx", status=1)
    assert "take an ONNX file" in gyre("eval", "add.onnx", "one.npy", status=2)
