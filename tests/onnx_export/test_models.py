"""What a model shows its user: names, shapes, weights and state; and what is refused."""

import re
from pathlib import Path

import gyre as gy
import numpy as np
import pytest
from comparing import assert_agrees, assert_same, normal
from readers import Runtime


def ports(values):
    return {
        x.name: [size.dim_param or size.dim_value or None for size in x.type.tensor_type.shape.dim]
        for x in values
    }


def test_inputs_and_outputs_have_the_functions_names_and_shapes(tmp_path):
    w = gy.Variable(normal(3, 2), name="layer/w")

    @gy.function(varying={"batch": 0}, static="power")
    def f(batch, power, *, scale):
        y = (batch["x"] @ w) ** power * scale
        return {"y": y, "parts": (y[y > 1], None, y), "scale": scale, "layer/w": 1.5}

    f.export_onnx(tmp_path / "f.onnx", {"x": normal(4, 3)}, 2, scale=1.0)
    model = Runtime(tmp_path / "f.onnx")
    graph, rows = model.model.graph, "batch/x.0"
    assert ports(graph.input) == {"batch/x": [rows, 3], "scale": []}
    assert ports(graph.output) == {
        "y": [rows, 2], "parts/0": [None], "parts/2": [rows, 2], "scale_2": [], "layer/w": [],
    }  # fmt: skip
    assert [x.name for x in graph.initializer if x.name[0] != "%"] == ["layer/w_2"]
    assert (model.model.ir_version, model.model.opset_import[0].version) == (8, 18)
    x = normal(50, 3)
    y = (x @ np.asarray(w)) ** 2 * 3
    assert_same(model(**{"batch/x": x, "scale": 3.0}), [1.5, y[y > 1], y, 3.0, y])


def test_the_manuals_examples(tmp_path, monkeypatch):
    page = (Path(__file__).resolve().parents[2] / "docs/onnx.md").read_text("utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert len(examples) == 3
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples), {})


def test_an_imported_model_is_exported_again(exported, tmp_path):
    w = normal(3, 2)
    exported(lambda x: gy.tanh(x @ w), 0, x=normal(4, 3))
    net = gy.import_onnx(tmp_path / "model.onnx", varying=0)
    net.export_onnx(tmp_path / "again.onnx", {"x": normal(4, 3)})
    x = normal(7, 3)
    assert_same(Runtime(tmp_path / "again.onnx")(**{"inputs/x": x}), [np.tanh(x @ w)])


def test_a_lone_result_and_a_name_like_the_exporters_own(exported):
    model = exported(lambda **given: given["%0"] * 2 + 1, **{"%0": 1.0})
    assert model.names == ["output"]
    assert_same(model(**{"_%0": 4.0}), [9.0])


def test_a_bias_is_not_written_out_for_each_row(exported):
    w, b = gy.Variable(normal(3, 2)), gy.Variable(normal(2))
    model = exported(lambda x: gy.tanh(x @ w + b), 0, x=normal(4, 3)).model
    assert [node.op_type for node in model.graph.node] == ["MatMul", "Add", "Tanh"]


def tagger(words, lengths):
    x = gy.dropout(gy.embedding(words, "table", 11, 6), 0.25)
    x = gy.batch_norm(gy.conv1d(x, "near", 6, 3, padding="same"), "norm")
    states, _ = gy.dynamic_rnn(gy.lstm_cell("lstm", 5), x, None, lengths)
    return gy.dense(gy.layer_norm(states, "scale"), "out", 4)


def batch(seed):
    rng = np.random.default_rng(seed)
    rows, trips = rng.integers(2, 6, 2)
    words, tags = rng.integers(0, 11, (rows, trips)), rng.integers(0, 4, (rows, trips))
    return {"words": words, "lengths": rng.integers(0, trips + 1, rows), "tags": tags}


