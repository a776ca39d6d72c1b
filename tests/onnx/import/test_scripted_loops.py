"""The ways in which people write loops in TorchScript, against PyTorch itself."""

import gyre as gy
import pytest
import torch
from support import assert_close, floats

pytestmark = pytest.mark.filterwarnings("ignore")  # of PyTorch's exporter


class WithLayer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)


class Appends(WithLayer):
    def forward(self, x):
        h, seen = torch.zeros(x.size(1), 4), []
        for i in range(x.size(0)):
            h = torch.tanh(self.layer(h) + x[i])
            seen.append(h)
        return torch.stack(seen)


class AppendsPartsOfManySizes(WithLayer):
    def forward(self, x):
        parts = []
        for i in range(x.size(0)):
            parts.append(self.layer(x[: i + 1]))
        return torch.cat(parts)


class Nests(WithLayer):
    def forward(self, x):
        for i in range(x.size(0)):
            for j in range(i):
                x = torch.sin(self.layer(x)) + j
        return x


class AssignsRows(WithLayer):
    def forward(self, x):
        y = torch.zeros_like(x)
        for i in range(x.size(0)):
            y[i] = self.layer(x[i]) * x[: i + 1].mean()
        return y


class Unbinds(WithLayer):
    def forward(self, x):
        h = x[0]
        for row in x.unbind(0):
            h = self.layer(h) * row
        return h


class BreaksAndContinues(WithLayer):
    def forward(self, x):
        for i in range(10):
            if bool(x.abs().max() < 0.3):
                break
            if i % 2 == 0:
                continue
            x = self.layer(x) * 0.5
        return x


def exported(kind, folder):
    torch.manual_seed(0)
    module, path = kind(), folder / "loop.onnx"
    how = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": [0, 1]}}
    torch.onnx.export(torch.jit.script(module), (torch.ones(3, 2, 4),), path, dynamo=False, **how)
    return module, path


@pytest.mark.parametrize("varying", [(), (0, 1)], ids=str)
@pytest.mark.parametrize("kind", WithLayer.__subclasses__())
def test_values_and_gradients(kind, varying, tmp_path):
    module, path = exported(kind, tmp_path)
    net = gy.import_onnx(path, varying=varying)
    slope = gy.function(gy.grad(lambda x: gy.sin(net({"x": x})["y"]).sum()), varying=varying)
    for x in (floats(4, 3, 4), floats(2, 1, 4) / 100):
        given = torch.tensor(x, requires_grad=True)
        y = module(given)
        y.sin().sum().backward()
        assert_close(net({"x": x})["y"], y.detach().numpy())
        assert_close(slope(x), given.grad.numpy())


@pytest.mark.parametrize("kind", [Appends, Nests, AssignsRows, Unbinds, BreaksAndContinues])
def test_under_vmap(kind, tmp_path):
    module, path = exported(kind, tmp_path)
    net, rows = gy.import_onnx(path), floats(2, 4, 3, 4)
    rows[1] /= 100
    expected = torch.stack([module(row) for row in torch.from_numpy(rows)]).detach().numpy()
    assert_close(gy.function(gy.vmap(lambda x: net({"x": x})["y"]))(rows), expected)
