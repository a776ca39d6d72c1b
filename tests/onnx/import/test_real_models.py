"""Published models and PyTorch's exports: values against onnxruntime, gradients against PyTorch."""

import gyre as gy
import numpy as np
import onnx
import pytest
import real_models as m
import torch
import torch.nn.functional as F
import tune_silero
from support import assert_close, by_onnxruntime, run_as_c
from torch._higher_order_ops import scan

# How each is found, and inputs of two sizes.
MODELS = {
    "silero 6.3": (lambda: m.silero("6.3"), m.sound(1), m.sound(3, 8000)),
    "silero 5.1.2": (lambda: m.silero("5.1.2"), m.sound(1), m.sound(3, 8000)),
    "minilm": (m.minilm, m.sentences(1, 16), m.sentences(3, 40)),
    "lstm": (lambda: m.exported("lstm"), m.words(1, 50), m.words(7, 3)),
    "gru": (lambda: m.exported("gru"), m.words(1, 50), m.words(7, 3)),
    "lstm by dynamo": (lambda: m.exported("lstm", True), m.words(1, 9), m.words(7, 9)),
    "gru by dynamo": (lambda: m.exported("gru", True), m.words(1, 9), m.words(7, 9)),
    "packed": (lambda: m.exported("packed"), m.ragged_words(8, 20), m.ragged_words(3, 5)),
    "halting": (lambda: m.exported("halting"), {"x": m.noise(4, 32)}, {"x": m.noise(1, 32)}),
    "greedy": (lambda: m.exported("greedy"), {"h": m.noise(1, 64)}, {"h": 9 * m.noise(1, 64)}),
}