@pytest.mark.parametrize("method", ["SGD", "Adam", "RMSProp"])
def test_an_exported_step_trains_as_it_does_here(exported, context, method):
    optimizer = getattr(gy, method)(0.01)

    @gy.function(varying=(0, 1))
    def step(words, lengths, tags):
        loss = gy.cross_entropy(tagger(words, lengths), tags).mean()
        optimizer.minimize(loss)
        return [loss]

    step(**batch(0))
    model = exported(step, **batch(0))
    for seed in range(1, 8):
        assert_same(model(**batch(seed)), step(**batch(seed)), 1e-4)
    assert {"state/table/table", "state/random/counter"} <= model.state.keys()


def test_a_sum_of_squares_beyond_the_types_range(exported):
    w, optimizer = gy.Variable(np.ones(3, np.float32)), gy.Adam(0.1)

    @gy.function
    def step(x):
        optimizer.minimize((w * x).sum())
        return [w.read()]

    model = exported(step, x=np.ones(3, np.float32))
    for x in np.array([[1e30, 1, 1e25], [1, 1e30, 1e25], [1, 1, 1]], np.float32):
        assert_same(model(x=x), step(x), 1e-5)
    with pytest.raises(Exception, match="a gradient is not finite"):
        model(x=np.array([1, np.nan, 1], np.float32))


def test_state_starts_at_its_present_value_and_nothing_is_run(exported):
    total, last = gy.Variable(5.0, name="total"), gy.Variable(0.0, name="last")

    def add(x):
        total.assign_add(x)
        last.assign(x)

    x = np.asarray(total) * 0 + 2
    model = exported(add, x=x)
    assert model(x=x) == model(x=x) == []
    assert model.state == {"state/total": 9, "state/last": 2} and float(total) == 5


def test_a_weight_may_choose_among_branches_with_loops(exported):
    mode = gy.Variable(np.int64(1))

    def f(x):
        def walk(scale):
            moved = gy.sin(x) * scale
            return gy.scan(lambda h, row: (gy.tanh(h) + row, None), x[0], moved)[0]

        return [gy.switch_case(mode.read(), [lambda k=k: walk(k + 1) for k in range(4)])]

    assert_agrees(exported(f, x=normal(3, 2)), f, x=normal(3, 2))


def test_all_that_is_refused_is_named_at_once_and_the_old_file_stays(tmp_path):
    def f(x):
        gy.host_call(print, x)
        drawn = gy.cond(x.sum() > 0, lambda: gy.random_gamma(x), lambda: x)
        return gy.eigh(x)[0], gy.eigh(drawn)[0], gy.qr(x)

    path = tmp_path / "f.onnx"
    path.write_bytes(b"old")
    with pytest.raises(gy.InvalidError) as refusal:
        gy.function(f).export_onnx(path, np.eye(2))
    named = str(refusal.value).split("cannot be written as ONNX: ")[1].split("; ")
    assert sorted(named) == ["a host call or a summary", "eigh", "qr", "random_gamma"]
    assert path.read_bytes() == b"old" and [*tmp_path.iterdir()] == [path]


def test_other_refusals(tmp_path):
    with pytest.raises(gy.InvalidError, match="no result"):
        gy.function(lambda x: None).export_onnx(tmp_path / "f.onnx", 1.0)
    with pytest.raises(gy.InvalidError, match="check_numerics"):
        gy.function(gy.log, check_numerics=True).export_onnx(tmp_path / "f.onnx", 1.0)
    with pytest.raises(gy.Error, match="missing"):
        gy.function(gy.log).export_onnx(tmp_path / "missing" / "f.onnx", 1.0)
    assert not [*tmp_path.iterdir()]


def test_nesting_is_refused_just_where_protobuf_would_stop(exported):
    def nested(depth, x):
        return (
            gy.while_loop(lambda h: h.sum() < 1, lambda h: nested(depth - 1, h), x)
            if depth
            else x + 1
        )

    x = np.zeros(2)
    assert_same(exported(lambda x: nested(31, x), x=x)(x=x), [x + 1])
    with pytest.raises(gy.InvalidError, match="nested too deeply"):
        exported(lambda x: nested(32, x), x=x)
