"""Choosing weights, training them, and writing them back."""

import copy
import pickle

import gyre as gy
import ml_dtypes
import numpy as np
import onnx
import pytest
from support import assert_close, by_onnxruntime, floats, imported, of_node, parsed

LINE = parsed("""
    g (float[n, 2] x, bool steep) => (float[n, 1] y) <float[1] bias = {0.0}, float half = {0.5}> {
        slope = If(steep) <
            then_branch = t () => (float[2, 1] w) { w = Constant<value = float[2, 1] {2, 2}>() },
            else_branch = e () => (float[2, 1] w) { w = Constant<value = float[2, 1] {1, 1}>() }>
        product = Gemm(x, slope, bias)
        y = Mul(product, half)
    }""")


def test_weights_inside_branches_are_fitted_and_written_back(tmp_path):
    x = floats(64, 2)
    y = x @ np.float32([[3], [-1]]) + 2
    with gy.Context():
        net = imported(LINE, train=["w", "b*"], name="line")
        assert net.weights == {"bias": (1,), "w": (2, 1), "w#2": (2, 1)}
        assert [v.name for v in net.variables.values()] == ["line/w", "line/bias"]
        model = gy.Model(lambda x: net({"x": x, "steep": True})["y"])
        model.add_loss(gy.squared_error)
        model.fit(gy.SGD(0.5), x, y, batch_size=64, epochs=200)
    net.save(tmp_path / "line.onnx")
    for steep, expected in ((True, y), (False, x.sum(1, keepdims=True) / 2 + 2)):
        found = by_onnxruntime(tmp_path / "line.onnx", {"x": x, "steep": np.array(steep)})
        assert_close(found, [expected], 1e-4)


def test_an_untuned_model_is_written_as_it_was(tmp_path):
    model = onnx.ModelProto()
    model.CopyFrom(LINE)
    model.graph.node[1].metadata_props.add(
        key="note", value="a field that is newer than the schema"
    )
    imported(model).save(tmp_path / "same.onnx")
    assert onnx.load(tmp_path / "same.onnx") == model


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_weights_keep_their_type(dtype, tmp_path):
    model, _ = of_node("Identity", {"w": np.zeros(500, dtype)}, ["w"])
    net = imported(model, train=True)
    values = floats(500) * np.float32(10) ** np.linspace(-9, 6, 500, dtype=np.float32)
    net.variables["w"].assign(values.astype(net.variables["w"].dtype))
    net.save(tmp_path / "w.onnx")
    written = onnx.numpy_helper.to_array(onnx.load(tmp_path / "w.onnx").graph.initializer[0])
    with np.errstate(over="ignore"):
        assert written.tobytes() == values.astype(dtype).tobytes()


def test_the_statistics_of_batch_norm_are_no_weights():
    stored = {name: floats(3) ** 2 for name in ("scale", "bias", "mean", "variance")}
    model, _ = of_node("BatchNormalization", {"x": floats(2, 3)} | stored, [*stored])
    assert [*imported(model, train=True).variables] == ["bias", "scale"]


def test_a_mask_of_infinities_is_no_weight():
    stored = {"bias": floats(2), "mask": np.float32([0, -np.inf])}
    model, _ = of_node("Sum", {"x": floats(2)} | stored, [*stored])
    assert [*imported(model, train=True).variables] == ["bias"]


def test_a_model_with_external_data_is_written_over_its_source(tmp_path):
    path, inputs = tmp_path / "m.onnx", {"x": floats(300)}
    stored = {"tuned": floats(300), "frozen": floats(300)}
    onnx.save(of_node("Sum", inputs | stored, [*stored])[0], path, save_as_external_data=True)
    net = gy.import_onnx(path, train="tuned")
    for value in (1, 2):
        net.variables["tuned"].assign(np.full(300, value, np.float32))
        net.save(path)
        assert_close(by_onnxruntime(path, inputs), [inputs["x"] + value + stored["frozen"]])


def test_two_imports_have_their_own_variables():
    first, second = imported(LINE, train="bias"), imported(LINE, train="bias")
    first.variables["bias"].assign(np.float32([4]))
    inputs = {"x": np.zeros((1, 2), np.float32), "steep": True}
    assert_close([first(inputs)["y"], second(inputs)["y"]], [np.array([[2]]), np.array([[0]])])


def test_mistakes_are_named(tmp_path):
    net, x = imported(LINE), floats(3, 2)
    for inputs, message in [
        ({"x": x}, 'input "steep" is missing'),
        ({"x": x, "steep": True, "z": x}, 'no input "z"; it has: x, steep'),
        ({"x": x.astype(float), "steep": True}, 'input "x" must be f32, not f64'),
        ({"x": x[0], "steep": True}, 'input "x" must have 2 axes, not 1'),
        ({"x": x.T, "steep": True}, 'axis 1 of input "x" must have size 2, not 3'),
    ]:
        with pytest.raises(gy.InvalidError, match=message):
            net(inputs)
    with pytest.raises(TypeError, match="must be a dict"):
        net(x)
    with pytest.raises(gy.InvalidError, match="no weight matches 'kernel'.*bias"):
        imported(LINE, train="kernel")
    with pytest.raises(gy.InvalidError, match="no input 'flat'"):
        imported(LINE, fixed={"flat": True})
    with pytest.raises(gy.InvalidError, match="is fixed"):
        imported(LINE, fixed={"steep": True})({"x": x, "steep": False})
    with pytest.raises(gy.FileError, match="nowhere"):
        net.save(tmp_path / "nowhere" / "line.onnx")
    for copier in (copy.deepcopy, pickle.dumps):
        with pytest.raises(gy.CopyError, match="save it"):
            copier(net)
