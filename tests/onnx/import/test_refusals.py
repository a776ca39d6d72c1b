"""What Gyre lacks, and files that are damaged, huge, nested or that point outside their folder."""

import os

import gyre as gy
import numpy as np
import onnx
import pytest
from support import assert_close, floats, imported, of_node, parsed


def refused(model, kind, message, **options):
    with pytest.raises(kind, match=message) as caught:
        imported(model, **options)
    return str(caught.value)


def test_all_that_a_model_lacks_is_in_one_message():
    model = parsed("""
        g (float[n] x, uint64[n] big, bool c) => (float[n] y) {
            a = Det(x)
            b = Det(a)
            d = Relu<slope = 2.0>(b)
            e = own.Mystery(d)
            f = Cast<to = 17>(e)
            y = If(c) <then_branch = t () => (float[n] p) { p = Unique(f) },
                       else_branch = e () => (float[n] q) { q = RandomNormalLike<seed = 1.0>(x) }>
        }""")
    lacks = refused(model, gy.InvalidError, "lacks").split("lacks: ")[1].split(", ")
    assert lacks == [
        "Det", "Relu's attribute slope", "own.Mystery", "type float8e4m3fn", "Unique",
        "RandomNormalLike's attribute seed", "type uint64",
    ]  # fmt: skip


def test_opsets_with_other_meanings():
    refused(of_node("Relu", {"x": floats(2)}, opset=30)[0], gy.InvalidError, "opset 30")
    refused(of_node("Dropout", {"x": floats(2)}, opset=6)[0], gy.InvalidError, "before opset 7")
    old_broadcast, _ = of_node(
        "Add", {"a": floats(2, 2), "b": floats(2)}, opset=6, broadcast=1, axis=0
    )
    refused(old_broadcast, gy.InvalidError, "Add's attribute axis")


def test_attributes_with_values_that_mean_nothing():
    x = {"x": floats(2, 2, 4)}
    for op, attributes, message in [
        ("Gelu", {"approximate": "sigmoid"}, 'lacks approximate "sigmoid"'),
        ("Softmax", {"axis": 3}, "no axis 3"),
        ("Softmax", {"axis": 1.0}, "axis must be an integer"),
        ("Transpose", {"perm": [0, 0, 1]}, "axis 0 twice"),
        ("MaxPool", {"kernel_shape": [2], "strides": [0]}, "strides must lie"),
        ("MaxPool", {"kernel_shape": [2, 2]}, "kernel_shape must have 1"),
    ]:
        with pytest.raises(gy.InvalidError, match=f"{message}.*{op}"):
            imported(of_node(op, x, opset=20, **attributes)[0])(x)


def test_graphs_that_are_not_sound():
    for body, message in [
        ("y = Relu(z)", 'uses "z" before'),
        ("y = Relu(z)  z = Relu(x)", 'uses "z" before'),
        ("y = Relu(x)  y = Relu(x)", 'defines "y" twice'),
        ("y = Add(x)", "too few or too many inputs"),
        ("y = Elu<alpha = 1.0, alpha = 2.0>(x)", "alpha twice"),
    ]:
        refused(parsed(f"g (float[2] x) => (float[2] y) {{ {body} }}"), gy.BadFileError, message)


@pytest.mark.parametrize("dims", [[3], [5], [-4], [2**62, 4], [2**40]])
def test_a_tensor_whose_shape_is_not_its_size(dims):
    model, _ = of_node("Identity", {"w": floats(4)}, ["w"])
    model.graph.initializer[0].dims[:] = dims
    refused(model, gy.BadFileError, 'tensor "w"')


def test_each_cut_of_a_file_is_refused():
    whole = of_node("Add", {"x": floats(4), "w": floats(4)}, ["w"])[0].SerializeToString()
    for size in range(len(whole)):
        refused(whole[:size], gy.BadFileError, "model.onnx: ")
    refused(b"version https://git-lfs.github.com/spec/v1\n", gy.BadFileError, "not ONNX")


def test_what_is_no_model_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(2**31)
    for name, message in [
        ("absent", "No such file"), (".", "not a regular file"), ("pipe", "not a regular file"),
        ("huge", "ONNX allows 2 GiB"),
    ]:  # fmt: skip
        with pytest.raises(gy.Error, match=message):
            gy.import_onnx(tmp_path / name)


def field(number, contents):
    size, length = len(contents), b""
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + contents


def test_graphs_within_graphs():
    graph = b""
    for _ in range(10000):
        graph = field(1, field(5, field(6, graph)))
    refused(field(7, graph), gy.BadFileError, "nested more than")


def test_a_file_of_empty_nodes_stops_at_the_memory_limit():
    empty_nodes = field(7, field(1, b"") * 500_000)
    refused(empty_nodes, gy.OutOfMemoryError, "memory limit of 10000000", memory_limit=10**7)
    weights, _ = of_node("Identity", {"w": floats(10**6)}, ["w"])
    refused(weights, gy.OutOfMemoryError, "memory limit", memory_limit=3 * 10**6)


