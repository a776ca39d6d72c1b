"""Ops with drawn shapes and attributes, and the corners that ONNX's own cases leave out, against
onnxruntime."""

import gyre as gy
import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from support import (
    assert_close, assert_like_onnxruntime, by_onnxruntime, floats, imported, ints, of_node, parsed,
)  # fmt: skip

each_seed = pytest.mark.parametrize("seed", range(40))
LOWEST, HIGHEST = -(2**63), 2**63 - 1


def check(*node, **attributes):
    assert_like_onnxruntime(*of_node(*node, **attributes))


@each_seed
def test_slices(seed):
    r = np.random.default_rng(seed)
    bounds = [*range(-8, 9), LOWEST, LOWEST + 1, -(2**31), 2**40]
    steps = r.choice([1, 1, 2, 3, -1, -2, 100], 2)
    ends = [HIGHEST if step > 0 and r.random() < 0.4 else r.choice(bounds) for step in steps]
    inputs = {"x": floats(6, 2, 5), "starts": r.choice(bounds, 2), "ends": ints(*ends)}
    inputs |= {"axes": ints(-1, 0), "steps": steps}
    check("Slice", inputs, ["axes", "steps"])
    check("Slice", inputs, ["starts", "ends", "axes", "steps"])


@each_seed
def test_pads(seed):
    r = np.random.default_rng(seed)
    mode = ["constant", "reflect", "edge", "wrap"][seed % 4]
    inputs = {"x": floats(6, 7), "pads": r.integers(-1 if seed % 4 < 3 else 0, 4, 4)}
    check("Pad", inputs, mode=mode, opset=19)
    check("Pad", inputs, ["pads"], mode=mode, opset=19)


def window_settings(r, rank, modes=("NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")):
    taps = r.integers(2, 5, rank)
    settings = {
        "kernel_shape": taps,
        "strides": r.integers(1, taps + 1),
        "auto_pad": r.choice(modes),
    }
    if settings["auto_pad"] == "NOTSET":
        settings |= {"pads": r.integers(0, np.tile(taps, 2)), "dilations": r.integers(1, 3, rank)}
    return {name: x.tolist() for name, x in settings.items()}