@pytest.mark.parametrize("how", [{}, {"varying": (0, 1)}, {"eager": True}], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_values(name, how):
    find, *all_inputs = MODELS[name]
    net = gy.import_onnx(find(), **how)
    for inputs in all_inputs:
        for found, expected in zip(
            net(inputs).values(), by_onnxruntime(find(), inputs), strict=True
        ):
            assert found.shape == expected.shape
            assert np.abs(np.asarray(found) - expected).max() <= 1e-5


def gradients(net, inputs):
    def loss(inputs):
        y = next(iter(net(inputs).values()))
        return gy.gradients(gy.sin(y).mean(), net.variables)

    return gy.function(loss)(inputs)


def elements_of(gradients):
    """In order of size, since an exporter rearranges and renames the weights."""
    return np.sort(np.concatenate([np.asarray(g).ravel() for g in gradients]))


@pytest.mark.parametrize("name", [*MODELS][3:])
def test_gradients_match_pytorch(name):
    find, inputs, _ = MODELS[name]
    module, net = m.module(name.split()[0]), gy.import_onnx(find(), train=True)
    y = module(*map(torch.from_numpy, inputs.values()))
    torch.sin(y[0] if name == "greedy" else y).mean().backward()
    reached = ((key, p.grad) for key, p in module.named_parameters() if p.grad is not None)
    expected = {key: g for key, g in reached if g.any()}  # TorchScript may give zeros for None
    found = {key: g for key, g in gradients(net, inputs).items() if g is not None}
    scale = max(g.abs().max() for g in expected.values()).item()

    same_names = expected.keys() & found.keys()
    assert same_names
    for key in same_names:
        assert_close(np.asarray(found[key]) / scale, expected[key].numpy() / scale)
    ours, theirs = elements_of(found.values()), elements_of(expected.values())
    assert_close(ours / scale, theirs / scale)


@pytest.mark.parametrize("version", ["6.3", "5.1.2"])
def test_silero_has_the_gradients_of_its_pytorch_twin(version):
    twin = torch.jit.load(m.silero(version, "silero_vad.jit"))._model
    inputs, weights = m.sound(4), dict(twin.named_parameters())
    for p in weights.values():
        p.requires_grad_()
    torch.sin(twin(*(torch.from_numpy(inputs[k]) for k in ("input", "state")))[0]).mean().backward()
    prefix = "16k/" if version == "6.3" else "If_0_then_branch__Inline_0__"
    net = gy.import_onnx(m.silero(version), train=[prefix + name for name in weights])
    found = gradients(net, inputs)
    assert len(found) == 14
    for name, p in weights.items():
        scale = p.grad.abs().max().item()
        assert_close(np.asarray(found[prefix + name]) / scale, p.grad.numpy() / scale, 1e-4)


def bert(weights, input_ids, attention_mask, token_type_ids):
    """MiniLM in PyTorch's ops. `weights` has the names of the original modules."""

    def norm(x, name):
        scale, bias = (weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return F.layer_norm(x, scale.shape, scale, bias, 1e-12)

    def dense(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    ids = {"word": input_ids, "token_type": token_type_ids}
    ids["position"] = torch.arange(input_ids.shape[1])
    x = sum(weights[f"embeddings.{kind}_embeddings.weight"][i] for kind, i in ids.items())
    x = norm(x, "embeddings")
    for layer in (f"encoder.layer.{i}" for i in range(6)):
        heads = (
            dense(x, f"{layer}.attention.self.{part}").unflatten(2, (12, 32)).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        y = F.scaled_dot_product_attention(*heads, attention_mask[:, None, None].bool())
        y = dense(y.transpose(1, 2).flatten(2), f"{layer}.attention.output.dense")
        x = norm(x + y, f"{layer}.attention.output")
        y = dense(F.gelu(dense(x, f"{layer}.intermediate.dense")), f"{layer}.output.dense")
        x = norm(x + y, f"{layer}.output")
    return x


def test_minilm_has_the_gradients_of_bert_in_pytorch():
    graph, inputs = onnx.load(m.minilm()).graph, m.sentences(2, 10)
    stored = {
        x.name: torch.tensor(onnx.numpy_helper.to_array(x), requires_grad=True)
        for x in graph.initializer
        if x.data_type == onnx.TensorProto.FLOAT
    }
    matrices = {  # the exporter has renamed these, but their nodes tell the modules
        node.name[1:].replace("/", ".").replace("MatMul", "weight"): stored[node.input[1]]
        for node in graph.node
        if node.op_type == "MatMul" and node.input[1] in stored
    }
    y = bert(stored | matrices, *map(torch.from_numpy, inputs.values()))
    torch.sin(y).mean().backward()
    found = gradients(gy.import_onnx(m.minilm(), train=[*stored]), inputs)
    assert len(found) == 101
    for name, p in stored.items():
        if not name.endswith("key.bias"):  # softmax cancels it, which leaves only rounding
            scale = p.grad.abs().max().item()
            assert np.abs(np.asarray(found[name]) - p.grad.numpy()).max() <= 1e-4 * scale, name


class Steered(torch.nn.Module):
    """PyTorch's default exporter takes no scripted module, and needs its control flow as ops."""

    def __init__(self):
        super().__init__()
        self.up, self.down = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)

    def forward(self, x):
        x = torch.cond(x.mean() > 0, lambda x: self.up(x).tanh(), lambda x: self.down(x).cos(), [x])
        return scan(lambda h, row: ((self.up(h) + row).tanh(), self.down(h)), torch.zeros(4), x)[1]


@pytest.mark.filterwarnings("ignore")  # of PyTorch's exporter
def test_a_branch_and_a_scan_by_the_default_exporter(tmp_path):
    torch.manual_seed(0)
    module, path, x = Steered().eval(), tmp_path / "steered.onnx", m.noise(5, 4)
    torch.onnx.export(module, (torch.from_numpy(x),), path, input_names=["x"], verbose=False)
    assert {"If", "Scan"} <= {node.op_type for node in onnx.load(path).graph.node}
    net = gy.import_onnx(path, train=["up.bias", "down.bias"])
    for inputs, side in (({"x": x + 1}, lambda x: module.up(x).tanh()),
                         ({"x": x - 1}, lambda x: module.down(x).cos())):  # fmt: skip
        assert_close(net(inputs), by_onnxruntime(path, inputs))
        h, ys = torch.zeros(4), []
        for row in side(torch.from_numpy(inputs["x"])):
            h, ys = (module.up(h) + row).tanh(), [*ys, module.down(h)]
        expected = torch.autograd.grad(
            torch.stack(ys).sin().mean(), [module.up.bias, module.down.bias]
        )
        assert_close(gradients(net, inputs), [g.numpy() for g in expected])


def test_silero_under_vmap():
    net, inputs = gy.import_onnx(m.silero("5.1.2"), fixed={"sr": 16000}), m.sound(5)

    def one(samples, state):
        return net({"input": samples[None], "state": state[:, None]})["output"][0]

    found = gy.function(gy.vmap(one, in_axes=(0, 1)))(inputs["input"], inputs["state"])
    assert_close(found, by_onnxruntime(m.silero("5.1.2"), inputs)[0])


def test_a_tuned_model_with_external_data_is_written_whole(tmp_path):
    source, inputs = m.exported("lstm", True), m.words(2, 9)
    stored = onnx.load(source, load_external_data=False).graph.initializer
    assert any(map(onnx.external_data_helper.uses_external_data, stored))
    net = gy.import_onnx(source, train=["out.*", "embedding.weight"])
    gy.SGD(1.0).minimize(lambda: gy.square(next(iter(net(inputs).values()))).sum())
    net.save(tmp_path / "tuned.onnx")
    onnx.checker.check_model(tmp_path / "tuned.onnx")
    tuned = by_onnxruntime(tmp_path / "tuned.onnx", inputs)
    assert_close(net(inputs), tuned, 1e-4)
    assert np.abs(tuned[0] - by_onnxruntime(source, inputs)[0]).max() > 0.1


@pytest.mark.parametrize(("name", "member"), [("halting", "item_0.data"), ("greedy", "item_0")])
def test_a_scripted_loop_exports_as_c(name, member, tmp_path):
    find, inputs, _ = MODELS[name]
    net = gy.import_onnx(find(), maximum_trips=500)
    gy.function(lambda **given: [*net(given).values()]).export(tmp_path / name, **inputs)
    expected = by_onnxruntime(find(), inputs)[0].ravel()
    assert_close(run_as_c(tmp_path, name, inputs, member, len(expected)), expected)


def test_the_example_tunes_silero_and_ships_it(tmp_path):
    tune_silero.main(m.silero("6.3"), tmp_path)
    frames, whistles = tune_silero.made_up_clips(8, np.random.default_rng(5))
    inputs = {"input": frames[0, whistles[0]][:1], "state": np.zeros((2, 1, 128), np.float32)}
    before, after = (
        by_onnxruntime(path, inputs | {"sr": np.array(16000)})[0][0]
        for path in (m.silero("6.3"), tmp_path / "whistle.onnx")
    )
    assert before < 0.5 < after
    in_c = run_as_c(
        tmp_path, "whistle", {"samples": inputs["input"], "state": inputs["state"]}, "item_1", 1
    )
    assert_close(in_c, after)