def chain_of_functions(count, body):
    functions = "".join(
        f'<domain: "own", opset_import: ["": 18, "own": 1]> F{i} (x) => (y) {{ {body(i)} }}\n'
        for i in range(count)
    )
    last = f'<domain: "own", opset_import: ["": 18]> F{count} (x) => (y) {{ y = Neg(x) }}'
    return parsed(f"g (float[2] x) => (float[2] y) {{ y = own.F0(x) }}\n{functions}{last}")


def test_functions_that_never_end():
    refused(chain_of_functions(1, lambda i: "y = own.F0(x)"), gy.BadFileError, "calls itself")
    deep = chain_of_functions(5000, lambda i: f"y = own.F{i + 1}(x)")
    refused(deep, gy.BadFileError, "nested more than")
    doubling = chain_of_functions(40, lambda i: f"h = own.F{i + 1}(x)  y = own.F{i + 1}(h)")
    refused(doubling, gy.BadFileError, "expand to more than")


def test_huge_constants_are_not_worked_out():
    """Their shapes are, which is all that this model needs."""
    doublings = "".join(f"c{i + 1} = Concat<axis = 0>(c{i}, c{i})\n" for i in range(40))
    model = parsed(f"""
        g () => (int64 count, int64 area) {{
            c0 = Constant<value_floats = [1.0]>()
            {doublings}
            count = Size(c40)
            row = Constant<value_ints = [1000000]>()
            ones = Expand(c0, row)
            column = Flatten(ones)
            square = Add(column, ones)
            area = Size(square)
        }}""")
    assert [int(x) for x in imported(model, memory_limit=10**8)({}).values()] == [2**40, 10**12]


def test_loops_that_would_be_traced_for_ever():
    """Gyre traces a body again when a size in its state turns out to change, at every depth."""
    inner = "y0 = Identity(x0)"
    for i in range(28):
        inner = f"""y{i + 1} = Loop(n, , x{i + 1}) <body = b (int64 i{i}, bool c{i}, float[?] x{i}) =>
            (bool c{i}, float[?] z{i}) {{ {inner}  z{i} = Concat<axis = 0>(y{i}, y{i}) }}>"""
    model = parsed(f"g (float[?] x28, int64 n) => (float[?] y28) {{ {inner} }}")
    with pytest.raises(gy.Error, match="too long to trace|memory"):
        imported(model, varying=0, memory_limit=2 * 10**8)({"x28": floats(2), "n": np.array(1)})


# ---- External data

WEIGHT = floats(6)


def with_external_data(folder, location, **entries):
    model, _ = of_node("Identity", {"w": WEIGHT}, ["w"])
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in ({"location": location} | entries).items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.fixture
def folder(tmp_path):
    """It has the data in sub/, and beside it is a folder with a longer name that has it too."""
    for place in ("home/sub", "home2"):
        (tmp_path / place).mkdir(parents=True)
        (tmp_path / place / "data").write_bytes(b"odd" + WEIGHT.tobytes() + b"more")
    return tmp_path / "home"


def test_external_data_inside_the_folder(folder, monkeypatch):
    path = with_external_data(folder, "sub/data", offset=3, length=24)
    assert_close(gy.import_onnx(path)({}), [WEIGHT])
    monkeypatch.chdir(folder)
    assert_close(gy.import_onnx("model.onnx")({}), [WEIGHT])


def test_a_cache_that_links_both_files_into_one_store(folder, tmp_path):
    with_external_data(tmp_path / "home2", "weights", offset=3)
    (folder / "model.onnx").symlink_to("../home2/model.onnx")
    (folder / "weights").symlink_to("../home2/data")
    assert_close(gy.import_onnx(folder / "model.onnx")({}), [WEIGHT])


def test_external_data_outside_the_folder(folder, tmp_path):
    (folder / "link").symlink_to("../home2/data")
    (folder / "door").symlink_to("../home2")
    for location in ("../home2/data", "sub/../../home2/data", tmp_path / "home2/data", "link",
                     "door/data", "../absent"):  # fmt: skip
        with pytest.raises(gy.BadFileError, match="outside the model's folder"):
            gy.import_onnx(with_external_data(folder, location, offset=3))


def test_external_data_that_is_not_there(folder):
    os.mkfifo(folder / "pipe")
    for location, entries, message in [
        ("absent", {}, "No such file"),
        ("pipe", {}, "not a regular file"),
        ("sub", {}, "not a regular file"),
        ("sub/data", {"offset": 8}, "cut short"),
        ("sub/data", {"offset": 2**70}, "cut short"),
        ("sub/data", {"offset": -1}, "wrong offset or length"),
        ("sub/data", {"offset": "3 bytes"}, "wrong offset or length"),
        ("sub/data", {"length": 28}, "wrong offset or length"),
    ]:
        with pytest.raises(gy.Error, match=f'"{location}" of tensor "w".*{message}'):
            gy.import_onnx(with_external_data(folder, location, **entries))
