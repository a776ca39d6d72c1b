"""Each test has a context of its own, and a way to export a function and read it back."""

import gyre as gy
import pytest
from readers import Imported, Runtime


@pytest.fixture(autouse=True)
def context():
    with gy.Context(seed=0x1234_5678_9ABC_DEF0, threads=1) as made:
        yield made


@pytest.fixture(params=[Runtime, Imported])
def exported(request, tmp_path):
    """exported(f, varying, **arguments) is the function's model, in each of its readers."""

    def export(f, varying=(), **arguments):
        compiled = f if isinstance(f, gy.Function) else gy.function(f, varying=varying)
        compiled.export_onnx(tmp_path / "model.onnx", **arguments)
        return request.param(tmp_path / "model.onnx")

    return export