@each_seed
def test_convolutions(seed):
    r, rank = np.random.default_rng(seed), 1 + seed % 2
    settings, group = window_settings(r, rank), int(r.choice([1, 2, 4]))
    x, taps = floats(2, 4, *r.integers(8, 12, rank)), settings["kernel_shape"]
    inputs = {"x": x, "w": floats(4 * r.integers(1, 3), 4 // group, *taps)}
    check("Conv", inputs | {"b": floats(len(inputs["w"]))}, ["w", "b"], group=group, **settings)
    if "pads" in settings:
        settings["output_padding"] = r.integers(0, settings["strides"]).tolist()
    inputs = {"x": x, "w": floats(4, 2, *taps), "b": floats(2 * group)}
    check("ConvTranspose", inputs, ["w", "b"], group=group, **settings)


@each_seed
def test_pools(seed):
    r, rank = np.random.default_rng(seed), 1 + seed % 3
    settings, inputs = window_settings(r, rank), {"x": floats(2, 2, *r.integers(8, 12, rank))}
    if "pads" in settings:
        settings["ceil_mode"] = seed // 3 % 2
    check("MaxPool", inputs, outputs=2, storage_order=seed % 2, **settings)
    check("AveragePool", inputs, opset=19, **settings)
    check("LpPool", inputs, p=3, **settings)
    settings.pop("dilations", None)
    check("AveragePool", inputs, opset=19, count_include_pad=1, **settings)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("op", ["RNN", "GRU", "LSTM"])
@each_seed
def test_recurrent_ops(seed, op, threads):
    r, gates = np.random.default_rng(seed), {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    direction = ["forward", "reverse", "bidirectional", "bidirectional"][seed % 4]
    ways = 1 + (direction == "bidirectional")

    def perhaps(x):
        return x if r.random() < 0.5 else None

    inputs = {
        "x": floats(5, 3, 2),
        "w": floats(ways, 4 * gates, 2),
        "r": floats(ways, 4 * gates, 4) / 2,
    }
    inputs |= {"b": perhaps(floats(ways, 8 * gates)), "n": perhaps(np.array([2, 5, 0], np.int32))}
    inputs["h"] = perhaps(floats(ways, 3, 4))
    settings = {"direction": direction, "hidden_size": 4, "clip": perhaps(0.7)}
    if op == "LSTM":
        inputs |= {"c": perhaps(floats(ways, 3, 4)), "p": perhaps(floats(ways, 12))}
        settings["input_forget"] = perhaps(1)
    if op == "GRU":
        settings["linear_before_reset"] = perhaps(1)
    if seed % 5 == 0 and op != "RNN":
        names = ["HardSigmoid", "Softsign", "Elu"][: gates - 1]
        settings |= {"activations": names * ways, "activation_beta": [0.4, 0.6][:ways]}
        settings["activation_alpha"] = [0.1, 0.3, 0.5, 0.7][: ways * (gates - 2)]
    with gy.Context(threads=threads):
        check(op, inputs, ["w", "r"], 3 if op == "LSTM" else 2, **settings)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_integers_divide_towards_zero(dtype):
    inputs = {
        "a": np.array([7, -7, 7, -7, 6, -6, 0], dtype),
        "b": np.array([2, 2, -2, -2, -3, 3, -5], dtype),
    }
    check("Div", inputs)
    check("Mod", inputs)
    check("Mod", inputs, fmod=1)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.uint32])
def test_narrow_integers_wrap(dtype):
    limits = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(limits.min, limits.max, (2, 100), dtype)
    for op, expected in {"Add": a + b, "Sub": a - b, "Mul": a * b}.items():
        model, inputs = of_node(op, {"a": a, "b": b})
        np.testing.assert_array_equal(imported(model)(inputs)["y0"], expected)


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_casts_to_halves_round_as_numpy_does(half, source):
    every = np.arange(2**16, dtype=np.uint16).view(half)
    with np.errstate(all="ignore"):
        exact = np.sort(every.astype(np.float64))
        ties = ((exact[1:] + exact[:-1]) / 2).astype(np.float32)
        x = np.concatenate([exact, ties, np.nextafter(ties, 0), [65519, 65520, 1e30]]).astype(
            source
        )
        x = x[~(abs(x) < 1e-30)]  # Gyre flushes what is near the denormals of f32
        expected = x.astype(half).astype(np.float32)
    to = TensorProto.FLOAT16 if half is np.float16 else TensorProto.BFLOAT16
    model, inputs = of_node("Cast", {"x": x}, to=to)
    np.testing.assert_array_equal(imported(model)(inputs)["y0"], expected)
    stored, _ = of_node("Identity", {"x": every}, ["x"])
    np.testing.assert_array_equal(imported(stored)({})["y0"], every.astype(np.float32))


def test_the_statistics_of_halves_are_not_rounded():
    x = floats(3, 8).astype(np.float16)
    model, inputs = of_node("LayerNormalization", {"x": x, "scale": x[0]}, outputs=2)
    assert_close(imported(model)(inputs)["y1"], x.astype(float).mean(1, keepdims=True), 1e-6)


@pytest.mark.parametrize("dtype", [*"fde?bBhHiIl", ml_dtypes.bfloat16])
def test_the_forms_that_other_writers_choose(dtype):
    """A list of numbers for the elements, the weight among the inputs, and the domain spelled out."""
    w = np.array([-100, 0, 1, 3, 127]).astype(dtype)
    model, _ = of_node("Identity", {"w": w})
    kind = model.graph.input[0].type.tensor_type.elem_type
    model.graph.initializer.append(helper.make_tensor("w", kind, w.shape, w))
    model.graph.node[0].domain = model.opset_import[0].domain = "ai.onnx"
    assert not model.graph.initializer[0].raw_data
    np.testing.assert_array_equal(imported(model)({})["y0"], w.astype(np.float64))


def test_older_opsets_mean_other_things():
    x = {"x": floats(2, 3, 4)}
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        check(op, x, opset=11)
    check("Clip", x, opset=9, min=-0.5)
    check("Slice", x, opset=9, starts=[1, -3], ends=[1000, -1], axes=[1, 2])
    check("Pad", x, opset=9, pads=[0, 1, 0, 0, 0, 2], value=3.0)
    check("Split", x, outputs=2, opset=11, axis=1, split=[1, 2])
    check("ReduceSum", x, opset=11, axes=[0, -1], keepdims=0)
    check("Unsqueeze", x, opset=11, axes=[-1, 0])


def test_the_upper_bound_of_clip_wins():
    check(
        "Clip", {"x": floats(5), "low": np.array(1, np.float32), "high": np.array(-1, np.float32)}
    )


@pytest.mark.parametrize("shape", [(0, -1), (-1, 0, 2), (4, 6), (0, 0, 0), (24,), (-1,)])
def test_a_shape_that_is_data(shape):
    check("Reshape", {"x": floats(2, 3, 4), "shape": ints(*shape)})


@pytest.mark.parametrize("shape", [(1, 1), (4, 1, 5), (3, 5), (1,), (2, 3, 0)])
def test_expanding_to_a_shape_that_is_data(shape):
    model, inputs = of_node("Expand", {"x": floats(3, 1), "shape": ints(*shape)})
    assert_like_onnxruntime(model, inputs)
    net = imported(model)
    all_open = gy.function(lambda x, shape: net({"x": x, "shape": shape}), varying={"x": (0, 1)})
    assert_close(all_open(**inputs), by_onnxruntime(model, inputs))


def test_functions_far_from_zero():
    x = np.array([-3e38, -1e20, -89, -1e-20, 0, 1e-20, 0.5, 2, 89, 1e20, 3e38, np.nan], np.float32)
    for op in ("Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Asin", "Acos", "Atan"):
        model, inputs = of_node(op, {"x": x})
        with np.errstate(all="ignore"):
            exact = getattr(np, op.lower())(x.astype(np.float64)).astype(np.float32)
        np.testing.assert_allclose(imported(model)(inputs)["y0"], exact, rtol=1e-5, err_msg=op)


def test_shapes_are_followed_through_arithmetic():
    model = parsed("""
        g (float[a, b, 6] x) => (float[?, ?, ?, ?] y, int64 count, float[?, ?, ?] z) {
            shape = Shape(x)
            narrow = Cast<to = 6>(shape)
            wide = Cast<to = 7>(narrow)
            zero = Constant<value_ints = [0]>()
            one = Constant<value_ints = [1]>()
            two = Constant<value_ints = [2]>()
            rest = Constant<value_ints = [-1]>()
            first = Gather(wide, zero)
            second = Slice(wide, one, two)
            last = Gather(wide, rest)
            rows = Mul(first, second)
            half = Div(last, two)
            target = Concat<axis = 0>(one, rows, half, rest)
            y = Reshape(x, target)
            count = ReduceProd<keepdims = 0>(shape)
            asked = Concat<axis = 0>(first, rest, last)
            is_open = Equal(asked, rest)
            sizes = Where(is_open, one, asked)
            z = Expand(x, sizes)
        }""")
    assert_like_onnxruntime(model, {"x": floats(2, 5, 6)}, {"x": floats(3, 1, 6)})
    net, shapes = imported(model), []
    gy.function(lambda x: shapes.append(net({"x": x})["y"].shape), varying=(0, 1))(floats(2, 5, 6))
    assert [size for size in shapes[0] if isinstance(size, int)] == [1, 3, 2]


def test_an_index_out_of_range_is_an_error():
    for op, inputs in [
        ("Gather", {"x": floats(3), "i": ints(3)}),
        ("Gather", {"x": floats(3), "i": ints(-4)}),
        ("GatherND", {"x": floats(3, 3), "i": ints(0, 3)}),
        ("ScatterElements", {"x": floats(3, 3), "i": ints(3)[None], "u": floats(1, 1)}),
    ]:
        model, given = of_node(op, inputs)
        with pytest.raises(gy.Error, match=op):
            imported(model)(given)


def test_draws_have_their_distributions():
    def drawn(op, **attributes):
        model, inputs = of_node(op, {"x": np.full(40000, 0.3, np.float32)}, **attributes)
        net = imported(model, fixed=inputs)
        first, second = (np.asarray(net({})["y0"]) for _ in range(2))
        assert (first != second).any()
        return [first.mean(), first.std()]

    with gy.Context(seed=1):
        assert_close(drawn("RandomNormalLike", mean=2.0, scale=0.5), [2, 0.5], 0.01)
        assert_close(drawn("RandomUniformLike", low=1.0, high=3.0), [2, 3**-0.5], 0.01)
        assert_close(drawn("Bernoulli"), [0.3, 0.21**0.5], 0.01)
        inputs = {"x": np.ones(40000, np.float32), "rate": np.array(0.2, "f"), "on": np.array(True)}
        model, given = of_node("Dropout", inputs, outputs=2)
        y, kept = map(np.asarray, imported(model)(given).values())
    assert_close(y, kept * 1.25)
    assert_close(kept.mean(), 0.8, 0.01)


# ---- Where ONNX's text leaves room, or onnxruntime departs from it


def test_squeeze_with_an_empty_list_drops_every_axis_of_size_1():
    assert_like_onnxruntime(*of_node("Squeeze", {"x": floats(1, 3, 1), "axes": ints()}, ["axes"]))


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1, 2**63 - 2])
def test_a_backward_slice_up_to_the_largest_integer(end):
    bounds = {"starts": ints(3), "ends": ints(end), "axes": ints(0), "steps": ints(-2)}
    assert_like_onnxruntime(*of_node("Slice", {"x": floats(5)} | bounds, bounds))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("auto_pad", ["VALID", "SAME_UPPER"])
