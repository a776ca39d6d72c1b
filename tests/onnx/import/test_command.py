"""`gyre inspect`, `predict` and `export` on ONNX files. The program is GYRE_COMMAND."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest
import real_models as m
from support import assert_close, by_onnxruntime, floats, ints, of_node, parsed, run_as_c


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


def test_export_in_the_declared_shapes(tmp_path):
    onnx.save(parsed("g (float[2, 3] x) => (float[2, 3] y) { y = Softmax(x) }"), "m.onnx")
    gyre("export", "m.onnx", "--out", "soft")
    inputs = {"x": floats(2, 3)}
    expected = by_onnxruntime(tmp_path / "m.onnx", inputs)[0].ravel()
    assert_close(run_as_c(tmp_path, "soft", inputs, "y", 6), expected)
    assert "ONNX already" in gyre("export", "m.onnx", "--out", "n.onnx", status=2)
    assert "only to an ONNX" in gyre("export", ".", "--out", "soft", "--like", "x.npy", status=2)


def test_export_fixes_what_must_be_fixed(tmp_path):
    x = floats(2, 3)
    onnx.save(of_node("ReduceSum", {"x": x, "axes": ints(1)})[0], "m.onnx")
    assert "shape of input" in gyre("export", "m.onnx", "--out", "sums", status=2)
    np.savez("like.npz", x=np.zeros((2, 3)), axes=[1])
    gyre("export", "m.onnx", "--like", "like.npz", "--out", "sums")
    assert_close(run_as_c(tmp_path, "sums", {"x": x}, "y0", 2), x.sum(1))


def test_export_a_loop_that_the_data_ends(tmp_path):
    path, inputs = m.exported("halting"), {"x": m.noise(4, 32)}
    np.save("x.npy", inputs["x"])
    words = "export", path, "--like", "x.npy", "--out", "halting"
    assert "--maximum-trips" in gyre(*words, status=1)
    gyre(*words, "--maximum-trips", "500")
    [name], [expected] = m.session(path).get_outputs(), by_onnxruntime(path, inputs)
    found = run_as_c(tmp_path, "halting", inputs, f"item_{name.name}.data", expected.size)
    assert_close(found, expected.ravel())


def test_export_a_list_that_an_input_counts(tmp_path):
    model = parsed("""
        g (float[2] x) => (float[?, 2] y) {
            total = ReduceSum<keepdims = 0>(x)
            count = Cast<to = 7>(total)
            none = SequenceEmpty()
            all = Loop(count, , none) <body = b (int64 i, bool c, seq(float[2]) so_far) =>
                                                (bool d, seq(float[2]) more) {
                d = Identity(c)
                more = SequenceInsert(so_far, x)
            }>
            y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
        }""")
    onnx.save(model, "m.onnx")
    gyre("export", "m.onnx", "--out", "rows", "--maximum-trips", "5")
    assert_close(
        run_as_c(tmp_path, "rows", {"x": np.float32([1, 2])}, "y.data", 6), np.tile([1, 2], 3)
    )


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
