"""Every op and operator that has NumPy's name against NumPy, on all types and on awkward values:
eagerly, with each kind of kernel, as machine code and exported."""

import ctypes
import itertools
import operator
import re
import subprocess

import gyre as gy
import numpy as np
import pytest

F32, F64, I32, I64, U8, BOOL = map(np.dtype, ["f4", "f8", "i4", "i8", "u1", "?"])


def awkward(dtype):
    if dtype == BOOL:
        return np.array([False, True, True])
    if dtype.kind != "f":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        edges = [low, low + 1, high - 1, high, high // 2 + 1]
        return np.array([0, 1, 2, 3, 7, 100, *edges, *([-1, -2, -7] if low else [])], dtype)
    sizes = [0, 1e-36, 1e-18, 0.1, 0.3, 0.5, 1, 1.5, 2.5, 3, 20, 1e3, 2**23 + 1, 1e19, np.inf]
    return np.array([*sizes, *np.negative(sizes), np.finfo(dtype).max * 0.999, np.nan], dtype)


def operands(dtype):
    """Every pair of awkward values, and a table of seeded picks whose rows fill several vectors."""
    values, random = awkward(dtype), np.random.default_rng(0)
    a, b = (np.array(side, dtype) for side in zip(*itertools.product(values, values)))
    table = random.choice(values, (6, 37))
    if dtype.kind == "f":  # sums whose order does not matter, and NaN only in some rows
        table = random.integers(-9, 9, table.shape).astype(dtype) / 4
        table[1, [5, 36]], table[2, 20], table[3, :2], table[4] = np.nan, np.inf, -np.inf, -np.inf
        table[3, 9] = np.inf
    return a, b, table


def nonzero(xp, b):
    return xp.where(b == 0, xp.ones_like(b), b)


def named(*names, **renamed):
    """(Gyre's function, NumPy's) by name."""
    pairs = {name: name for name in names} | renamed
    return {ours: (getattr(gy, ours), getattr(np, theirs)) for ours, theirs in pairs.items()}


def sweep(xp, a, b, table):
    """The results by name, with `xp` as either package."""
    dtype, side, found = a.dtype, int(xp is np), {}
    unary = named(is_finite="isfinite")
    binary = named("maximum", "minimum", "equal", "not_equal", "less", "less_equal", "greater")
    operators = ["eq", "ne", "lt", "le", "gt", "ge"]
    if dtype == BOOL:
        unary |= named("logical_not")
        binary |= named("logical_and", "logical_or", "logical_xor")
        operators += ["and_", "or_", "xor"]
    else:
        unary |= named("abs", "sign", "square", neg="negative")
        operators += ["add", "sub", "mul", "truediv"]
        found["relu"] = np.maximum(a, dtype.type(0)) if side else gy.relu(a)
    if dtype.kind == "f":
        unary |= named("floor", "ceil", "round", "sqrt", "exp", "expm1", "log", "log1p")
        unary |= named("sin", "cos", "tan", "tanh")
        binary |= named(atan2="arctan2")
        operators += ["floordiv", "mod", "pow"]
        found |= {"a ** 2": a**2, "a ** 3": a**3, "0.5 ** a": 0.5**a, "a % 0.25": a % 0.25}
    elif dtype != BOOL:
        found |= {"floordiv": a // nonzero(xp, b), "mod": a % nonzero(xp, b), "pow": a ** (b % 70)}
        found |= {"a ** 2": a**2, "7 - a": 7 - a, "a // 3": a // 3}
        found |= {f"to {to}": a.astype(to) for to in (I32, I64, U8)}
    found |= {f"to {to}": a.astype(to) for to in (F32, F64, BOOL)}
    found |= {name: pair[side](a) for name, pair in unary.items()}
    found |= {name: pair[side](a, b) for name, pair in binary.items()}
    found |= {name: getattr(operator, name)(a, b) for name in operators}
    found["clip"] = xp.clip(a, b, b[::-1])
    found["where"] = xp.where(a < b, a, b)

    for axis in None, 0, 1:
        for name in "sum", "mean", "max", "min", "any", "all", "argmax", "cumsum":
            found[f"{name} {axis}"] = getattr(table, name)(axis)
    order = np.argsort(table, kind="stable") if side else gy.argsort(table)
    found["argsort"] = order
    found["top_k"] = np.sort(table)[:, :-6:-1] if side else gy.top_k(table, 5)[0]
    found["matmul"] = table @ table.T
    return found


def assert_agrees(found, expected):
    for name, theirs in expected.items():
        ours, theirs = np.asarray(found[name]).reshape(np.shape(theirs)), np.asarray(theirs)
        if theirs.dtype.kind != "f":  # NumPy adds up u8 as u64, which Gyre lacks
            assert ours.dtype == (I64 if theirs.dtype == np.uint64 else theirs.dtype), name
            assert (ours == theirs).all(), name
            continue
        precision = np.finfo(ours.dtype)
        np.testing.assert_allclose(ours, theirs, 4 * precision.eps, precision.tiny, err_msg=name)


def exported(f, inputs, expected, folder):
    """Runs f, all of whose results are arrays, as exported C."""
    gy.function(f).export(folder / "ops", *inputs)
    subprocess.run(["cc", "-shared", "-fPIC", "ops.c", "-o", "ops.so", "-lm"], cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "ops.so"))
    types = re.findall(r'/\* "\d+": (\w+)\[', (folder / "ops.h").read_text())
    results = (ctypes.c_void_p * len(expected))()
    memory = ctypes.create_string_buffer(library.ops_memory_size())
    given = (ctypes.c_void_p * len(inputs))(*[x.ctypes.data for x in inputs])
    state, size = ctypes.create_string_buffer(1), ctypes.c_size_t(len(memory))
    assert library.ops_run(state, given, results, memory, size, None) == 0
    dtypes = {"f32": F32, "f64": F64, "i32": I32, "i64": I64, "u8": U8, "bool": BOOL}
    return [
        np.frombuffer(ctypes.string_at(at, np.size(like) * dtypes[name].itemsize), dtypes[name])
        for at, name, like in zip(results, types, expected, strict=True)
    ]


@pytest.mark.parametrize("mode", ["eager", "compiled", "portable", "vm", "exported"])
@pytest.mark.parametrize("dtype", [F32, F64, I32, I64, U8, BOOL], ids=str)
def test_ops_give_numpys_values(dtype, mode, tmp_path):
    inputs = operands(dtype)
    with np.errstate(all="ignore"):
        expected = sweep(np, *inputs)

    def f(a, b, table):
        return [x.reshape(-1) for x in sweep(gy, a, b, table).values()]

    with gy.Context(threads=1, instruction_set="portable" if mode == "portable" else None):
        if mode == "exported":
            found = exported(f, inputs, expected.values(), tmp_path)
        else:
            found = gy.function(f, eager=mode == "eager", native=mode == "compiled")(*inputs)
    assert_agrees(dict(zip(expected, found, strict=True)), expected)


def test_a_long_exported_sum_stays_accurate(tmp_path):
    x = np.full(2_000_001, 0.1, np.float32)
    [mean] = exported(lambda x: [x.mean(keepdims=True)], [x], [0.1], tmp_path)
    np.testing.assert_allclose(mean, 0.1, 1e-6)


def test_floor_division_goes_with_its_remainder(run):
    a, b = np.random.default_rng(0).integers(-50, 50, (2, 999)) / 10
    b[b == 0] = 0.1
    quotient, rest = run(lambda a, b: (a // b, a % b), a, b)
    np.testing.assert_array_equal(quotient, a // b)
    np.testing.assert_array_equal(rest, a % b)


FAR = [-(2**63), 1 - 2**63, -6, -5, -1, 0, 2, 4, 5, 2**63 - 2, 2**63 - 1]


@pytest.mark.parametrize("step", [-(10**30), -(2**63), -2, -1, 1, 3, 2**63 - 1, 10**30])
def test_slices_take_any_bounds_and_steps(step):
    x = np.arange(5)
    by_tensors = gy.function(lambda x, a, b: (x[a:b:step], x[a::step], x[:b:step]), varying={"x": 0})
    for a, b in itertools.product(FAR, FAR):
        found = by_tensors(x, np.array(a), np.array(b))
        assert [part.tolist() for part in found] == [
            part.tolist() for part in (x[a:b:step], x[a::step], x[:b:step])
        ]
    bounds = list(itertools.product([None, -(10**30), 2, 2**63 - 1, 10**30], repeat=2))
    for how in {"eager": True}, {"varying": {"x": 0}}:
        found = gy.function(lambda x: [x[a:b:step] for a, b in bounds], **how)(x)
        assert [part.tolist() for part in found] == [x[a:b:step].tolist() for a, b in bounds]


def test_arange_takes_run_time_bounds(run):
    assert run(gy.arange, np.array(2**63 - 1), np.array(-5)).tolist() == []
    assert run(lambda a, b: gy.arange(a, b, -3), np.array(7), np.array(-2)).tolist() == [7, 4, 1]
    assert run(gy.arange, np.array(5), np.array(-9), np.array(-(2**63))).tolist() == [5]
    with pytest.raises(gy.OutOfRangeError, match="size"):  # the distance does not fit an i64
        run(gy.arange, np.array(-(2**62) - 9), np.array(2**62), np.array(2**62))
    assert run(gy.arange, 2.5).tolist() == [0, 1, 2]