def test_ceil_mode_beside_auto_pad(op, auto_pad):
    settings = {"auto_pad": auto_pad, "ceil_mode": 1, "kernel_shape": [3], "strides": [2]}
    assert_like_onnxruntime(*of_node(op, {"x": floats(1, 2, 6)}, **settings))


@pytest.mark.parametrize(
    ("op", "settings"),
    [("ReduceL2", {"axes": [2]}), ("GlobalLpPool", {}), ("LpPool", {"kernel_shape": [2]})],
)
def test_the_norm_of_zeros_has_a_gradient_of_zero(op, settings):
    """As in PyTorch. Rows of padding would else fill a model's weights with NaN."""
    x = np.float32([[[0, 0], [3, -4], [np.nan, 1]]])
    net = imported(of_node(op, {"x": x}, opset=17, **settings)[0])
    assert_close(net({"x": x}), [np.float32([[[0], [5], [np.nan]]])])
    found = gy.function(gy.grad(lambda x: net({"x": x})["y0"].sum()))(x[:, :2])
    assert_close(found, np.float32([[[0, 0], [0.6, -0.8]]]))


def test_a_list_cannot_be_both_an_attribute_and_an_input():
    model, inputs = of_node("ReduceSum", {"x": floats(2, 2), "a": ints(1)}, ["a"], axes=[0])
    with pytest.raises(gy.InvalidError, match="axes both as an attribute and as an input"):
        imported(model)(inputs)
