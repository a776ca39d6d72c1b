"""Models from ONNX's text format or from one node, and comparing them with onnxruntime."""

import subprocess
import tempfile
from pathlib import Path

import gyre as gy
import numpy as np
import onnx
import onnxruntime
from onnx import helper

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.normal(size=shape).astype(np.float32)


def ints(*numbers):
    return np.array(numbers, np.int64)


def parsed(text, opset=18):
    return onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}, "own": 1]>\n{text}'
    )


def of_node(op, inputs, constants=(), outputs=1, opset=18, **attributes):
    """The arrays of the dict `inputs` are its operands in order, and None leaves one out. Those that
    are named in `constants` become initializers. No size is declared. Gives the other inputs too."""
    given = {name: x for name, x in inputs.items() if x is not None and name not in constants}
    names = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [
            helper.make_node(
                op, [k * (x is not None) for k, x in inputs.items()], names, **attributes
            )
        ],
        op,
        [
            helper.make_tensor_value_info(
                k, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
            )
            for k, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in names],
        [onnx.numpy_helper.from_array(inputs[k], k) for k in constants if inputs[k] is not None],
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9), given


def imported(model, **options):
    """From a model, or from a file's bytes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return gy.import_onnx(path, **options)


def by_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


def assert_close(found, expected, tolerance=1e-5):
    """For arrays, or lists of them. A dict stands for its values."""
    if isinstance(expected, list):
        items = found.values() if isinstance(found, dict) else found
        for pair in zip(items, expected, strict=True):
            assert_close(*pair, tolerance)
        return
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(np.asarray(found), expected, tolerance, tolerance)


def varying_call(net, inputs):
    """All sizes of floats but 1 are known only at run time. The other inputs are constants."""
    axes = {
        name: [axis for axis, size in enumerate(x.shape) if size != 1]
        for name, x in inputs.items()
        if x.dtype.kind == "f"
    }
    call = gy.function(lambda **open_sized: net(inputs | open_sized), varying=axes)
    return call(**{name: inputs[name] for name in axes})


def assert_like_onnxruntime(model, *all_inputs, **options):
    """Compiled for the inputs' sizes, compiled for any, and eager."""
    net, eager = imported(model, **options), imported(model, eager=True, **options)
    for inputs in all_inputs:
        expected = by_onnxruntime(model, inputs)
        assert_close(net(inputs), expected)
        assert_close(eager(inputs), expected)
        assert_close(varying_call(net, inputs), expected)


def run_as_c(folder, name, inputs, member, count):
    """The first elements of an output of an export. `inputs` has a flat list for each member."""
    given = ", ".join(
        f".{key} = (const float[]){{{', '.join(map(str, x.ravel()))}}}" for key, x in inputs.items()
    )
    (folder / "main.c").write_text(f"""
        #include <stdio.h>
        #include "{name}.h"
        int main(void) {{
            static char memory[{name.upper()}_MEMORY_SIZE];
            {name}_outputs out;
            if ({name}_run(&{name}_initial, &({name}_inputs){{{given}}}, &out, memory, sizeof memory, 0))
                return 1;
            for (int i = 0; i < {count}; i++) printf("%.9g ", (double)out.{member}[i]);
        }}""")
    subprocess.run(["cc", "main.c", f"{name}.c", "-lm"], cwd=folder, check=True)
    return np.array(subprocess.check_output([folder / "a.out"]).split(), float)
