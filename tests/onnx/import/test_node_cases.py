"""ONNX's own node tests, from its installed package. Each passes, or is refused by name.

`python test_node_cases.py [PATTERN]` prints what becomes of the cases, in each mode.
"""

import collections
import functools
import re
import sys
import tempfile
import warnings
from pathlib import Path

import gyre as gy
import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from support import imported, of_node

# How many must pass in each mode. In "varying", the sizes of floats are known only at run time. In
# "folded", all inputs are fixed.
MODES = {"compiled": 1762, "eager": 1764, "varying": 1693, "folded": 1764}

# Their expected values are one draw from NumPy's generator.
RANDOM = re.compile(r"test_bernoulli")


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def as_arrays(x):
    if isinstance(x, list):
        return [as_arrays(item) for item in x]
    if isinstance(x, onnx.TensorProto):
        return onnx.numpy_helper.to_array(x)
    return None if x is None else np.asarray(x)


def assert_same(found, expected, case):
    if expected is None or isinstance(expected, list):
        assert type(found) is type(expected) and len(found or []) == len(expected or [])
        for pair in zip(found or [], expected or []):
            assert_same(*pair, case)
        return
    found = np.asarray(found)
    assert found.shape == expected.shape
    assert found.dtype == gy._onnx._widened(expected).dtype
    if RANDOM.match(case.name):
        assert set(found.flat) <= {0, 1}
    elif found.dtype.kind == "f":
        # As in ONNX's own runner, which allows bfloat16 two units in the last place.
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(found, expected.astype(found.dtype), rtol, case.atol)
    else:
        np.testing.assert_array_equal(found, expected)


def with_open_sizes(model, inputs):
    """A copy that declares no size but 1 for floats, and a function that lets the others vary."""
    opened, varying = onnx.ModelProto(), {}
    opened.CopyFrom(model)
    for port in opened.graph.input:
        x = inputs.get(port.name)
        if isinstance(x, np.ndarray) and x.dtype.kind == "f" and x.ndim:
            port.type.tensor_type.ClearField("shape")
            varying[port.name] = [axis for axis, size in enumerate(x.shape) if size != 1]
    return opened, varying


def run(case, mode, path):
    model, (given, _) = case.model, case.data_sets[0]
    weights = {tensor.name for tensor in model.graph.initializer}
    names = [port.name for port in model.graph.input if port.name not in weights]
    inputs = dict(zip(names, as_arrays(list(given))))
    model, varying = with_open_sizes(model, inputs) if mode == "varying" else (model, {})
    path.write_bytes(model.SerializeToString())
    net = gy.import_onnx(path, **({"eager": True} if mode == "eager" else {}))
    if mode == "folded":
        fixed = {name: x for name, x in inputs.items() if isinstance(x, np.ndarray)}
        return gy.import_onnx(path, fixed=fixed)({k: inputs[k] for k in inputs.keys() - fixed})
    varying = {name: axes for name, axes in varying.items() if not net.inputs[name].must_be_fixed}
    if not varying or any(port.is_sequence for port in net.outputs.values()):
        return net(inputs)
    call = gy.function(lambda **open_sized: net(inputs | open_sized), varying=varying)
    return call(**{name: gy._onnx._widened(inputs[name]) for name in varying})


def outcome(case, mode, path):
    """ "passed", "drawn", "refused" or "wrong", and why."""
    try:
        found = run(case, mode, path)
    except gy.Error as error:
        # Sizes that are known only at run time may be refused for that reason alone.
        is_named = "lacks" in str(error) or mode == "varying"
        return "refused" if is_named else "wrong", str(error).replace(f"{path}: ", "")
    try:
        for output, expected in zip(found.values(), case.data_sets[0][1], strict=True):
            assert_same(output, as_arrays(expected), case)
    except AssertionError as error:
        return "wrong", " ".join(str(error).split())[:300]
    return "drawn" if RANDOM.match(case.name) else "passed", ""


def outcomes(mode, pattern=""):
    found = collections.defaultdict(dict)
    with tempfile.TemporaryDirectory() as folder, gy.Context(threads=1):
        for case in cases():
            if re.search(pattern, case.name):
                kind, why = outcome(case, mode, Path(folder, "case.onnx"))
                found[kind][case.name] = why
    return found


@pytest.mark.parametrize("mode", MODES)
def test_node_cases(mode):
    found = outcomes(mode)
    assert found["wrong"] == {}
    assert len(found["passed"]) >= MODES[mode]


def test_the_manual_lists_the_ops_that_there_are():
    manual = (Path(__file__).parents[3] / "docs" / "onnx.md").read_text(encoding="utf-8")
    table = manual.split("| Family | Ops |")[1].split("\n\n")[0]
    listed = {name for row in table.splitlines()[2:] for name in re.findall(r"\w+", row)[1:]}

    def is_lacking(name):
        try:
            imported(of_node(name, {}, opset=29)[0])
        except gy.Error as error:
            return str(error).endswith(f"lacks: {name}")
        return False

    names = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    assert listed == {name for name in names if not is_lacking(name)}


if __name__ == "__main__":
    for each in MODES:
        results = outcomes(each, *sys.argv[1:])
        print(each, {kind: len(names) for kind, names in results.items()})
        for why, count in collections.Counter(results["refused"].values()).most_common():
            print(f"  {count} refused: {why}")
        for name, why in results["wrong"].items():
            print(f"  {name} is wrong: {why}")
